"""The rules of the ops that move tiles. Each function yields the rules that an op breaks."""

from collections.abc import Callable, Iterator

from harness.compiler.isa_rules.operands import BLOCK, TileOperand, TypedOp, ViewOperand

_STORED_TYPES = ["f32", "f16", "bf16", "i64", "i32", "i16", "i8", "ui64", "ui32", "ui16", "ui8"]
# From the layout in GM to that of the tile.
_LOADS = {"vec": ["ND2ND", "DN2DN", "NZ2NZ"], "mat": ["ND2ND", "DN2DN", "NZ2NZ", "ND2NZ", "DN2ZN"]}
_MOVES = [
    "mat to left",
    "mat to right",
    "mat to bias",
    "mat to scaling",
    "vec to vec",
    "acc to mat",
]
_L0_LAYOUTS = {"left": "ZZ", "right": "ZN"}
_TABLE_BURSTS = {"bias": 64, "scaling": 128}  # bytes


def broken_rules(op: TypedOp) -> Iterator[str]:
    if op.name in _RULES:
        yield from _RULES[op.name](op)


def _load(op: TypedOp) -> Iterator[str]:
    view, tile = op.view("src"), op["dst"]
    yield from _stored_type(tile)
    if view is None or not view.layout:
        return
    kind, kinds = f"{view.layout}2{tile.layout}", _LOADS.get(tile.space, [])
    if kind not in kinds:
        yield f"a load into {tile.space} is one of {', '.join(kinds)}, not {kind}"
    if kind == "NZ2NZ":
        yield from _fractal_view(view, [BLOCK // tile.size])
    if kind == "ND2ND" and tile.space == "vec" and tile.rows > 4095:
        yield f"the tile may have 4095 rows, not {tile.rows}"
    one_line = (kind, tile.rows) == ("ND2ND", 1) or (kind, tile.cols) == ("DN2DN", 1)
    of_a_matrix = kind in ("ND2NZ", "DN2ZN") or (one_line and tile.space == "mat")
    if of_a_matrix and view.shape[:3] != (1, 1, 1):
        yield (
            f"{kind} into mat needs a view of two axes, or one whose other axes are 1 in its type. "
            "One extent that comes at run time makes them all unknown"
        )


def _store(op: TypedOp) -> Iterator[str]:
    tile, view = op["src"], op.view("dst")
    yield from _stored_type(tile)
    if view is None:
        return
    if tile.space == "acc":
        yield from _accumulator_store(op, tile, view)
        return
    if view.layout not in ("", tile.layout) and 1 not in (tile.rows, tile.cols):
        yield f"a {tile.layout} tile needs a {tile.layout} view, not {view.layout}"
    if view.layout == tile.layout == "NZ":
        yield from _fractal_view(view, [BLOCK // tile.size])


def _accumulator_store(op: TypedOp, tile: TileOperand, view: ViewOperand) -> Iterator[str]:
    if view.layout == "DN":
        yield "an accumulator goes to an ND or NZ view, not DN"
    types = ["f32", "f16", "bf16", "i32"]
    if _is_quantised(op):
        types = ["i8", "ui8"] if tile.dtype == "f32" else ["i8", "ui8", "f16"]
    if view.dtype not in types:
        yield f"this store of {tile.dtype} gives one of {', '.join(types)}, not {view.dtype}"
    if view.layout == "NZ":
        yield from _fractal_view(view, [8, 16] if view.size == 4 else [BLOCK // view.size])


def _stored_type(tile: TileOperand) -> Iterator[str]:
    if tile.dtype not in _STORED_TYPES:
        yield f"it has no tiles of {tile.dtype}"


def _fractal_view(view: ViewOperand, widths: list[int]) -> Iterator[str]:
    if view.shape[3] != 16 or view.shape[4] not in widths:
        yield f"the type of an NZ view must end in 16x{widths[-1]}"


def _is_quantised(op: TypedOp) -> bool:
    return op.has("fp") or op.has("preQuantScalar")


def _move(op: TypedOp) -> Iterator[str]:
    source, target = op["src"], op["dst"]
    way = f"{source.space} to {target.space}"
    if way not in _MOVES:
        yield f"it has no move from {way}"
    plain = not _is_quantised(op) and "normal_relu" not in op.attribute("reluPreMode")
    if plain and source.shape != target.shape:
        yield f"src ({source.shape}) must have the shape of dst ({target.shape})"
    if target.space in _L0_LAYOUTS:
        yield from _into_l0(source, target)
    elif target.space in _TABLE_BURSTS:
        yield from _into_table(source, target)
    elif source.space == "acc":
        yield from _out_of_accumulator(op, source, target)


def _extract(op: TypedOp) -> Iterator[str]:
    source, target = op["src"], op["dst"]
    if target.space in _L0_LAYOUTS:
        if target.layout != _L0_LAYOUTS[target.space]:
            yield f"a {target.space} tile must be {_L0_LAYOUTS[target.space]}, not {target.layout}"
        yield from _into_l0(source, target)
    elif source.space == "acc":
        yield from _out_of_accumulator(op, source, target)
    elif source.space == target.space == "vec":
        yield from _within_ub(part=target, whole=source)


def _insert(op: TypedOp) -> Iterator[str]:
    source, target = op["src"], op["dst"]
    if source.space == target.space == "vec":
        yield from _within_ub(part=source, whole=target)
    else:
        yield from _out_of_accumulator(op, source, target)


def _into_l0(source: TileOperand, target: TileOperand) -> Iterator[str]:
    block = BLOCK // source.size
    if target.space == "left" and source.rows == 1 and source.row_major:
        rows, cols = 1, 16 * block  # a vector goes in whole fractals
    elif (source.layout in ("NZ", "ZZ")) != (target.layout in ("NZ", "ZZ")):
        rows = cols = max(block, 16)  # each square is transposed on its way
    elif target.space == "left":
        rows, cols = 16, block
    else:
        rows, cols = block, 16
    # A compact move goes by the valid shape, and so does any transposing move of bytes.
    by_valid_shape = rows > 1 and (target.compact == 1 or rows == cols == 32)
    for tile in [source] if by_valid_shape else [source, target]:
        if tile.rows % rows or tile.cols % cols:
            yield (
                f"from {source.layout} into {target.space}, a tile of {tile.dtype} must be "
                f"a multiple of {rows}x{cols}, not {tile.shape}"
            )


def _into_table(source: TileOperand, target: TileOperand) -> Iterator[str]:
    burst = _TABLE_BURSTS[target.space]
    if source.rows != 1 or source.cols * source.size % burst:
        yield f"a {target.space} tile must be one row of a multiple of {burst} bytes"
    if target.space == "scaling" and target.dtype not in ("ui64", "i64"):
        yield f"a scaling tile must hold ui64 or i64, not {target.dtype}"


def _out_of_accumulator(op: TypedOp, source: TileOperand, target: TileOperand) -> Iterator[str]:
    if (source.space, target.space) != ("acc", "mat"):
        yield f"it has no such move from {source.space} to {target.space}"
    if (target.layout, target.fractal) != ("NZ", 512):
        yield "dst must be NZ, with fractals of 512 bytes"
    results = {"f32": ["f16", "bf16"]}
    if _is_quantised(op):
        results = {"f32": ["i8"], "i32": ["i8", "ui8", "f16", "i16"]}
    if target.dtype not in results.get(source.dtype, []):
        how = "with" if _is_quantised(op) else "without"
        yield f"{how} quantisation, {source.dtype} cannot become {target.dtype}"


def _within_ub(*, part: TileOperand, whole: TileOperand) -> Iterator[str]:
    if part.layout != whole.layout:
        yield f"both tiles must have one layout, not {part.layout} and {whole.layout}"
    if part.rows > whole.rows or part.cols > whole.cols:
        yield f"the tile of the part ({part.shape}) must fit into the other ({whole.shape})"
    cols = part.valid[1]
    if part.size == 1 and part.valid != (1, 1) and (cols is None or cols % 2):
        yield "a part of 8-bit elements needs an even count of valid columns in its type"


def _indexed(op: TypedOp) -> Iterator[str]:
    data = op["dst" if op.name == "mgather" else "src"]
    if data.space != "vec" or "elem" in op.attribute("coalesce"):
        return
    valid, rows = op["idx"].valid, data.valid[0]
    if None not in (*valid, rows) and valid not in ((1, rows), data.valid):
        yield f"by rows, idx must have the valid shape 1x{rows}"


_RULES: dict[str, Callable[[TypedOp], Iterator[str]]] = {
    "tload": _load,
    "tstore": _store,
    "tmov": _move,
    "textract": _extract,
    "tinsert": _insert,
    "mgather": _indexed,
    "mscatter": _indexed,
}
