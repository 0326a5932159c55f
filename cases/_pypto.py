"""The kernels of the PyPTO cases, by name, so that goldens can be made without PyPTO."""

from harness import PyptoKernel, skip


def kernel(arch, module, name):
    if arch != "a3":
        skip("PyPTO kernels are simulated only for a3")
    return PyptoKernel(f"kernels.{module}", name)
