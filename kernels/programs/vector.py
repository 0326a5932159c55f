"""Generates the statements of a vector core. It reads `x`, and reads and writes `y`."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernels.programs.control import Choices, Generator, Local, Maker, lines
from kernels.programs.recipe import Block, Statement

X_PARTS, Y_PARTS = 6, 4  # of one tile's valid shape. The last of `y` sums up the program.
_ROOM = 176 * 1024  # of a3's UB, less what the smallest tiles need
_MOST_TILES, _MOST_LARGE_TILES = 10, 8  # in scope
_TILES_BEYOND_UB = 17  # large ones, on a5


@dataclass(frozen=True)
class Tiles:
    shape: tuple[int, int]
    valid: tuple[int, int]
    rows_at_run_time: bool = False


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
        self._tiles, self._has_gaps = tiles, False
        self._most = _MOST_LARGE_TILES if "pressure" in features else _MOST_TILES

    def program(self, budget: int) -> Block:
        start = self._start()
        if "pressure" in self.features:
            if "aliases" in self.features:
                start += self._parent()
            if "slots" in self.features:
                start += self._slots()
            self._has_gaps = True
        body = start + self._load_new() + self.statements(budget)
        if "reuse" in self.features:
            body += self._replace_tiles()
        return body + self._sum_up()

    def _replace_tiles(self) -> Block:
        """Until all tiles together no longer fit in UB. Only then does ptoas reuse memory."""
        made: Block = ()
        while self.names["t"] < _TILES_BEYOND_UB:
            self.ended = []
            # Smaller tiles have left gaps that these cannot use.
            if self._has_room(3) or len(self.locals_of("tile")) < 2:
                made += self._load_new()
            else:
                made += self._retire()
        return made

    def _load_new(self) -> Block:
        return self._into_new(f"load({self._part_of_x()}, {{}})")

    def consumer(self, pipe: str) -> Block:
        """Pops `n` tiles from the cube core. Each vector core has its own half of `y`."""

        def pop() -> Block:
            popped = lines("popped = pipe.pop(split=1, result_type=t1)", needed=True)
            free = lines("pipe.free(split=1)", needed=True)
            return popped + self._into_any(f"sub(popped, {self.operand('tile')}, {{}})") + free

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
        return first + self.loop(*steps, trips="n", needed=True) + self._sum_up()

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
            "slots": [(4, self._slots)],
            "aliases": [(2, self._parent), (5, self._through_subview), (2, self._reshaped)],
            "scalars": [(5, self._scalar)],
            "reloads": [(4, self._reload), (2, self._store)],
        }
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
        return self._fits(tiles) and sum(each.size for each in self.scope) + tiles <= self._most

    def _has_room_in_one_piece(self, tiles: int) -> bool:
        """Under pressure, only at the start. Later the gaps in UB may all be too small."""
        return self._has_room(tiles) and not self._has_gaps

    def _fits(self, tiles: int) -> bool:
        held = sum(each.size for each in self.scope + self.ended) + tiles
        return held * 4 * self._tiles.shape[0] * self._tiles.shape[1] <= _ROOM

    def _into_new(self, *calls: str) -> Block:
        """`{}` in a call is the tile that it writes."""
        name = self.name("t")
        self.scope.append(Local(name, "tile"))
        return lines(f"{name} = pto.alloc_tile(**vec)", *_tile_ops(calls, name))

    def _into_any(self, *calls: str) -> Block:
        if "fusable" in self.features:
            return self._into_new(*calls)  # they are small, so any number fits
        if self._has_room(1) and self.choose.chance(0.5):
            return self._into_new(*calls)
        return lines(*_tile_ops(calls, self.operand("tile")))

    def _part_of_x(self) -> str:
        return self._part("xs", X_PARTS)

    def _load(self) -> Block:
        return self._into_any(f"load({self._part_of_x()}, {{}})")

    def _reload(self) -> Block:
        return self._into_any(f"load({self._part('ys', Y_PARTS - 1)}, {{}})")

    def _store(self, source: str = "") -> Block:
        if "one store" in self.features:
            return ()
        source = source or self.operand("tile")
        return lines(f"pto.tile.store({source}, {self._part('ys', Y_PARTS - 1)})")

    def _call(self, source: str) -> str:
        # With one tile twice, a wrong op could give the right result.
        others = [each for each in (self.operand("tile") for _ in range(4)) if each != source]
        if others and self.choose.chance(0.7):
            op = self.choose.one_of(["add", "sub", "sub", "max"])
            return f"{op}({source}, {others[0]}, {{}})"
        calls = [f"muls({source}, -2.0, {{}})"]
        if "fusable" not in self.features:
            calls.append(f"abs({source}, {{}})")
        return self.choose.one_of(calls)

    def _compute(self) -> Block:
        return self._into_any(self._call(self.operand("tile")))

    def _with_temporaries(self) -> Block:
        """Tiles of other sizes, which live for two ops. A reduction also has a `tmp`."""
        if not self._fits(1):
            return ()
        self.ended.append(Local("a temporary", "tile"))
        (rows, cols), source, small = self._tiles.shape, self.operand("tile"), self.name("small")
        kind = self.choose.below(3 if cols >= 16 else 2)  # a row of float16 needs 32 bytes
        if kind == 0:
            tmp, op = self.name("tmp"), self.choose.one_of(["rowmax", "rowsum"])
            first = lines(
                f"{tmp} = pto.alloc_tile(**vec)",
                f"{small} = pto.alloc_tile(shape=[{rows}, 8], dtype=pto.f32, "
                "valid_shape=[valid[0], 1])",
                f"pto.tile.{op}({source}, {small}, tmp={tmp})",
            )
            return first + self._into_any(f"rowexpand({small}, {{}})")
        if kind == 1:
            first = lines(
                f"{small} = pto.alloc_tile(shape=[1, {cols}], dtype=pto.f32, "
                "valid_shape=[1, valid[1]])",
                f"pto.tile.colmax({source}, {small})",
            )
            return first + self._into_any(f"colexpand({small}, {{}})")
        first = lines(
            f"{small} = pto.alloc_tile(shape=[{rows}, {cols}], dtype=pto.f16, valid_shape=valid)",
            f"pto.tile.cvt({source}, {small})",
        )
        return first + self._into_any(f"cvt({small}, {{}})")

    def _retire(self) -> Block:
        """A tile's last use, after which ptoas may give its memory to another."""
        tiles = self.locals_of("tile")
        if self.depth or len(tiles) < 2:
            return ()
        old = self.choose.one_of(tiles)
        self.scope.remove(old)
        self.budget += 1
        source = f"slot({old.name}, 0)" if old.slots else old.name
        target = self.operand("tile")
        stored = self._store(source) if self.choose.chance(0.5) else ()
        return stored or lines(f"pto.tile.add({target}, {source}, {target})")

    def _slots(self) -> Block:
        count, name = self.choose.one_of([2, 2, 3, 4]), self.name("ring")
        if self.counters or self.depth > 1 or not self._has_room_in_one_piece(count):
            return ()
        loads = [f"load({self._part_of_x()}, slot({name}, {n}))" for n in range(count)]
        self.scope.append(Local(name, "tile", count, count))
        self._has_gaps = "pressure" in self.features
        return lines(f"{name} = alloc_slots({count}, **vec)", *_tile_ops(loads, "")) + self.loop()

    def _subview(self, parent: str, row: str) -> str:
        return f"subview({parent}, {row}, {list(self._tiles.shape)}, valid)"

    def _parent(self) -> Block:
        (rows, cols), name = self._tiles.shape, self.name("parent")
        if not self._has_room_in_one_piece(2):
            return ()
        self.scope.append(Local(name, "parent", size=2))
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
            return lines(*_tile_ops([self._call(self.operand("tile"))], view))
        return self._into_any(self._call(view))

    def _reshaped(self) -> Block:
        (rows, cols), alias = self._tiles.shape, self.name("alias")
        if self._tiles.valid != self._tiles.shape or self._tiles.rows_at_run_time:
            return ()
        return lines(
            f"{alias} = pto.tile.reshape({self.operand('tile')}, shape=[{rows // 2}, {2 * cols}])",
            f"pto.tile.muls({alias}, -2.0, {alias})",
        )

    def _scalar(self) -> Block:
        (rows, cols), pitch = self._tiles.valid, self._tiles.shape[1]
        source, target = self.operand("tile"), self.operand("tile")
        (a, b), (c, d) = [(self.choose.below(rows), self.choose.below(cols)) for _ in range(2)]
        value = f"getval({source}, {a * pitch + b})"
        if self.choose.chance(0.5):
            return lines(f"setval({target}, {c * pitch + d}, {value} + 1.0)")
        return self._into_any(f"adds({target}, {value}, {{}})")

    def _sum_up(self) -> Block:
        """The last part of `y` adds up the tiles that are left, over all launches."""
        total = self._part("ys", 1, str(Y_PARTS - 1))
        terms = [self._subview(each.name, "1") for each in self.locals_of("parent")]
        for each in self.locals_of("tile"):
            terms.append(f"slot({each.name}, n % {each.slots})" if each.slots else each.name)
        return (
            Statement("total = pto.alloc_tile(**vec)"),
            Statement(f"pto.tile.load({total}, total)"),
            *lines(*(f"pto.tile.add(total, {term}, total)" for term in terms)),
            Statement(f"pto.tile.store(total, {total})"),
        )


def _tile_ops(calls: Sequence[str], target: str) -> list[str]:
    return [f"pto.tile.{call.format(target)}" for call in calls]
