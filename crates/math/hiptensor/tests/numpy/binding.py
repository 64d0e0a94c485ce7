"""hipTensor's C interface through ctypes, and tensors with any strides on both sides."""

import ctypes as c
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TO_DEVICE, TO_HOST = 1, 2


@dataclass(frozen=True)
class Type:
    name: str
    data_code: int
    compute_code: int
    stored: type
    epsilon: float

    def encode(self, values: Array) -> Array:
        if self.name != "bf16":
            return values.astype(self.stored)
        bits = values.astype(np.float32).view(np.uint32)
        return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)

    def decode(self, stored: Array) -> Array:
        if self.name == "bf16":
            stored = np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return stored.astype(np.complex128 if self.is_complex else np.float64)

    @property
    def is_complex(self) -> bool:
        return self.name.startswith("c")


F16 = Type("f16", 2, 1, np.float16, 2**-10)
BF16 = Type("bf16", 14, 1024, np.uint16, 2**-7)
F32 = Type("f32", 0, 4, np.float32, 2**-23)
F64 = Type("f64", 1, 16, np.float64, 2**-52)
C32 = Type("c32", 4, 2048, np.complex64, 2**-23)
C64 = Type("c64", 5, 4096, np.complex128, 2**-52)


class Library:
    def __init__(self, path: str) -> None:
        self.hip, self.tensor = c.CDLL("libamdhip64.so"), c.CDLL(path)
        self.handle = c.c_void_p()
        self.call("hiptensorLoggerSetMask", 1)
        self.call("hiptensorCreate", c.byref(self.handle))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.tensor if name.startswith("hiptensor") else self.hip, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def create(self, name: str, *arguments: object) -> c.c_void_p:
        made = c.c_void_p()
        self.call("hiptensorCreate" + name, self.handle, c.byref(made), *arguments)
        return made

    def allocate(self, size: int) -> c.c_void_p:
        address = c.c_void_p()
        self.call("hipMalloc", c.byref(address), c.c_size_t(size))
        return address


class Tensor:
    """`values` in an allocation that has no byte to spare at either end, and NaN in its gaps.

    If `span` isn't 0, the slowest mode is stretched over that many bytes. Only the slabs that it joins are ever copied.
    """

    def __init__(self, library: Library, rng: np.random.Generator, kind: Type, values: Array, span: int = 0) -> None:
        self.library, self.kind, self.shape = library, kind, values.shape
        item = np.dtype(kind.stored).itemsize
        order = [int(mode) for mode in rng.permutation(values.ndim)]
        is_packed = rng.random() < 0.5
        self.strides, stride = [0] * values.ndim, 1 if is_packed or rng.random() < 0.8 else 2
        for mode in order:
            self.strides[mode] = -stride if not is_packed and rng.random() < 0.15 else stride
            stride = stride * values.shape[mode] + (0 if is_packed else int(rng.integers(0, 3)))
        reaches = [(extent - 1) * stride for extent, stride in zip(values.shape, self.strides, strict=True)]
        count = 1 + sum(map(abs, reaches)) if values.size else 0
        self.start = -sum(reach for reach in reaches if reach < 0) if values.size else 0
        self.host = kind.encode(np.full(count, np.nan))
        self.elements(self.host)[...] = kind.encode(values)

        self.slab, self.gap, strides = max(count, 1), 0, list(self.strides)
        if span and values.size and (long := [mode for mode in order if values.shape[mode] > 1]):
            self.slab = abs(strides[long[-1]])
            self.gap = span // item // (values.shape[long[-1]] - 1)
            strides[long[-1]] += self.gap if strides[long[-1]] > 0 else -self.gap
        self.size = (self.spread(count - 1) + 1) * item if count else 0
        self.base = library.allocate(self.size)
        self.pointer = c.c_void_p((self.base.value or 0) + self.spread(self.start) * item)
        self.copy(self.host, TO_DEVICE)
        numbers = c.c_int64 * values.ndim
        self.descriptor = library.create(
            "TensorDescriptor", values.ndim, numbers(*values.shape), numbers(*strides), kind.data_code, 0
        )
        self.text = f"{list(values.shape)}:{strides}"

    def spread(self, index: int) -> int:
        return index + index // self.slab * self.gap

    def elements(self, memory: Array) -> Array:
        strides = [stride * memory.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(memory[self.start :], self.shape, strides)

    def copy(self, memory: Array, direction: int) -> None:
        for first in range(0, len(memory), self.slab):
            part = memory[first : first + self.slab]
            device = c.c_void_p((self.base.value or 0) + self.spread(first) * memory.itemsize)
            ends = (device, part.ctypes) if direction == TO_DEVICE else (part.ctypes, device)
            self.library.call("hipMemcpy", *ends, c.c_size_t(part.nbytes), direction)

    def read(self) -> Array:
        """The values on the device. Nothing may have been written to the gaps."""
        memory = np.empty_like(self.host)
        self.copy(memory, TO_HOST)
        values = self.kind.decode(self.elements(memory).copy())
        self.elements(memory)[...] = self.elements(self.host)
        if memory.tobytes() != self.host.tobytes():
            raise RuntimeError("a gap of the output was written")
        return values

    def free(self) -> None:
        self.library.call("hipFree", self.base)
        self.library.call("hiptensorDestroyTensorDescriptor", self.descriptor)
