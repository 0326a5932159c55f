"""ptoas can end without an error, and yet leave a tile op among the micro-ops."""

from ptoas.mlir.dialects import pto

from harness.compiler.lowering import LLVM_IR, Lowered, lower
from harness.compiler.rejections import OpPlace, RefusedOpError
from harness.compiler.source import Source, parse, symbol, walk
from harness.compiler.tile_extents import function_of
from harness.errors import CaseError
from harness.results import Finding, Kind


def refuse_unlowered(source: Source, lowered: Lowered) -> None:
    """Raises `CaseError` if ptoas has left a tile op, and so cannot build the kernel for a card."""
    if "tile_buf" not in lowered.text:
        return
    module = parse(lowered.text, source.arch)
    ops = walk(module.operation)
    users = [op for op in ops if any(pto.TileBufType.isinstance(v.type) for v in op.operands)]
    if not users:
        return
    try:
        lower(source, LLVM_IR)
    except CaseError as error:
        # An op that only reads a tile's address or shape stays because of one that does more.
        op = next((each for each in users if not len(each.results)), users[0])
        finding = Finding(
            kind=Kind.COMPILE_ERROR,
            message=f"ptoas leaves {op.name} in {symbol(function_of(op))} unlowered, "
            "and then cannot build the kernel for a card",
            hint='use other ops in its place, or pass backend="emitc" to @pto.jit',
            detail=error.finding.detail,
            op=op.name,
            source=source.place,
        )
        place = OpPlace(source, ops.index(op), lowered.text, lowered.form)
        raise RefusedOpError(error.status, finding, place) from None
