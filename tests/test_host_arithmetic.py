"""The interpreter of host programs against g++: one program, and the same bytes from both."""

import random
import re
import subprocess

import pytest

from harness.catalog.suites import host

INTEGERS = [
    *("bool", "char", "int8_t", "uint8_t", "short", "uint16_t", "int", "unsigned", "uint32_t"),
    *("long", "int64_t", "size_t"),
    *("signed char", "unsigned short int", "long unsigned", "unsigned long long", "long long int"),
]
FLOATS = ["float", "double"]
EDGES = [0, 1, 2, 7, 127, 128, 255, 65535, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1]
# In a form, i is any integer and f any float. No form overflows or shifts too far for any of them.
INTEGER_FORMS = [
    *("i & i", "i | i", "i ^ i", "~i", "+i", "!i", "!f", "-(i >> 1)", "i & i | i ^ i"),
    *("(i >> 1) + (i >> 1)", "(i >> 1) - (i >> 1)", "(short)i * (short)i", "(int8_t)i-1"),
    *("(unsigned)i * (int)i", "(size_t)i * i - i", "(unsigned)i + (int)i", "-(uint32_t)i"),
    *("i >> (i & 31)", "i << (i & 31)", "(long)i << (i & 63)", "(uint8_t)i << 4 >> 2"),
    *("i / ((i & 63) + 1)", "i % ((i & 63) + 1)", "i / -((i & 63) + 2)", "i % -((i & 63) + 2)"),
    *("i < i", "i >= i", "i == i", "f < i", "f != f", "i && f", "i || i", "i ? i : i", "(f, i)"),
    *("(I)i", "static_cast<I>(i)", "(I)small(f)", "uint16_t(i)", "as_byte(i)", "as_int(i)"),
    *("sizeof(i)", "sizeof(f)", "sizeof(I) * i", "sizeof(i / 0)", "true ? i : i / 0"),
    *("std::min((long)i, (long)i)", "std::max((unsigned)i, 9u)", "false ? as_byte(i) : i"),
]
FLOAT_FORMS = [
    *("f + f", "f - i", "i * f", "f / 3", "i / 0.7f", "f / 1e3", "-f", "f + f * i", "as_float(i)"),
    *("(F)i", "(F)f", "i ? f : i", "i ? i : f", "std::max((float)f, 1.5f)", "small(f)"),
]
UPDATES = ["v ^= i", "v >>= i & 7", "v /= (i & 7) + 1", "v = i", "v = small(f)", "v %= 10"]
# The size, value and bits of v, and whether its promoted type can be negative.
SHOW = """long bits = 0; memcpy(&bits, &v, sizeof(v));
printf("%zu %.17g %lx %d\\n", sizeof(v), (double)v, bits, (true ? -1 : v) < 0);"""
HELPERS = """
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
double small(double x) { return x > -1 && x < 100 ? x : 2.75; }
uint8_t as_byte(long x) { return x; }
int as_int(unsigned long x) { return x; }
float as_float(long x) { return x; }
struct Mixed { char tag; double scale; short counts[3]; };
"""
# What the forms above do not reach.
WRITTEN = [
    *(
        "~0u >> 28",
        "-1 < 1u",
        "-1L < 1u",
        "-2147483648",
        "-0x80000000",
        "-1u",
        "017 + 0b11",
        "1'000",
    ),
    *("'a'", "'\\xff' + 0", "0x1.8p3f", "1.00000005960464477539062500000001f", "16777217 + 0.f"),
    *("(float)0x20000020000001", "0.1f + 0.2f == 0.3f", "1 / 0.0f", "-0.0", "sizeof(Mixed)"),
    *("sizeof(mixed.counts)", "(char *)&mixed.counts[1] - (char *)&mixed", "sizeof(*nothing)"),
    *("sizeof(int) - 5", "sizeof mixed + 1", "(0 ? counter++ : 1u) + counter", "byte++", "++byte"),
    *("byte += 300", "byte *= 0.5", "byte -= 99", "nothing == nullptr", "1 + &byte > &byte"),
    'snprintf(name, 99, "%u %d %x %hhd %zu%% %.2f", -1, ~0u, -2, 200, sizeof(int), 0.5f)',
    *(f"name[{index}]" for index in range(0, 34, 3)),
]
LOCALS = "Mixed mixed; long *nothing = nullptr; int counter = 0; uint8_t byte = 255; char name[99];"


def expression(rng, kind, depth):
    if depth == 0 and kind == "f":
        return rng.choice([f"{rng.uniform(0, 99):.9g}", f"{rng.random():.8e}"]) + rng.choice(
            ["", "f"]
        )
    if depth == 0 and rng.random() < 0.4:
        return f"x{rng.randrange(len(INTEGERS))}"
    if depth == 0:
        value = rng.choice([*EDGES, rng.getrandbits(rng.randrange(1, 63))])
        return rng.choice([str, hex])(value) + rng.choice(["", "", "u", "L", "ull", "LU"])
    return filled(rng, rng.choice(FLOAT_FORMS if kind == "f" else INTEGER_FORMS), depth)


def filled(rng, form, depth):
    def fill(found):
        if found[0] in "IF":
            return rng.choice(INTEGERS if found[0] == "I" else FLOATS)
        inner = expression(rng, found[0], rng.randrange(depth))
        return inner if inner.isalnum() else f"({inner})"

    return re.sub(r"(?<![\w.])[ifIF](?!\w)", fill, form)


def statements(seed, count):
    """Each leaves a number in `v`."""
    rng = random.Random(seed)
    for text in WRITTEN:
        yield f"auto v = {text};"
    for _ in range(count):
        yield f"auto v = ({expression(rng, rng.choice('iif'), 3)});"
    for _ in range(count // 8):
        held = rng.choice(INTEGERS)
        yield filled(rng, f"{held} v = i; {rng.choice(UPDATES)};", 2)


def interpret(folder, text):
    (folder / "launch.cpp").write_text("")
    (folder / "main.cpp").write_text(text)
    return host.run(folder, {}, [])


def program(lines):
    rng = random.Random(0)
    variables = [f"{held} x{n} = {rng.getrandbits(64)}u;" for n, held in enumerate(INTEGERS)]
    body = [f"{{ {line} {SHOW} }}" for line in lines]
    return "\n".join([HELPERS, "int main() {", LOCALS, *variables, *body, "}"])


def test_seeded_expressions_have_the_values_and_types_that_gxx_gives(tmp_path):
    lines = list(statements(seed=1, count=800))
    ending = interpret(tmp_path, program(lines))
    # The program traps if it does anything undefined.
    checked = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
    command = ["g++", "-std=c++20", "-w", "-ffp-contract=off", *checked, "main.cpp", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    wanted = subprocess.run(tmp_path / "main", capture_output=True, text=True, check=True).stdout
    results = zip(lines, ending.output.splitlines(), wanted.splitlines(), strict=True)
    assert [result for result in results if result[1] != result[2]] == []


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("int v = 2147483647; v++;", "an overflow of int"),
        ("int v = (-2147483647 - 1) % -1;", "an overflow of int"),
        ("auto v = 1 << 32;", "a shift of int by 32"),
        ("auto v = 1u >> -1;", "a shift of unsigned by -1"),
        ("auto v = 1 / 0;", "a division by zero"),
        ("unsigned v = -1.5;", "-1.5 as unsigned"),
        ("int v = 1e10f;", "as int"),
        ("auto v = 1.0L;", "the literal 1.0L"),
        ("auto v = (long double)1 / 3;", "type long double"),
        ("auto v = (__int128)1 << 70;", "type __int128"),
        ("half a = 1, v = a / 3;", "arithmetic in half"),
        ("auto v = 1.5 % 2;", "1.5 % 2"),
        ("auto v = std::min(1, 2u);", "min or max of int and unsigned"),
        ("static int calls = 0;", "a static variable"),
        ("struct Bits { unsigned low : 4; };", "low : 4"),
        ("struct Tight { char a; int b; } __attribute__((packed));", "char a"),
        ("\n#pragma pack(1)\n", "#pragma pack"),
        ("twice();", "leaves out an argument"),
    ],
)
def test_what_cannot_be_computed_exactly_is_refused(tmp_path, code, reason):
    before = "int n = 1; int twice(int n = 2) { return 2 * n; }"
    with pytest.raises(host.UnreadableError, match=reason):
        interpret(tmp_path, f"{before}\nint main() {{ {code} }}")
