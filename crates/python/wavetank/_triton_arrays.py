"""numpy arrays, with what Triton asks of a tensor."""

from typing import Any, Self

import numpy as np

from ._arrays import memory_of


class Tensor(np.ndarray[Any, Any]):
    """A view of an array. Its methods are those of torch's that Triton, heuristics and tuning hooks call."""

    def data_ptr(self) -> int:
        return int(self.ctypes.data)

    def ptr_range(self) -> int:
        # Buffer instructions can't reach below the pointer.
        memory = memory_of(self)
        return memory.size if memory and memory.start == memory.pointer else 1 << 63

    def element_size(self) -> int:
        return self.itemsize

    def numel(self) -> int:
        return self.size

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if axis is None else strides[axis]

    def clone(self) -> Self:
        return self.copy()

    def copy_(self, source: Any) -> Self:
        self[...] = source
        return self

    def zero_(self) -> Self:
        return self.copy_(0)
