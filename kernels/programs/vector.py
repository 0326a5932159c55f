"""Generates the statements of a vector core. It reads `x`, and reads and writes `y`."""

from dataclasses import dataclass

from kernels.programs.control import PUSHES, Choices, Generator, Local, Maker, lines
from kernels.programs.recipe import Block, Statement

X_PARTS, Y_PARTS = 6, 4  # of one tile's valid shape. The last of `y` sums up the program.
# Of a3's 192 KiB. ptoas places tiles greedily and not in the order of their use, so it needs slack.
_ROOM = 144 * 1024
_SMALLEST_UB, _LARGEST_UB = 192 * 1024, 256 * 1024


@dataclass(frozen=True)
class Tiles:
    shape: tuple[int, int]
    valid: tuple[int, int]
    rows_at_run_time: bool = False

    @property
    def bytes(self) -> int:
        return 4 * self.shape[0] * self.shape[1]


def choose_tiles(choose: Choices, features: frozenset[str]) -> Tiles:
    if "pressure" in features:
        # Large, so that ptoas must reuse memory. Few columns are valid, so the golden is small.
        shape, valid = (32, 128), (32, 8)
    else:
        # On a3, ptoas drops some barriers after ops of 4 KiB.
        shape = valid = choose.one_of([(8, 8), (8, 16), (8, 16), (8, 32), (16, 16), (16, 64)])
    if "tails" in features:
        valid = 1 + choose.below(valid[0]), 1 + choose.below(valid[1])
    return Tiles(shape, valid, "tails" in features and choose.chance(0.5))


class VectorGenerator(Generator):
    def __init__(self, choices: Choices, features: frozenset[str], tiles: Tiles) -> None:
        super().__init__(choices, features)
        self._tiles = tiles
        self._allocated = 0  # in tiles

    def program(self, budget: int) -> Block:
        body = self._start() + self._load_new()
        if "pressure" in self.features:
            if "aliases" in self.features:
                body += self._parent()
            if "slots" in self.features:
                body += self._slots()
        if "reuse" in self.features:
            body += self._replace_tiles(_SMALLEST_UB)  # so the tiles of loops get used memory
        body += self.statements(budget)
        if "reuse" in self.features:
            body += self._replace_tiles(_LARGEST_UB)
        return body + self._sum_up()

    def _replace_tiles(self, capacity: int) -> Block:
        """Until all tiles together no longer fit in UB. Only then does ptoas reuse memory."""
        made: Block = ()
        while self._allocated * self._tiles.bytes <= capacity:
            self.ended = []
            made += self._load_new()
            if not self._has_room(4):
                made += self._retire()
        return made

    def _load_new(self) -> Block:
        return self._into_new(f"load({self._part_of_x()}, {{}})")

    def consumer(self, pipe: str) -> Block:
        """Pops tiles from the cube core. Each vector core has its own half of `y`."""

        def pop() -> Block:
            popped = lines("popped = pipe.pop(split=1, result_type=t1)", needed=True)
            free = lines("pipe.free(split=1)", needed=True)
            return popped + self._into_any(f"sub(popped, {self.source('tile')}, {{}})") + free

        rows, cols = self._tiles.valid
        first = lines(
            'fifo = pto.reserve_buffer("fifo", size=8192, location="vec")',
            f"pipe = pto.pipe.c2v({pipe})",
            "pipe.init_simd()",
            f"y = pto.addptr(y, pto.get_subblock_idx() * {Y_PARTS * rows * cols})",
            needed=True,
        )
        first += self._start()
        steps = pop, lambda: self.statements(3), self._store
        return first + self.loop(*steps, trips=PUSHES, needed=True) + self._sum_up()

    def _start(self) -> Block:
        (rows, cols), shape = self._tiles.valid, list(self._tiles.shape)
        declarations = lines(
            f"valid = [{'rows' if self._tiles.rows_at_run_time else rows}, {cols}]",
            f"vec = dict(shape={shape}, dtype=pto.f32, valid_shape=valid)",
            f"xs = pto.make_tensor_view(x, shape=[{X_PARTS * rows}, {cols}], strides=[{cols}, 1])",
            f"ys = pto.make_tensor_view(y, shape=[{Y_PARTS * rows}, {cols}], strides=[{cols}, 1])",
        )
        return declarations + self._load_new()

    def makers(self) -> list[tuple[int, Maker]]:
        found = [*super().makers(), (4, self._load), (3, self._store), (6, self._compute)]
        optional = {
            "pressure": [(5, self._with_temporaries), (4, self._retire)],
            "temporaries": [(3, self._with_temporaries)],
            "carried": [(3, lambda: self.carry("tile"))],
            "aliases": [(5, self._through_subview), (2, self._reshaped)],
            "scalars": [(5, self._scalar)],
            "reloads": [(4, self._reload), (2, self._store)],
        }
        if (
            "pressure" not in self.features
        ):  # else only at the start, as they are larger than a tile
            optional["slots"] = [(4, self._slots)]
            optional["aliases"].append((1, self._parent))
        return found + [
            each for name in optional if name in self.features for each in optional[name]
        ]

    def _part(self, view: str, parts: int, number: str = "") -> str:
        rows = self._tiles.valid[0]
        number = number or self.number_below(parts)
        first = str(int(number) * rows) if number.isdigit() else f"{number} * {rows}"
        if parts > 1 and rows > 1 and view == "ys" and self.choose.chance(0.15):
            first = str(1 + self.choose.below((parts - 1) * rows))  # across two parts
        return f"pto.partition_view({view}, offsets=[{first}, 0], sizes=valid)"

    def _has_room(self, tiles: int) -> bool:
        """Besides those that may be live, and one for the sum."""
        held = sum(each.size for each in self.scope + self.ended)
        return (held + tiles + 1) * self._tiles.bytes <= _ROOM

    def _new(self, prefix: str, kind: str, size: int = 1, slots: int = 0) -> str:
        self._allocated += size
        return self.declare(Local(self.name(prefix), kind, slots, size))

    def _into_new(self, call: str) -> Block:
        """`{}` in the call is the tile that it writes."""
        name = self._new("t", "tile")
        return lines(f"{name} = pto.alloc_tile(**vec)", f"pto.tile.{call.format(name)}")

    def _into_any(self, call: str) -> Block:
        if "fusable" in self.features:
            return self._into_new(call)  # they are small, so any number fits
        if self._has_room(1) and (self.all_unread("tile") or self.choose.chance(0.4)):
            return self._into_new(call)
        return lines(f"pto.tile.{call.format(self.target('tile'))}")

    def _part_of_x(self) -> str:
        return self._part("xs", X_PARTS)

    def _load(self) -> Block:
        return self._into_any(f"load({self._part_of_x()}, {{}})")

    def _reload(self) -> Block:
        return self._into_any(f"load({self._part('ys', Y_PARTS - 1)}, {{}})")

    def _store(self, source: str = "") -> Block:
        if "one store" in self.features:
            return ()
        source = source or self.any_tile("tile")
        return lines(f"pto.tile.store({source}, {self._part('ys', Y_PARTS - 1)})")

    def _call(self, source: str) -> str:
        # With one tile twice, a wrong op could give the right result.
        if self.choose.chance(0.7):
            for _ in range(4):
                other = self.source("tile")
                if other != source:
                    op = self.choose.one_of(["add", "sub", "sub", "max"])
                    return f"{op}({source}, {other}, {{}})"
        calls = [f"muls({source}, -2.0, {{}})"]
        if "fusable" not in self.features:
            calls.append(f"abs({source}, {{}})")
        return self.choose.one_of(calls)

    def _compute(self) -> Block:
        return self._into_any(self._call(self.source("tile")))

    def _temporary(self, prefix: str, shape: tuple[int, int], dtype: str, valid: str) -> Block:
        """Under pressure it is as large as a tile. A smaller one would leave useless gaps in UB."""
        if "pressure" in self.features:
            shape = self._tiles.shape
        name = self._new(prefix, "temporary")
        self.ended.append(self.scope.pop())
        tile = f"shape={list(shape)}, dtype=pto.{dtype}, valid_shape={valid}"
        return lines(f"{name} = pto.alloc_tile({tile})")

    def _with_temporaries(self) -> Block:
        """Tiles of other shapes, which live for two ops. A reduction also has a `tmp`."""
        if not self._has_room(2):
            return ()
        (rows, cols), source = self._tiles.shape, self.source("tile")
        small, tmp = f"small{self.names['small'] + 1}", f"tmp{self.names['tmp'] + 1}"
        # A row of float16 needs 32 bytes, and its tile is half as large.
        with_halves = cols >= 16 and "pressure" not in self.features
        kind = self.choose.below(3 if with_halves else 2)
        if kind == 0:
            made = self._temporary("tmp", (rows, cols), "f32", "valid")
            made += self._temporary("small", (rows, 8), "f32", "[valid[0], 1]")
            op = self.choose.one_of(["rowmax", "rowsum"])
            first, second = f"{op}({source}, {small}, tmp={tmp})", "rowexpand"
        elif kind == 1:
            made = self._temporary("small", (1, cols), "f32", "[1, valid[1]]")
            first, second = f"colmax({source}, {small})", "colexpand"
        else:
            made = self._temporary("small", (rows, cols), "f16", "valid")
            first, second = f"cvt({source}, {small})", "cvt"
        return made + lines(f"pto.tile.{first}") + self._into_any(f"{second}({small}, {{}})")

    def _retire(self) -> Block:
        """A tile's last use, after which ptoas may give its memory to another."""
        tiles = self.retirable("tile")
        if self.depth or not tiles or len(self.locals_of("tile")) < 2:
            return ()
        old = self.choose.one_of(tiles)
        self.scope.remove(old)
        self.budget += 1
        made = self.use_up(old)
        if self.choose.chance(0.5):
            made += self._store(self._terms(old)[0])
        return made

    def use_up(self, local: Local) -> Block:
        made: Block = ()
        for term in self._terms(local):
            target = self.target("tile", keeps_value=True)
            made += lines(f"pto.tile.add({target}, {term}, {target})")
        return made

    def _terms(self, local: Local) -> list[str]:
        if local.kind == "parent":
            return [self._subview(local.name, str(row)) for row in (0, self._tiles.shape[0])]
        if local.slots:
            return [f"slot({local.name}, n % {local.slots})"]
        return [local.name]

    def _slots(self) -> Block:
        count = self.choose.one_of([2, 2, 3, 4])
        if self.counters or self.depth > 1 or not self._has_room(count):
            return ()
        name = self._new("ring", "tile", count, count)
        loads = [f"pto.tile.load({self._part_of_x()}, slot({name}, {n}))" for n in range(count)]
        return lines(f"{name} = alloc_slots({count}, **vec)", *loads) + self.loop()

    def _subview(self, parent: str, row: str) -> str:
        return f"subview({parent}, {row}, {list(self._tiles.shape)}, valid)"

    def _parent(self) -> Block:
        (rows, cols), name = self._tiles.shape, self._new("parent", "parent", size=2)
        return lines(
            f"{name} = pto.alloc_tile(shape=[{2 * rows}, {cols}], dtype=pto.f32)",
            f"pto.tile.expands({self.choose.below(9)}.0, {name})",
        )

    def _through_subview(self) -> Block:
        """Its subviews are the two halves of a parent, and some that overlap both."""
        parents, rows = self.locals_of("parent"), self._tiles.shape[0]
        if not parents:
            return self._parent()
        row = self.choose.one_of([f"{self.number_below(2)} * {rows}", str(self.choose.below(rows))])
        view = self._subview(self.choose.recent(parents).name, row)
        kind = self.choose.below(4)
        if kind == 0:
            return lines(f"pto.tile.load({self._part_of_x()}, {view})")
        if kind == 1:
            return self._store(view)
        if kind == 2:
            return lines(f"pto.tile.{self._call(self.source('tile')).format(view)}")
        return self._into_any(self._call(view))

    def _reshaped(self) -> Block:
        (rows, cols), alias = self._tiles.shape, self.name("alias")
        if self._tiles.valid != self._tiles.shape or self._tiles.rows_at_run_time:
            return ()
        tile = self.target("tile", keeps_value=True)
        return lines(
            f"{alias} = pto.tile.reshape({tile}, shape=[{rows // 2}, {2 * cols}])",
            f"pto.tile.muls({alias}, -2.0, {alias})",
        )

    def _scalar(self) -> Block:
        (rows, cols), pitch = self._tiles.valid, self._tiles.shape[1]
        (a, b), (c, d) = [(self.choose.below(rows), self.choose.below(cols)) for _ in range(2)]
        value = f"getval({self.any_tile('tile')}, {a * pitch + b})"
        if self.choose.chance(0.5):
            target = self.target("tile", keeps_value=True)
            return lines(f"setval({target}, {c * pitch + d}, {value} + 1.0)")
        return self._into_any(f"adds({self.source('tile')}, {value}, {{}})")

    def _sum_up(self) -> Block:
        """The last part of `y` adds up what no op has read, over all launches."""
        total = self._part("ys", 1, str(Y_PARTS - 1))
        left = [each for each in self.scope if each.name in self.unread or each.slots]
        terms = [term for each in left for term in self._terms(each)]
        return (
            Statement("total = pto.alloc_tile(**vec)"),
            Statement(f"pto.tile.load({total}, total)"),
            *lines(*(f"pto.tile.add(total, {term}, total)" for term in terms)),
            Statement(f"pto.tile.store(total, {total})"),
        )
