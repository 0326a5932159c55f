"""The parts of a compile's output folder that a run needs, as one text."""

from pathlib import Path

import msgspec
from msgspec import Struct


class GraphOp(Struct, omit_defaults=True):
    opcode: str
    ioperands: list[int]
    ooperands: list[int]
    file: str = ""
    line: int = 0


class Function(Struct):
    hash: str
    operations: list[GraphOp]


class _Graph(Struct):
    functions: list[Function]


class Output(Struct, frozen=True, kw_only=True):
    device_program: str  # slots, roots and their tasks
    control_flow: str  # C++, with the tables of expressions and the names of the arguments
    leaves: dict[str, str]  # C++, by file name
    functions: list[Function]  # only they have source lines


def collect(folder: Path) -> str:
    """`folder` is PyPTO's `LogTopFolder()` after one compile.

    That compile needs the pass option `print_program`, and ASCEND_HOME_PATH set to any folder
    that holds `include/pto`. Without them, PyPTO writes neither its device program nor its C++.
    """

    def joined(*patterns: str) -> str:
        paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        return "\n".join(path.read_text("utf-8") for path in paths)

    graph = joined("program.json") or '{"functions": []}'
    output = Output(
        device_program=joined("program.tifwkbintxt"),
        control_flow=joined(
            "kernel_aicpu/controlFlow_host_*.cpp",
            "kernel_aicpu/control_flow_expr_table_*.cpp",
            "kernel_aicpu/expression_*.h",
        ),
        leaves={path.name: path.read_text("utf-8") for path in folder.glob("kernel_aicore/*.cpp")},
        functions=msgspec.json.decode(graph, type=_Graph).functions,
    )
    return msgspec.json.encode(output).decode()
