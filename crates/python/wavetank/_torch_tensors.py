"""Tensors on `device="cuda"`, as CPU tensors whose storage bears a mark.

The mark decides what `device` says and when `to`, `cuda` and `cpu` copy. Operations run on the CPU and pass it on.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device as defaults
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from . import _addresses

_MARK = "_is_on_wavetank"
_ANSWERS = {
    Tensor.device.__get__: torch.device("cuda", 0),
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
    Tensor.record_stream: None,
}
_ONLY_NAME_DEVICES = {torch.device, torch._C._nn._parse_to}
_SHARE_WITH_ARRAYS = {torch.as_tensor, torch.asarray}


def is_gpu(device: Any) -> bool:
    return type(device) is int or torch.device(device).type == "cuda"


def _storages(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor):
        if torch._C._has_storage(value):
            yield value.untyped_storage()
    elif isinstance(value, tuple | list):
        for item in value:
            if isinstance(item, Tensor | tuple | list):
                yield from _storages(item)


def _is_marked(value: Any) -> bool:
    return any(hasattr(storage, _MARK) for storage in _storages(value))


def _mark(value: Any, but: list[Any]) -> None:
    for storage in _storages(value):
        if not any(storage is other for other in but):
            setattr(storage, _MARK, True)


def _on_cpu(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> tuple[Any, bool | None]:
    """Keeps a call on the CPU. Gives its function and, if it names a device, whether that is the GPU."""
    if keywords.get("pin_memory"):
        keywords["pin_memory"] = False
    if function is Tensor.pin_memory:
        del arguments[1:]
        return Tensor.clone, None
    if function is Tensor.cuda:
        del arguments[1:]
        keywords["device"], function = "cuda", Tensor.to
    elif function is Tensor.cpu:
        return function, False
    elif function in (Tensor.to, Tensor.type_as) and len(arguments) > 1:
        if isinstance(other := arguments[1], Tensor):
            return function, _is_marked(other)
        if isinstance(other, str | torch.device | int):
            arguments[1] = "cpu" if is_gpu(other) else other
            return function, is_gpu(other)
    device = keywords.get("device")
    if device is None and defaults.CURRENT_DEVICE and function in defaults._device_constructors():
        device = defaults.CURRENT_DEVICE
    if device is None:
        return function, None
    keywords["device"] = "cpu" if is_gpu(device) else device
    return function, is_gpu(device)


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    is_in_gpu_call = False

    def __torch_function__(self, function: Any, _types: Any, given: Any = (), named: Any = None) -> Any:
        __tracebackhide__ = True
        arguments, keywords = list(given), dict(named or {})
        if function in _ONLY_NAME_DEVICES:
            return function(*arguments, **keywords)
        if function in _ANSWERS and _is_marked(arguments[0]):
            return _ANSWERS[function]
        inputs = list(_storages([*arguments, *keywords.values()]))
        if function is Tensor.data_ptr and inputs:
            _addresses.note(inputs[0])

        function, wants_gpu = _on_cpu(function, arguments, keywords)
        is_for_gpu = any(hasattr(storage, _MARK) for storage in inputs) if wants_gpu is None else wants_gpu
        outer, self.is_in_gpu_call = self.is_in_gpu_call, is_for_gpu
        try:
            result = function(*arguments, **keywords)
        finally:
            self.is_in_gpu_call = outer

        if wants_gpu is not None and isinstance(result, Tensor) and _is_marked(result) != wants_gpu:
            is_shared = any(storage is other for storage in _storages(result) for other in inputs)
            if is_shared and "out" not in keywords or function in _SHARE_WITH_ARRAYS:
                result = result.clone()
        if is_for_gpu:
            _mark(result, but=inputs)
        return result


def _in_mode(mode: _Mode, backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch sets a mode aside while that handles a call, and so for the whole of `backward`."""

    def apply(context: Any, *gradients: Any) -> Any:
        if not mode.is_in_gpu_call:
            return backward(context, *gradients)
        _mark(gradients, but=[])
        with mode:
            return backward(context, *gradients)

    return apply


def install() -> None:
    """It lasts as long as the calling thread, and no other has it."""
    mode = _Mode()
    BackwardCFunction.apply = _in_mode(mode, BackwardCFunction.apply)
    mode.__enter__()
