"""The device "npu" of torch, by the mechanism that torch-npu uses: the backend PrivateUse1.

Its tensors are plain torch tensors, whose storage has an address in `GlobalMemory`. torch itself
makes their views. Any other op runs on the CPU, on tensors over the same bytes.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from harness.catalog.arrays import Array, element_type
from harness.check.scripts import definedness
from harness.check.scripts.capture import Capture, NPUGraph
from harness.check.scripts.findings import ScriptFindings
from harness.check.scripts.memory import GlobalMemory
from harness.check.scripts.op_call import OpCall, is_on_device
from harness.devices.allocations import DEFINED, Allocation

aten = torch.ops.aten
_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
# These change only sizes, strides and storages, so the CPU's code for them touches no byte.
_METADATA_OPS = ("set_", "is_set_to")
# torch's own versions of these need more of a backend than the CPU's ops.
_REPLACED_OPS = (aten.copy_, aten._to_copy, aten.convolution, aten.convolution_backward)


class _DeviceHolder(torch.Tensor):  # type: ignore[misc]
    """Python can choose the index of a new tensor's device only for such a subclass."""

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


class Backend:
    def __init__(
        self,
        memory: GlobalMemory,
        findings: ScriptFindings,
        capture: Capture,
        index_of: Callable[[Any], int],
    ) -> None:
        self._memory, self._findings, self._index_of = memory, findings, index_of
        self._capture = capture
        # The registrations last as long as these do.
        self._ops = torch.library.Library("aten", "IMPL")
        self._all_ops = torch.library.Library("_", "IMPL")

    def register(self, module: ModuleType) -> None:
        """`module` becomes `torch.npu`. This cannot be undone."""
        _setup_privateuseone_for_python_backend("npu", module)
        torch.autograd.set_multithreading_enabled(False)  # findings name the script's line
        self._all_ops.fallback(self._run, "PrivateUse1")
        own = {
            aten.empty.memory_format: self._empty,
            aten.empty_strided.default: self._empty_strided,
            aten.resize_.default: self._resize,
            aten.record_stream.default: lambda tensor, stream: None,
            **{op.default: partial(self._run, op.default) for op in _REPLACED_OPS},
        }
        for op, function in own.items():
            self._ops.impl(op, function, "PrivateUse1")
        self._all_ops.fallback(self._refuse_autocast, "AutocastPrivateUse1")
        self._ops.impl(aten._pin_memory.default, lambda tensor, *_: tensor.clone(), "CPU")
        torch.UntypedStorage.__new__ = staticmethod(_new_storage)

    def _refuse_autocast(self, *args: Any, **kwargs: Any) -> None:
        self._findings.unsupported("torch.autocast", "convert the tensors with .to(dtype)")

    def _empty(self, size: Sequence[int], *, device: Any, dtype: Any = None, **options: Any) -> Any:
        layout = torch.empty(size, device="meta", memory_format=options.get("memory_format"))
        return self._empty_strided(size, layout.stride(), device=device, dtype=dtype)

    def _empty_strided(
        self,
        size: Sequence[int],
        stride: Sequence[int],
        *,
        device: Any,
        dtype: Any = None,
        **_: Any,
    ) -> Any:
        layout = torch.empty_strided(size, stride, dtype=dtype, device="meta")
        nbytes, element = layout.untyped_storage().nbytes(), element_type(layout.dtype)
        shape = tuple(size) if layout.is_contiguous() else (nbytes // element.itemsize,)
        allocation = self._memory.allocate(shape, element)
        device = torch.device("npu", self._index_of(device))
        storage = torch._C._construct_storage_from_data_pointer(allocation.address, device, nbytes)
        # torch keeps this object for as long as any tensor uses the storage.
        weakref.finalize(storage, self._memory.free, allocation.address).atexit = False
        tensor = _without_storage(layout.dtype, device)
        set_storage = aten.set_.source_Storage_storage_offset
        return set_storage.redispatch(_CPU_KERNEL, tensor, storage, 0, size, stride)

    def _resize(self, tensor: Any, size: Sequence[int], *, memory_format: Any = None) -> Any:
        if tuple(size) == tensor.shape and memory_format is None:
            return tensor
        layout = torch.empty(size, device="meta", memory_format=memory_format)
        storage, offset = tensor.untyped_storage(), tensor.storage_offset()
        held = storage.nbytes() // tensor.element_size()
        if offset + math.prod(size) > held:
            larger = tensor.new_empty(offset + math.prod(size) if offset else size)
            larger.view(-1)[:held] = tensor.as_strided((held,), (1,), 0)
            storage = larger.untyped_storage()
        return tensor.set_(storage, offset, size, layout.stride())

    def _run(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        name = op.overloadpacket.__name__
        if op.is_view or name in _METADATA_OPS:
            return op.redispatch(_CPU_KERNEL, *args, **kwargs)
        if op.namespace != "aten" and not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU):
            self._findings.unsupported(f"the torch op {op}")
        call = OpCall(op, args, kwargs)
        if self._capture.graph:
            return self._record(call, self._capture.graph)
        return self._compute(call)

    def _record(self, call: OpCall, graph: NPUGraph) -> Any:
        """Gives tensors of the right shapes, which each replay fills."""
        inputs = [_without_data(leaf) for leaf in call.leaves]
        results, shape = pytree.tree_flatten(call.run(inputs))
        targets: dict[int, Any] = {}
        for written, result in call.results(inputs, results):
            if written is None:
                targets[id(result)] = torch.empty_like(result, device=call.device)
            else:
                targets[id(result)] = call.leaves[written]
        if not all(map(is_on_device, targets.values())):
            raise RuntimeError("a tensor cannot be read back while a graph is being captured")
        returned: list[Any] = [targets.get(id(each)) for each in results]

        def replay() -> None:
            computed = pytree.tree_leaves(self._compute(call))
            for target, result in zip(returned, computed, strict=True):
                if target is not result:
                    target.copy_(result)

        graph.work.append(replay)
        return pytree.tree_unflatten(returned, shape)

    def _compute(self, call: OpCall) -> Any:
        op = call.op
        inputs = [self._on_host(leaf) for leaf in call.leaves]
        for position in call.outs:
            if not inputs[position].numel():  # the op may resize it
                inputs[position] = inputs[position].clone()
        origins = {
            position: found
            for position in call.read
            if (found := self._origins(call.leaves[position])) is not None
        }
        origins_of = None
        if origins:
            origins_of = definedness.of_results(op, inputs, origins, partial(call.trial, inputs))
        try:
            returned = call.run(inputs)
        except NotImplementedError as error:
            self._findings.unsupported(f"{op} as it is called here: on the CPU, {error}")
        results, shape = pytree.tree_flatten(returned)
        delivered = {}  # by the id of what the CPU gave
        for number, (written, result) in enumerate(call.results(inputs, results)):
            found = origins_of(number, np.shape(result)) if origins_of else None
            target = None if written is None else call.leaves[written]
            delivered[id(result)] = self._deliver(result, found, target, call.device)
        return pytree.tree_unflatten([delivered.get(id(each)) for each in results], shape)

    def _deliver(self, result: Any, origins: Array | None, target: Any, device: Any) -> Any:
        """`target` is the tensor that the op was to write, if it was given one."""
        if target is None and isinstance(result, torch.Tensor):
            target = torch.empty_like(result, device=device)
            self._on_host(target).copy_(result)
        elif is_on_device(target) and target.shape != result.shape:
            self._on_host(target.resize_(result.shape)).copy_(result)
        if is_on_device(target):
            self._set_origins(target, origins)
            return target
        self._findings.read_back(origins)
        return result if target is None else target

    def _allocation(self, tensor: Any) -> Allocation:
        found = self._memory.find(tensor.untyped_storage().data_ptr())
        assert isinstance(found, Allocation)
        return found

    def _on_host(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not is_on_device(value):
            return value
        if not value.numel():
            return torch.empty(value.shape, dtype=value.dtype, device="cpu")
        storage = torch.from_numpy(self._allocation(value).raw).untyped_storage()
        tensor = torch.empty(0, dtype=value.dtype, device="cpu")
        tensor.set_(storage, value.storage_offset(), value.shape, value.stride())
        return tensor.conj() if value.is_conj() else tensor

    def _origins(self, value: Any) -> Array | None:
        """Of each element, if any is undefined."""
        if not is_on_device(value) or not value.numel():
            return None
        allocation = self._allocation(value)
        if allocation.defined:
            return None
        origins: Array = np.asarray(_byte_origins(allocation, value).max(axis=-1))
        return origins if origins.any() else None

    def _set_origins(self, tensor: Any, origins: Array | None) -> None:
        if not tensor.numel():
            return
        allocation = self._allocation(tensor)
        if origins is not None:
            _byte_origins(allocation, tensor)[...] = origins[..., np.newaxis]
        elif tensor.is_contiguous() and tensor.nbytes == allocation.data.nbytes:
            allocation.origins = DEFINED
        elif not allocation.defined:
            _byte_origins(allocation, tensor)[...] = DEFINED


def _without_storage(dtype: Any, device: Any) -> Any:
    holder = _DeviceHolder._make_wrapper_subclass(_DeviceHolder, (0,), dtype=dtype, device=device)
    tensor = torch._C._acc.create_empty_tensor((0,), dtype)  # always on npu:0
    tensor.data = aten.view.default.redispatch(_CPU_KERNEL, holder, (0,))
    return tensor


def _new_storage(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """For torch.load and copy.deepcopy. torch would ask the backend's C++ allocator, and crash."""
    device = kwargs.get("device")
    if device is None or torch.device(device).type != "npu":
        return torch._C.StorageBase.__new__(cls, *args, **kwargs)
    return torch.empty(args or 0, dtype=torch.uint8, device=device).untyped_storage()


def _without_data(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("meta")
    if isinstance(value, torch.Tensor):
        return torch.empty_like(value, device="meta")
    return value


def _byte_origins(allocation: Allocation, tensor: Any) -> Array:
    """A view in the tensor's shape, with one more axis for the bytes of an element."""
    origins, size = allocation.origin_of_each_byte(), tensor.element_size()
    steps = [stride * size for stride in tensor.stride()] + [1]
    return np.lib.stride_tricks.as_strided(
        origins[tensor.storage_offset() * size :],
        (*tensor.shape, size),
        [step * origins.itemsize for step in steps],
    )
