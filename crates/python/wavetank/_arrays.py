"""Where a numpy array or a torch tensor lies in memory. Neither library is imported here."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Memory:
    """An array's bytes. Its first element is at `pointer`, which is above `start` if a stride is negative."""

    pointer: int
    start: int
    size: int
    is_writable: bool
    is_dense: bool
    dtype: str

    def passed(self) -> tuple[bytes, tuple[int, int, bool]]:
        """The form that `Loaded.launch` takes."""
        return self.pointer.to_bytes(8, "little"), (self.start, self.size, self.is_writable)


def memory_of(value: Any) -> Memory | None:
    """None for anything that is no array."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray):
        if value.dtype.hasobject:
            raise TypeError("the array holds Python objects; give it a numeric dtype")
        if not value.dtype.isnative:
            raise TypeError("the array is big-endian; pass a.astype(a.dtype.newbyteorder('<'))")
        return _spanned(value.ctypes.data, value.shape, value.strides, value.itemsize, value.flags.writeable, value)
    if torch and isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise TypeError(f"the tensor is on {value.device}; pass tensor.cpu()")
        if value.layout != torch.strided or value.is_conj() or value.is_neg():
            raise TypeError("the tensor is sparse or lazily negated; pass t.to_dense().resolve_conj().resolve_neg()")
        strides = [stride * value.element_size() for stride in value.stride()]
        return _spanned(value.data_ptr(), value.shape, strides, value.element_size(), True, value)
    return None


def _spanned(
    pointer: int, shape: Sequence[int], strides: Sequence[int], item_size: int, is_writable: bool, array: Any
) -> Memory:
    dtype = str(array.dtype).removeprefix("torch.")
    if 0 in shape:
        return Memory(pointer, pointer, 0, is_writable, True, dtype)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    start, size = pointer + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + item_size
    is_dense, expected = True, item_size
    for stride, length in sorted(pair for pair in zip(strides, shape, strict=True) if pair[1] > 1):
        is_dense, expected = is_dense and stride == expected, expected * length
    return Memory(pointer, start, size, is_writable, is_dense, dtype)
