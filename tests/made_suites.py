"""Small suites in the formats of the compiler's repository."""

import textwrap

from projects import KERNELS

COMMON = '''
"""Helpers for the modules that list CASES."""
import numpy as np

STEP = {step}

def simple_case(name, kernel, rows=8, expect=STEP, look=slice(None), **changes):
    def make_case():
        x = np.random.uniform(1, 2, (rows, 64)).astype("float32")
        return [x, np.zeros_like(x)], x + np.float32(expect), [rows]

    def check(tensors, expected):
        np.testing.assert_array_equal(tensors[1].cpu().numpy()[look], expected[look])

    return dict(name=name, kernel=kernel, make_case=make_case, check=check) | changes
'''

# y = x + amount for 64 floats. It stores 128, of which the others are whatever UB held.
KERNEL = """
module attributes {pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<vector>} {
  func.func @shift(%y: !pto.ptr<f32, gm>, %amount: f32, %x: !pto.ptr<f32, gm>)
      attributes {pto.kernel} {
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %half = arith.constant 256 : i64
    %whole = arith.constant 512 : i64
    %first = arith.constant 0 : index
    %ub = pto.castptr %zero : i64 -> !pto.ptr<f32, ub>
    pto.mte_gm_ub %x, %ub, %zero, %half nburst(%one, %half, %half)
      : !pto.ptr<f32, gm>, !pto.ptr<f32, ub>, i64, i64, i64, i64, i64
    pto.set_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID0"]
    pto.wait_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID0"]
    pto.vecscope {
      %all = pto.pset_b32 "PAT_ALL" : !pto.mask<b32>
      %a = pto.vlds %ub[%first] : !pto.ptr<f32, ub>, index -> !pto.vreg<64xf32>
      %b = pto.vadds %a, %amount, %all : !pto.vreg<64xf32>, f32, !pto.mask<b32> -> !pto.vreg<64xf32>
      pto.vsts %b, %ub[%first], %all : !pto.vreg<64xf32>, !pto.ptr<f32, ub>, index, !pto.mask<b32>
    }
    pto.set_flag["PIPE_V", "PIPE_MTE3", "EVENT_ID0"]
    pto.wait_flag["PIPE_V", "PIPE_MTE3", "EVENT_ID0"]
    pto.mte_ub_gm %ub, %y, %whole nburst(%one, %whole, %whole)
      : !pto.ptr<f32, ub>, !pto.ptr<f32, gm>, i64, i64, i64, i64
    pto.barrier #pto.pipe<PIPE_ALL>
    return
  }
}
"""

LAUNCH = """
#ifndef __CPU_SIM
#include "acl/acl.h"
#endif
extern "C" __global__ [aicore] void shift(__gm__ float *y, float amount, __gm__ float *x);

void LaunchShift(float *x, float *y, float amount, void *stream) {
  shift<<<1, nullptr, stream>>>((__gm__ float *)y, amount, (__gm__ float *)x);
}
"""

MAIN = """
#include "test_common.h"
#define MUST(call) do { if ((call) != ACL_SUCCESS) { rc = 1; goto done; } } while (0)
void LaunchShift(float *, float *, float, void *);

int main() {
  int rc = 0;
  size_t bytes = 128 * sizeof(float), length = 0;
  float *host = nullptr, *x = nullptr, *y = nullptr;
  aclrtStream stream = nullptr;
  MUST(aclrtMallocHost((void **)&host, bytes));
  MUST(aclrtMalloc((void **)&x, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  MUST(aclrtMalloc((void **)&y, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  ReadFile("./x.bin", length, host, bytes);
  MUST(aclrtMemcpy(x, bytes, host, length, ACL_MEMCPY_HOST_TO_DEVICE));
  LaunchShift(x, y, 2.5f, stream);
  MUST(aclrtMemcpy(host, bytes, y, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  WriteFile("./y.bin", host, bytes);
done:
  aclrtFree(x);
  return rc;
}
"""

GOLDEN = """
import argparse
import numpy as np

if __name__ == "__main__":
    argparse.ArgumentParser().parse_args()
    x = np.arange(128, dtype="float32")
    x.tofile("x.bin")
    (x + 2.5).tofile("expected.bin")
"""

COMPARE = """
import os, sys
import numpy as np

got, expected = (np.fromfile(name, "float32", count=64) for name in ("y.bin", "expected.bin"))
if not np.array_equal(got, expected):
    print("y differs")
    if os.getenv("COMPARE_STRICT") == "1":
        sys.exit(2)
"""

FOLDER = {
    "kernel.pto": KERNEL,
    "launch.cpp": LAUNCH,
    "main.cpp": MAIN,
    "golden.py": GOLDEN,
    "compare.py": COMPARE,
}


def write_folder(folder, *replacements):
    """A sound case folder, but for the (old, new) `replacements` in its files."""
    folder.mkdir(parents=True)
    for old, _ in replacements:
        assert old in "".join(FOLDER.values())
    for name, text in FOLDER.items():
        for old, new in replacements:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return folder


def write_module(suite, name, text, step=1.0):
    """A case module, in a suite whose `common` expects every kernel to add `step`."""
    (suite / name).parent.mkdir(parents=True, exist_ok=True)
    (suite / "common.py").write_text(COMMON.format(step=step))
    (suite / "rows.py").write_text(KERNELS)
    head = "import numpy as np\nfrom common import simple_case\nfrom rows import add\n"
    (suite / name).write_text(head + textwrap.dedent(text))
