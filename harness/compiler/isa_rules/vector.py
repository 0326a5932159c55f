"""The rules of the ops that compute. Each function yields the rules that an op breaks."""

from collections.abc import Callable, Iterator

from harness.compiler.isa_rules.operands import TypedOp

_FLOATS = "f32 f16"
_SIGNED = f"{_FLOATS} i32 i16"
_WIDE = f"{_SIGNED} ui32 ui16"
_ANY = f"{_WIDE} bf16 i8 ui8"

# For each group of ops: the operand whose element type counts, and the types that it may have.
_TYPE_GROUPS = [
    ("tadd tsub tmul tmax tmin tadds tsubs tmuls tdivs tmaxs tmins tneg", "dst", _SIGNED),
    ("tpartadd tpartmul tpartmax tpartmin", "dst", _SIGNED),
    ("trowexpandadd trowexpandsub trowexpandmul trowexpandmax trowexpandmin", "dst", _SIGNED),
    ("tcolexpandadd tcolexpandsub tcolexpandmul tcolexpandmax tcolexpandmin", "dst", _SIGNED),
    ("trowsum trowprod trowmax trowmin trowargmax trowargmin", "src", _SIGNED),
    ("tcolsum tcolprod tcolmax tcolmin", "src", _SIGNED),
    ("tcolargmax tcolargmin", "src", f"{_FLOATS} ui32 ui16"),
    ("tdiv tabs texp tlog tsqrt trsqrt tlrelu tprelu taxpy tsort32", "dst", _FLOATS),
    ("trowexpanddiv tcolexpanddiv trowexpandexpdif tcolexpandexpdif", "dst", _FLOATS),
    ("trelu", "dst", f"{_FLOATS} i32"),
    ("tcmp", "src0", f"{_FLOATS} i32"),
    ("tcmps", "src", f"{_SIGNED} ui16"),
    ("tfmod tfmods", "dst", "f32"),
    ("trem trems", "dst", "f32 i32"),
    ("tpow tpows", "dst", "f32 i32 i16 i8 ui32 ui16 ui8"),
    ("tshls tshrs", "dst", "i32 i16 ui32 ui16"),
    ("ttri", "dst", _WIDE),
    ("tsel tsels tgather", "dst", f"{_WIDE} bf16"),
    ("texpands tconcat tconcatidx tscatter tfillpad ttrans trowexpand tcolexpand", "dst", _ANY),
]
_TYPES = {
    op: (operand, types.split()) for ops, operand, types in _TYPE_GROUPS for op in ops.split()
}

# One template parameter stands for all these operands.
_ONE_TILE_TYPE = {
    "tsel": ("src0", "src1", "dst"),
    "tdequant": ("scale", "offset"),
    "tmatmul.acc": ("acc_in", "dst"),
    "tgemv.acc": ("acc_in", "dst"),
}


def broken_rules(op: TypedOp) -> Iterator[str]:
    yield from _element_type(op)
    yield from _one_tile_type(op)
    if op.name in _OWN_RULES:
        yield from _OWN_RULES[op.name](op)


def _element_type(op: TypedOp) -> Iterator[str]:
    if op.name in _TYPES:
        operand, types = _TYPES[op.name]
        if op[operand].dtype not in types:
            yield f"{operand} must hold one of {', '.join(types)}, not {op[operand].dtype}"


def _one_tile_type(op: TypedOp) -> Iterator[str]:
    names = _ONE_TILE_TYPE.get(op.name, ())
    if len({op[name] for name in names}) > 1:
        yield f"{', '.join(names)} must have one tile type: the same shape, valid shape and pad"


def _count(op: TypedOp) -> Iterator[str]:
    if op["dst"].rows != 1:
        yield f"dst must have one row, not {op['dst'].rows}"
    if op.has("tmp") and op["dst"].dtype not in ("i32", "i16"):
        yield f"with a tmp tile, dst must hold i32 or i16, not {op['dst'].dtype}"


def _not_empty(op: TypedOp) -> Iterator[str]:
    if any(0 in tile.valid for tile in op.tiles):
        yield "a valid extent of 0 must be given at run time"


def _scatter(op: TypedOp) -> Iterator[str]:
    source, target = op["src"], op["dst"]
    if "P1111" in op.attribute("maskPattern") and source.shape != target.shape:
        yield f"with P1111 it is a move, so src ({source.shape}) must have the shape of dst"


def _column_position(op: TypedOp) -> Iterator[str]:
    if op.has("tmp") and op["tmp"].dtype != op["src"].dtype:
        yield "tmp must hold the element type of src"


def _relu_with_slopes(op: TypedOp) -> Iterator[str]:
    if op.has("tmp") and op["tmp"].dtype != "ui8":
        yield f"tmp must hold ui8, not {op['tmp'].dtype}"


def _quantise(op: TypedOp) -> Iterator[str]:
    wanted = "ui8" if "ASYM" in op.attribute("quant_type") else "i8"
    if op["dst"].dtype != wanted:
        yield f"this quant_type gives {wanted}, not {op['dst'].dtype}"


def _power(op: TypedOp) -> Iterator[str]:
    if not op.has("tmp"):
        yield "it needs a tmp tile, also for integers"


def _missing(op: TypedOp) -> Iterator[str]:
    yield "it has no such op"


_OWN_RULES: dict[str, Callable[[TypedOp], Iterator[str]]] = {
    "tci": _count,
    "tpow": _power,
    "tpows": _power,
    "tpartsel": _missing,
    "tconcat": _not_empty,
    **dict.fromkeys([name for name in _TYPES if name.startswith("trowexpand")], _not_empty),
    "tprelu": _relu_with_slopes,
    "tquant": _quantise,
    "tscatter": _scatter,
    "tcolargmax": _column_position,
    "tcolargmin": _column_position,
}
