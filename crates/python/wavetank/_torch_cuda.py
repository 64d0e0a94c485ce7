"""The part of `torch.cuda` that tests of kernels use, answered for an emulated GPU."""

from collections.abc import Callable
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from . import _streams, _torch_tensors
from ._gpu import Gpu

# Programs tell ROCm's torch from CUDA's by whether this is set.
_HIP_VERSION = "7.2.0"


def _properties(gpu: Gpu) -> SimpleNamespace:
    return SimpleNamespace(
        name=gpu.product,
        gcnArchName=gpu.target,
        major=int(gpu.target[3:-2]),
        minor=int(gpu.target[-2], 16),
        warp_size=gpu.wave_size,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        shared_memory_per_block=gpu.lds_kib << 10,
        total_memory=gpu.memory_mib << 20,
        L2_cache_size=gpu.l2_kib << 10,
    )


class _AnyGenerator(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator("cpu" if _torch_tensors.is_gpu(device) else device)


class _OnDevice(nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()


def install(gpu: Callable[[], Gpu]) -> ModuleType:
    def properties(device: Any = None) -> SimpleNamespace:
        return _properties(gpu())

    stream, random = _streams.Stream(), torch.default_generator
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "device": _OnDevice,
        "get_device_properties": properties,
        "get_device_name": lambda device=None: properties().name,
        "get_device_capability": lambda device=None: (properties().major, properties().minor),
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: False,
        "empty_cache": lambda: None,
        "manual_seed": random.manual_seed,
        "manual_seed_all": random.manual_seed,
        "get_rng_state": lambda device=None: random.get_state(),
        "set_rng_state": lambda new_state, device=None: random.set_state(new_state),
        "current_stream": lambda device=None: stream,
        "default_stream": lambda device=None: stream,
        **{name: getattr(_streams, name) for name in ("Event", "Stream", "stream", "synchronize")},
    }
    vars(torch.cuda).update(stand_ins)
    torch.version.hip, torch.version.cuda, torch.Generator = _HIP_VERSION, None, _Generator
    _torch_tensors.install()
    cuda: ModuleType = torch.cuda
    return cuda
