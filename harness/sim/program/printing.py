"""Takes printing out of a program: it changes no result, and the simulator shows none of it."""

from harness.sim.ir import Op, Value


def remove(module: Op) -> None:
    if not any(map(_prints, module.walk())):
        return
    _prune(module, set())
    for op in module.walk():
        # ptoas adds a parameter for the printer's buffer, which the runtime fills in.
        index = op.attributes.get("pto.print_dtdata_index")
        if index is not None:
            del op.regions[0][0].arguments[index]


def _prints(op: Op) -> bool:
    bridged = op.name == "pto.bridge.call" and op.attributes["entry"].startswith("print_")
    return bridged or op.name == "pto.print"


def _prune(parent: Op, used: set[Value]) -> None:
    """Last op first, so that the LLVM ops which only feed a print go with it."""
    for block in reversed([block for region in parent.regions for block in region]):
        kept = []
        for op in reversed(block.ops):
            spare = op.name.startswith("llvm.") and op.outputs and used.isdisjoint(op.outputs)
            if not (spare or _prints(op)):
                _prune(op, used)
                used.update(op.inputs)
                kept.append(op)
        block.ops = kept[::-1]
