"""Turning the arguments of a compiled Triton kernel into a launch, as Triton's launcher for HIP does."""

import ctypes
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ._arrays import memory_of
from ._module import Kernel
from ._results import Run
from ._values import Parameter, encode

_FLOAT_TYPES = {"fp16": "half", "bf16": "float", "fp32": "float", "f32": "float", "fp64": "double"}


def as_tensors(value: Any) -> Any:
    """An argument, with each numpy array in it as something that Triton takes for a tensor."""
    if isinstance(value, tuple):
        items = [as_tensors(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray) and not hasattr(value, "data_ptr"):
        from ._triton_arrays import Tensor

        # It refuses the arrays that no kernel can take, before Triton stumbles over their types.
        memory_of(value)
        return value.view(Tensor)
    return value


def _zeros(size: int, _alignment: int) -> Any:
    import numpy

    return numpy.zeros(size, numpy.uint8)


class Signature:
    """What a compiled kernel takes. Types are in Triton's spelling."""

    def __init__(self, source: Any, metadata: Any) -> None:
        names = source.fn.arg_names if hasattr(source, "fn") else source.signature
        self._kinds = [source.signature.get(name, "constexpr") for name in names]
        self._metadata = metadata

    def launch(
        self,
        kernel: Kernel,
        grid: Sequence[int],
        arguments: Sequence[Any],
        pointer: Callable[[str, Any], Any],
        allocate: Callable[[int, int], Any] = _zeros,
        reachable: Callable[[], Sequence[Any]] = tuple,
    ) -> Run:
        """Takes the function's arguments in order, with all of the constant ones or with none.

        `pointer` gives what to pass for a pointer's type and value, and `allocate` the kernel's scratch memory.
        """
        kinds, facts, parameters = self._kinds, self._metadata, kernel.parameters or []
        if len(arguments) != len(kinds):
            kinds = [kind for kind in kinds if kind != "constexpr"]
        if len(arguments) != len(kinds):
            raise TypeError(f"`{facts.name}` takes {len(kinds)} arguments beside constants, but got {len(arguments)}")
        leaves = list(self._leaves(tuple(kinds), arguments))

        # Triton appends pointers to global and to profiling scratch.
        for name, source in [("global", allocate), ("profile", _zeros)][: len(parameters) - len(leaves)]:
            size = (getattr(facts, f"{name}_scratch_size", 0) or 0) * math.prod(grid) * facts.num_ctas
            leaves.append(("*", source(size, getattr(facts, f"{name}_scratch_align")) if size else None))

        values = []
        for index, ((kind, value), parameter) in enumerate(zip(leaves, parameters, strict=True)):
            try:
                values.append(pointer(kind, value) if kind.startswith("*") else _scalar(kind, value, parameter))
            except (TypeError, OverflowError) as error:
                raise type(error)(f"argument {index} of `{facts.name}`: {error}") from None
        return kernel(
            *values,
            grid=[grid[0] * facts.num_ctas, *grid[1:]],
            block=facts.num_warps * facts.target.warp_size,
            lds=facts.shared,
            cluster=facts.num_ctas if facts.num_ctas > 1 else None,
            strided=True,
            reachable=reachable(),
        )

    def _leaves(self, kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
        """The values that reach the kernel, each with its type."""
        if isinstance(kind, tuple):
            for part, item in zip(kind, value, strict=True):
                yield from self._leaves(part, item)
        elif kind.startswith("tensordesc"):
            from triton.backends.driver import decompose_descriptor, expand_signature

            if getattr(self._metadata, "tensordesc_meta", None):
                raise TypeError("this GPU's own tensor descriptors can't be passed; use tl.make_tensor_descriptor")
            yield from zip(expand_signature([kind], None, "tensordesc"), decompose_descriptor(value), strict=True)
        elif kind != "constexpr":
            yield kind, value


def _scalar(kind: str, value: Any, parameter: Parameter) -> bytes:
    if _FLOAT_TYPES.get(kind) == "float" and hasattr(value, "__float__"):
        # As a cast in C, which overflows to infinity. Triton cuts a bf16 off, without rounding.
        return bytes(ctypes.c_float(float(value)))[-parameter.size :]
    return encode(value, replace(parameter, type=_FLOAT_TYPES.get(kind, "long")))
