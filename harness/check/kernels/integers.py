"""The integer ops of a source file, computed by the simulator's definitions of `arith`."""

from dataclasses import replace

from harness.sim.definitions import OpTable, Run
from harness.sim.ir import Op
from harness.sim.ops import common
from harness.sim.unsupported import UnsupportedError

# What ptoas lowers each op to. "{}" is "si" or "ui".
_AS_ARITH = {
    **{f"pto.{name}": name for name in ("constant", "addi", "subi", "muli", "trunci", "cmpi")},
    **{f"pto.{name}": f"{name}i" for name in ("and", "or", "xor", "shl")},
    **{f"pto.{name}i": name + "{}" for name in ("min", "max", "div", "rem", "ext")},
    **{f"pto.{name}": name + "{}" for name in ("floordiv", "ceildiv", "shr")},
    "pto.index_cast": "index_cast{}",
    "builtin.unrealized_conversion_cast": "trunci",
}
_SPELT_OTHERWISE = {"index_castsi": "index_cast", "floordivui": "divui"}
_PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge")
_DEFINITIONS = OpTable(common)


def integer_function(op: Op) -> Run | None:
    """`(None, *operands)` gives the op's one result. None for any other op."""
    types = (*op.operands, *op.results)
    if len(op.results) != 1 or any(each.kind != "int" for each in types):
        return None
    if op.name in _AS_ARITH:
        op = _as_arith(op)
    definition = _DEFINITIONS.find(op.name, op) if op.name.startswith("arith.") else None
    if definition is None:
        return None
    try:
        run: Run = definition.build(op)
    except UnsupportedError:
        return None
    return run


def _as_arith(op: Op) -> Op:
    is_unsigned = op.attributes.get("signedness") == "unsigned"
    name = _AS_ARITH[op.name].format("ui" if is_unsigned else "si")
    attributes = dict(op.attributes)
    if name == "cmpi":
        number = _PREDICATES.index(attributes["predicate"])
        attributes["predicate"] = number + 4 if is_unsigned and number > 1 else number
    return replace(op, name=f"arith.{_SPELT_OTHERWISE.get(name, name)}", attributes=attributes)
