"""With the backend vpto, ptoas makes prints into LLVM ops and calls of C++. This makes them ops."""

from harness.sim.ir import Block, Op, Value

_CASTS = ("llvm.sext", "llvm.zext", "llvm.fpext", "llvm.fptrunc")
_INDEX_OPS = {
    "llvm.add": "arith.addi",
    "llvm.mul": "arith.muli",
    "llvm.mlir.constant": "arith.constant",
}


def restore(module: Op) -> None:
    ops = list(module.walk())
    calls = [op for op in ops if _calls_printer(op)]
    if not calls:
        return
    strings = {op.attributes["sym_name"]: op for op in ops if op.name == "llvm.mlir.global"}
    for call in calls:
        if call.attributes["entry"] in ("print_init", "print_finish"):
            _block_of(call).ops.remove(call)
        else:
            _make_print(call, strings)
    _prune(module, set())
    for op in ops:
        if "pto.print_dtdata_index" in op.attributes:
            _remove_set_up(op)


def _remove_set_up(function: Op) -> None:
    """ptoas adds a parameter for the printer's buffer, and a block that gives it to the printer."""
    first, *others = function.regions[0]
    del first.arguments[function.attributes["pto.print_dtdata_index"]]
    if len(others) == 1 and first.ops[-1].name == "cf.br":
        first.ops[-1:] = function.regions[0].pop().ops


def _calls_printer(op: Op) -> bool:
    return op.name == "pto.bridge.call" and op.attributes["entry"].startswith("print_")


def _make_print(call: Op, strings: dict[str, Op]) -> None:
    string = strings[_maker(call.inputs[0]).attributes["global_name"]]
    pattern = bytes(byte % 256 for byte in string.attributes["value"][:-1])
    call.name, call.inputs = "pto.print", call.inputs[1:]
    call.attributes = {"format": pattern.decode(errors="replace")}
    maker = call.inputs[0].source if call.inputs else None
    if maker and maker.name in _CASTS:
        call.attributes["unsigned"] = maker.name == "llvm.zext"
        call.inputs, maker = list(maker.inputs), maker.inputs[0].source
    if maker and maker.name == "llvm.load" and _maker(maker.inputs[0]).name == "llvm.getelementptr":
        base, index = _maker(maker.inputs[0]).inputs
        if base.source and base.source.name == "llvm.inttoptr":
            _make_element_print(call, base.source.inputs[0], index)


def _make_element_print(call: Op, address: Value, index: Value) -> None:
    """Of a `tprint`. ptoas puts nothing between elements or rows, which would be hard to read."""
    call.attributes["format"] += " "
    call.attributes["type"] = call.inputs[0].type
    call.name, call.inputs = "harness.print_element", [address, index]
    _use_arith(index)
    row = call.parent
    if row is not None and row.name == "scf.for":
        ops = _block_of(row).ops
        ops.insert(ops.index(row) + 1, Op("harness.print_line_end", call.line, {}, row.parent))


def _use_arith(value: Value) -> None:
    if value.source and value.source.name in _INDEX_OPS:
        value.source.name = _INDEX_OPS[value.source.name]
        for operand in value.source.inputs:
            _use_arith(operand)


def _maker(value: Value) -> Op:
    assert value.source is not None
    return value.source


def _block_of(op: Op) -> Block:
    assert op.parent is not None
    return next(block for region in op.parent.regions for block in region if op in block.ops)


def _prune(parent: Op, used: set[Value]) -> None:
    """Last op first, so that the LLVM ops which only fed a print all go."""
    for block in reversed([block for region in parent.regions for block in region]):
        kept = []
        for op in reversed(block.ops):
            if not (op.name.startswith("llvm.") and op.outputs and used.isdisjoint(op.outputs)):
                _prune(op, used)
                used.update(op.inputs)
                kept.append(op)
        block.ops = kept[::-1]
