"""Generates the statements of a cube core. It multiplies parts of `a` and `b` into parts of `c`."""

from kernels.programs.control import Choices, Generator, Local, Maker, lines
from kernels.programs.recipe import Block, Statement

K_PARTS, C_PARTS = 6, 4
SIZE = 16  # m and n
_SIDES = {"left": "a", "right": "b"}
_L0_BYTES = 64 * 1024


def choose_depth(choose: Choices, features: frozenset[str]) -> int:
    """With 512, L0A and L0B hold four tiles each, so ptoas must reuse them."""
    return 512 if "pressure" in features else choose.one_of([16, 32, 64])


def matrix(name: str, pointer: str, rows: int, cols: int) -> str:
    """a5 loads into L1 only from a view of five axes."""
    strides = [rows * cols] * 3 + [cols, 1]
    return f"{name} = pto.make_tensor_view({pointer}, shape={[1, 1, 1, rows, cols]}, {strides=})"


def window(view: str, row: str | int, col: str | int, rows: int, cols: int) -> str:
    offsets = f"[0, 0, 0, {row}, {col}]"
    return f"pto.partition_view({view}, offsets={offsets}, sizes={[1, 1, 1, rows, cols]})"


class CubeGenerator(Generator):
    def __init__(self, choices: Choices, features: frozenset[str], arch: str, depth: int) -> None:
        super().__init__(choices, features)
        self._arch, self._k = arch, depth
        self._most = min(_L0_BYTES // (2 * SIZE * depth), 6) - 1

    def program(self, budget: int) -> Block:
        body = self._start() + self.statements(budget)
        return body + self._store(str(C_PARTS - 1))

    def producer(self, pipe: str) -> Block:
        """Pushes `n` products to the vector cores."""

        def push() -> Block:
            return lines(f"pipe.push({self.operand('acc')}, split=1)", needed=True)

        first = lines(
            'fifo = pto.import_reserved_buffer("fifo", peer_func="on_vector")',
            f"pipe = pto.pipe.c2v({pipe})",
            "pipe.init_cube()",
            needed=True,
        )
        steps = lambda: self.statements(2), self._accumulate, push
        return first + self._start() + self.loop(*steps, trips="n", needed=True)

    def _start(self) -> Block:
        k, nz = self._k, 'blayout="ColMajor", slayout="RowMajor"'
        left = nz if self._arch == "a5" else 'blayout="RowMajor", slayout="RowMajor"'
        right = 'blayout="RowMajor", slayout="ColMajor"'
        start = lines(
            f'mat_a = dict(shape=[{SIZE}, {k}], dtype=pto.f16, memory_space="mat", {nz})',
            f'mat_b = dict(shape=[{k}, {SIZE}], dtype=pto.f16, memory_space="mat", {nz})',
            f'left = dict(shape=[{SIZE}, {k}], dtype=pto.f16, memory_space="left", {left})',
            f'right = dict(shape=[{k}, {SIZE}], dtype=pto.f16, memory_space="right", {right})',
            f'acc = dict(shape=[{SIZE}, {SIZE}], dtype=pto.f32, memory_space="acc", {nz}, '
            "fractal_size=1024)",
            matrix("a_view", "a", SIZE, K_PARTS * k),
            matrix("b_view", "b", K_PARTS * k, SIZE),
            matrix("c_view", "c", C_PARTS * SIZE, SIZE),
        )
        for side in _SIDES:
            start += self._load(side) + self._move(side)
        return start + self._product()

    def makers(self) -> list[tuple[int, Maker]]:
        def side() -> str:
            return self.choose.one_of(list(_SIDES))

        found = [
            *super().makers(),
            (3, lambda: self._load(side())),
            (3, lambda: self._move(side())),
            (2, self._product),
            (2, self._accumulate),
            (2, self._store_anywhere),
            (3, self._k_loop),
        ]
        if "carried" in self.features:
            found.append((2, lambda: self.carry(self.choose.one_of(["mat_a", "right", "acc"]))))
        if "pressure" in self.features:
            found.append((3, lambda: self._retire(side())))
        return found

    def _target(self, kind: str) -> tuple[Block, str]:
        """A tile to write: a new one with its allocation, or one in scope."""
        count = self.count_of(kind)
        if count and (count >= self._most or self.choose.chance(0.5)):
            return (), self.operand(kind)
        name = self.name(f"{kind}_")
        self.scope.append(Local(name, kind))
        return lines(f"{name} = pto.alloc_tile(**{kind})"), name

    def _part(self, side: str, number: str) -> str:
        start = f"{number} * {self._k}"
        if side == "left":
            return window("a_view", 0, start, SIZE, self._k)
        return window("b_view", start, 0, self._k, SIZE)

    def _load(self, side: str) -> Block:
        new, target = self._target(f"mat_{_SIDES[side]}")
        part = self._part(side, self.number_below(K_PARTS))
        return new + lines(f"pto.tile.load({part}, {target})")

    def _move(self, side: str) -> Block:
        source = self.operand(f"mat_{_SIDES[side]}")
        new, target = self._target(side)
        return new + lines(f"pto.tile.mov({source}, {target})")

    def _operands(self) -> str:
        return f"{self.operand('left')}, {self.operand('right')}"

    def _product(self) -> Block:
        new, target = self._target("acc")
        return new + lines(f"pto.tile.matmul({self._operands()}, {target})")

    def _accumulate(self) -> Block:
        acc = self.operand("acc")
        return lines(f"pto.tile.matmul_acc({acc}, {self._operands()}, {acc})")

    def _store(self, number: str) -> Block:
        part = window("c_view", f"{number} * {SIZE}", 0, SIZE, SIZE)
        return lines(f"pto.tile.store({self.operand('acc')}, {part})")

    def _store_anywhere(self) -> Block:
        return self._store(self.number_below(C_PARTS - 1))

    def _retire(self, side: str) -> Block:
        """The old tile is not used again, so ptoas may give its memory to the new one."""
        if self.depth:
            return ()
        self.scope.remove(self.choose.one_of(self.locals_of(side)))
        return self._move(side) + self._accumulate()

    def _k_loop(self) -> Block:
        """The first step starts the sum. With slots, the parts of `a` take turns in L1."""
        if len(self.counters) > 1:
            return ()
        acc, ring, before = self.operand("acc"), "", lines()
        if "slots" in self.features and not self.counters:
            ring = self.name("ring")
            before = lines(f"{ring} = alloc_slots(2, **mat_a)")

        def step() -> Block:
            k = self.counters[-1]
            if ring:
                mat_a = self.name("now")
                fetch = lines(f"{mat_a} = slot({ring}, {k} % 2)")
            else:
                fetch, mat_a = self._target("mat_a")
            targets = [self._target(kind) for kind in ("mat_b", "left", "right")]
            mat_b, left, right = (name for _, name in targets)
            return (
                *fetch,
                *(each for new, _ in targets for each in new),
                Statement(f"pto.tile.load({self._part('left', k)}, {mat_a})"),
                Statement(f"pto.tile.load({self._part('right', k)}, {mat_b})"),
                Statement(f"pto.tile.mov({mat_a}, {left})"),
                Statement(f"pto.tile.mov({mat_b}, {right})"),
                Statement(
                    f"if {k} == 0:",
                    lines(f"pto.tile.matmul({left}, {right}, {acc})"),
                    lines(f"pto.tile.matmul_acc({acc}, {left}, {right}, {acc})"),
                ),
            )

        return before + self.loop(step, trips=self.choose.one_of("nm")) + self._store_anywhere()
