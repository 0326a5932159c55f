"""Writes .pto files as they come with bug reports: y = |x|, in tiles of 8 rows of 64."""

TILE = "!pto.tile_buf<vec, 8x64xf32>"
WHOLE, PART = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<8x64xf32>"
POINTERS = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>"
NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 8, 16, 24, 32, 64, 512))


def views(rows="%c16", x="%x", y="%y"):
    return "\n".join(
        f"%{name}_all = pto.make_tensor_view {pointer}, shape = [{rows}, %c64], "
        f"strides = [%c64, %c1] : {WHOLE}"
        for name, pointer in (("x", x), ("y", y))
    )


def part(name, at):
    return (
        f"pto.partition_view %{name}_all, offsets = [{at}], sizes = [%c8, %c64] : {WHOLE} -> {PART}"
    )


def compute(op="tabs", placed=False):
    first, second = ("addr = %low", "addr = %high") if placed else ("", "")
    return f"""%low = arith.constant 0 : i64
    %high = arith.constant 4096 : i64
    %a = pto.alloc_tile {first} : {TILE}
    %b = pto.alloc_tile {second} : {TILE}
    pto.tload ins(%from : {PART}) outs(%a : {TILE})
    pto.{op} ins(%a : {TILE}) outs(%b : {TILE})
    pto.tstore ins(%b : {TILE}) outs(%to : {PART})"""


def step(source="%c0, %c0", target=None, **options):
    return f"%from = {part('x', source)}\n%to = {part('y', target or source)}\n{compute(**options)}"


def loop(body, end="%c16", start="%c0"):
    return f"scf.for %row = {start} to {end} step %c8 {{\n{body}\n}}"


def function(*body, name="k", more="", parameters=POINTERS):
    lines = "\n".join(body)
    return f"func.func @{name}({parameters}{more}) attributes {{pto.entry}} {{\n{NUMBERS}\n{lines}\nreturn\n}}"  # noqa: E501


def module(*functions, arch="a3"):
    target = f'pto.target_arch = "{arch}", ' if arch else ""
    lines = "\n".join(functions)
    kind = "pto.kernel_kind = #pto.kernel_kind<vector>"
    return f"module attributes {{{target}{kind}}} {{\n{lines}\n}}\n"


def file(*body, arch="a3", **options):
    return module(function(*body, **options), arch=arch)


def line_of(text, words):
    return next(number for number, line in enumerate(text.split("\n"), 1) if words in line)
