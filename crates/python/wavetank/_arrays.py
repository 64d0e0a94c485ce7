"""Where a numpy array or a torch tensor lies in memory. Neither library is imported here."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

Lent = tuple[int, int, bool, bool]


class LayoutError(TypeError, ValueError):
    """The order of an array's elements in memory isn't the one that a kernel would assume."""


@dataclass(frozen=True)
class Memory:
    """An array's bytes. Its first element is at `pointer`, which is above `start` if a stride is negative."""

    pointer: int
    start: int
    size: int
    is_writable: bool
    is_in_row_order: bool
    dtype: str
    owner: Any = field(compare=False, repr=False)
    """What keeps the bytes alive."""
    is_padded: bool = False
    """Whether it is a whole block from an allocator, so that the rest of its last word is unused."""

    @property
    def element(self) -> str:
        """The command's name for its numbers, such as `f32`. A complex number counts as two reals."""
        if self.dtype.startswith("complex"):
            return f"f{int(self.dtype.removeprefix('complex')) // 2}"
        return self.dtype.replace("uint", "u").replace("int", "i").replace("float", "f")

    def at(self, pointer: int) -> Self:
        return replace(self, pointer=pointer)

    def passed(self) -> tuple[bytes, Lent]:
        """The form that `Loaded.launch` takes."""
        return self.pointer.to_bytes(8, "little"), (self.start, self.size, self.is_writable, self.is_padded)


def memory_of(value: Any) -> Memory | None:
    """None for anything that is no array."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if isinstance(value, Memory):
        return value
    if numpy and isinstance(value, numpy.ndarray):
        if value.dtype.hasobject:
            raise TypeError("the array holds Python objects; give it a numeric dtype")
        if not value.dtype.isnative:
            raise TypeError("the array is big-endian; pass a.astype(a.dtype.newbyteorder('<'))")
        return _spanned(value.ctypes.data, value.shape, value.strides, value.itemsize, value.flags.writeable, value)
    if torch and isinstance(value, torch.Tensor):
        # Past the mode that has a CPU tensor say that it is on the GPU.
        with torch._C.DisableTorchFunction():
            return _tensor_memory(value, torch.strided)
    return None


def _tensor_memory(tensor: Any, strided: Any) -> Memory:
    if tensor.device.type != "cpu":
        raise TypeError(f"the tensor is on {tensor.device}; pass tensor.cpu()")
    if tensor.layout != strided or tensor.is_conj() or tensor.is_neg():
        raise TypeError("the tensor is sparse or lazily negated; pass t.to_dense().resolve_conj().resolve_neg()")
    strides = [stride * tensor.element_size() for stride in tensor.stride()]
    return _spanned(tensor.data_ptr(), tensor.shape, strides, tensor.element_size(), True, tensor)


def storage_memory(storage: Any) -> Memory:
    """The bytes of a torch storage."""
    start = storage.data_ptr()
    return Memory(start, start, storage.nbytes(), True, True, "uint8", storage, is_padded=storage.resizable())


def allocation_of(value: Any) -> Memory | None:
    """As `memory_of`, but a view brings all of the tensor's storage or of the array that it was cut from."""
    memory, base = memory_of(value), value
    while memory and base is not None:
        if hasattr(base, "untyped_storage"):
            whole, base = storage_memory(base.untyped_storage()), None
        else:
            owns_data = getattr(getattr(base, "flags", None), "owndata", False)
            whole, base = replace(memory_of(base) or memory, is_padded=owns_data), getattr(base, "base", None)
        # The outer bounds hold even for a view that claims more than there is.
        if whole.start <= memory.pointer <= whole.start + whole.size:
            memory = replace(memory, start=whole.start, size=whole.size, is_padded=whole.is_padded)
    return memory


def _spanned(
    pointer: int, shape: Sequence[int], strides: Sequence[int], item_size: int, is_writable: bool, array: Any
) -> Memory:
    dtype = str(array.dtype).removeprefix("torch.")
    if 0 in shape:
        return Memory(pointer, pointer, 0, is_writable, True, dtype, array)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    start, size = pointer + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + item_size
    is_in_row_order, expected = True, item_size
    for stride, length in zip(reversed(strides), reversed(shape), strict=True):
        is_in_row_order, expected = is_in_row_order and (stride == expected or length == 1), expected * length
    return Memory(pointer, start, size, is_writable, is_in_row_order, dtype, array)


@contextmanager
def in_native_order(arguments: Sequence[Any]) -> Iterator[list[Any]]:
    """Puts copies in place of contiguous big-endian arrays, and writes them back afterwards."""
    numpy = sys.modules.get("numpy")
    arrays = {id(it): it for it in arguments if numpy and isinstance(it, numpy.ndarray)}
    foreign = {key: it for key, it in arrays.items() if not it.dtype.isnative and it.flags.c_contiguous}
    copies = {key: it.astype(it.dtype.newbyteorder("=")) for key, it in foreign.items()}
    for key, copy in copies.items():
        copy.flags.writeable = foreign[key].flags.writeable
    try:
        yield [copies.get(id(it), it) for it in arguments]
    finally:
        for key, copy in copies.items():
            if copy.flags.writeable:
                foreign[key][...] = copy
