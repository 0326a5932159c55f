"""Generates the statements of a cube core. It multiplies parts of `a` and `b` into parts of `c`."""

from kernels.programs.control import MOST_TRIPS, PUSHES, Choices, Generator, Local, Maker, lines
from kernels.programs.recipe import Block, Statement

K_PARTS = 6
_SHARED_PARTS = 3  # of `c`. After them, it has one for the last product of each `n`.
C_PARTS = _SHARED_PARTS + MOST_TRIPS + 1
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
        for side in _SIDES:
            body += self._use_up_all(f"mat_{_SIDES[side]}") + self._use_up_all(side)
        body += self._store(self.source("acc"), f"({_SHARED_PARTS} + n)")
        return body + self._use_up_all("acc")

    def _use_up_all(self, kind: str) -> Block:
        left = [each for each in self.locals_of(kind) if each.name in self.unread]
        return tuple(statement for each in left for statement in self.use_up(each))

    def use_up(self, local: Local) -> Block:
        self.unread.discard(local.name)
        if local.kind == "acc":
            return self._store(local.name, self.number_below(_SHARED_PARTS))
        if local.kind in _SIDES:
            return self._accumulate(**{local.kind: local.name})
        side = {"mat_a": "left", "mat_b": "right"}[local.kind]
        tile = self.target(side)
        self.unread.discard(tile)
        return lines(f"pto.tile.mov({local.name}, {tile})") + self._accumulate(**{side: tile})

    def producer(self, pipe: str) -> Block:
        """Pushes products to the vector cores."""

        def push() -> Block:
            return lines(f"pipe.push({self.source('acc')}, split=1)", needed=True)

        first = lines(
            'fifo = pto.import_reserved_buffer("fifo", peer_func="on_vector")',
            f"pipe = pto.pipe.c2v({pipe})",
            "pipe.init_cube()",
            needed=True,
        )
        steps = lambda: self.statements(2), self._accumulate, push
        return first + self._start() + self.loop(*steps, trips=PUSHES, needed=True)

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
        if count >= self._most or (not self.all_unread(kind) and self.choose.chance(0.6)):
            return (), self.target(kind)
        name = self.declare(Local(self.name(f"{kind}_"), kind))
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
        source = self.source(f"mat_{_SIDES[side]}")
        new, target = self._target(side)
        return new + lines(f"pto.tile.mov({source}, {target})")

    def _operands(self, left: str = "", right: str = "") -> str:
        return f"{left or self.source('left')}, {right or self.source('right')}"

    def _product(self) -> Block:
        new, target = self._target("acc")
        return new + lines(f"pto.tile.matmul({self._operands()}, {target})")

    def _accumulate(self, left: str = "", right: str = "") -> Block:
        acc = self.target("acc", keeps_value=True)
        return lines(f"pto.tile.matmul_acc({acc}, {self._operands(left, right)}, {acc})")

    def _store(self, acc: str, number: str) -> Block:
        part = window("c_view", f"{number} * {SIZE}", 0, SIZE, SIZE)
        return lines(f"pto.tile.store({acc}, {part})")

    def _store_anywhere(self) -> Block:
        return self._store(self.any_tile("acc"), self.number_below(_SHARED_PARTS))

    def _retire(self, side: str) -> Block:
        """The old tile is not used again, so ptoas may give its memory to the new one."""
        tiles = [each for each in self.retirable(side) if each.name not in self.unread]
        if self.depth or not tiles:
            return ()
        self.scope.remove(self.choose.one_of(tiles))
        return self._move(side) + self._accumulate()

    def _k_loop(self) -> Block:
        """The first step starts the sum. With slots, the parts of `a` take turns in L1."""
        if len(self.counters) > 1:
            return ()
        acc, ring, before = self.target("acc"), "", lines()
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
            self.unread -= {mat_a, mat_b, left, right}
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

        loop = self.loop(step, trips=self.choose.one_of("nm"))
        return before + loop + self._store(acc, self.number_below(_SHARED_PARTS))
