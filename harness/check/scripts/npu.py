"""`torch.npu` of the simulated NPUs. Each op and launch runs at once, so nothing ever waits."""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from harness.check.scripts.capture import Capture, NPUGraph, recording
from harness.check.scripts.memory import GlobalMemory

DEVICE_COUNT = 16  # as in the largest box, so that any index in a script is there
_VECTOR_CORES_PER_CUBE = 2
# These steer the vendor's own ops, its allocator or its scheduler. None changes a kernel's result.
_SETTINGS = (
    *("init", "_lazy_init", "empty_cache", "ipc_collect", "set_compile_mode", "set_option"),
    *("set_op_timeout_ms", "set_device_limit", "set_stream_limit", "reset_stream_limit"),
    *("set_mm_bmm_format_nd", "set_sync_debug_mode", "set_per_process_memory_fraction"),
    *("seed", "seed_all"),  # a run stays repeatable
)
_handles = count(0x1000, 0x10)


class _Chip(NamedTuple):
    soc_version: int
    name: str  # how the names of its models start
    cube_cores: int  # of one of its models


_CHIPS = {"a3": _Chip(250, "Ascend910_93", 24), "a5": _Chip(260, "Ascend950", 28)}


class Event:
    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self._recorded: float | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds of this machine, like a time that the script takes itself."""
        if self._recorded is None or end_event._recorded is None:
            raise RuntimeError("both events must be recorded before elapsed_time")
        return (end_event._recorded - self._recorded) * 1000

    def wait(self, stream: "Stream | None" = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True


class Stream:
    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device_index = torch.npu._get_device_index(device)
        self.device = torch.device("npu", self.device_index)
        self.priority = priority
        self.npu_stream = self.stream_id = next(_handles)
        self._as_parameter_ = ctypes.c_void_p(self.npu_stream)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<simulated torch_npu.npu.Stream device={self.device} id={self.stream_id}>"


class SimulatedNpu:
    """Its attributes are those of the module, under torch-npu's names."""

    def __init__(self, memory: GlobalMemory, capture: Capture, arch: Callable[[], str]) -> None:
        self._memory, self._capture, self._arch = memory, capture, arch
        self.Event, self.Stream = Event, Stream
        self.NPUGraph, self.graph = partial(NPUGraph, capture), recording
        self._current = 0
        self._default_streams: dict[int, Stream] = {}
        self._streams: dict[int, Stream] = {}
        self.config = SimpleNamespace(allow_internal_format=False)
        self.matmul = SimpleNamespace(allow_hf32=False)
        self.conv = SimpleNamespace(allow_hf32=False)
        self.manual_seed = self.manual_seed_all = torch.default_generator.manual_seed
        for name in _SETTINGS:
            setattr(self, name, lambda *args, **kwargs: None)

    def is_available(self) -> bool:
        return True

    is_initialized = is_bf16_supported = is_jit_compile_false = is_available

    def is_current_stream_capturing(self) -> bool:
        return self._capture.graph is not None

    def _is_in_bad_fork(self) -> bool:
        return False

    def get_amp_supported_dtype(self) -> list[Any]:
        return [torch.float16, torch.bfloat16]

    def device_count(self) -> int:
        return DEVICE_COUNT

    def current_device(self) -> int:
        return self._current

    def set_device(self, device: Any) -> None:
        self._current = self._get_device_index(device)

    @contextmanager
    def device(self, device: Any) -> Iterator[None]:
        earlier = self._current
        self.set_device(device)
        try:
            yield
        finally:
            self._current = earlier

    def synchronize(self, device: Any = None) -> None:
        self._get_device_index(device)

    def get_soc_version(self) -> int:
        return _CHIPS[self._arch()].soc_version

    def get_device_name(self, device_name: Any = None) -> str:
        self._get_device_index(device_name)
        return f"{_CHIPS[self._arch()].name} (simulated)"

    def get_device_limit(self, device: Any) -> dict[str, int]:
        cubes = _CHIPS[self._arch()].cube_cores
        return {"cube_core_num": cubes, "vector_core_num": cubes * _VECTOR_CORES_PER_CUBE}

    def get_device_properties(self, device_name: Any = None) -> SimpleNamespace:
        name = self.get_device_name(device_name)
        return SimpleNamespace(name=name, **self.get_device_limit(device_name))

    def default_stream(self, device: Any = None) -> "Stream":
        index = self._get_device_index(device)
        if index not in self._default_streams:
            self._default_streams[index] = Stream(index)
        return self._default_streams[index]

    def current_stream(self, device: Any = None) -> "Stream":
        return self._streams.get(self._get_device_index(device)) or self.default_stream(device)

    def set_stream(self, stream: "Stream | None") -> None:
        if stream is not None:
            self._current = stream.device_index
            self._streams[stream.device_index] = stream

    @contextmanager
    def stream(self, stream: "Stream | None") -> Iterator[None]:
        with self.device(stream and stream.device):
            earlier = self.current_stream()
            self.set_stream(stream)
            try:
                yield
            finally:
                self.set_stream(earlier)

    def memory_allocated(self, device: Any = None) -> int:
        return self._memory.allocated_bytes

    def max_memory_allocated(self, device: Any = None) -> int:
        return self._memory.most_allocated_bytes

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        self._memory.most_allocated_bytes = self._memory.allocated_bytes

    memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated

    def _get_device_index(self, device: Any = None) -> int:
        index = device
        if isinstance(device, str | torch.device):
            device = torch.device(device)
            if device.type != "npu":
                raise ValueError(f"Expected a npu device, but got: {device}")
            index = device.index
        if index is None or index < 0:
            return self._current
        if index >= DEVICE_COUNT:
            raise RuntimeError(f"there is no npu:{index}; {DEVICE_COUNT} NPUs are simulated")
        return int(index)
