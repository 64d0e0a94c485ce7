"""Turning Python values into the bytes of a kernel's parameters."""

import ctypes
import math
import re
import struct
import sys
from dataclasses import dataclass
from typing import Any

_FLOATS = {"half": "e", "_Float16": "e", "__half": "e", "float": "f", "double": "d"}
_BRAIN_FLOATS = {"__bf16", "std::bfloat16_t", "__hip_bfloat16", "hip_bfloat16"}
_INTEGER = re.compile(r"(bool|(unsigned |signed |u)?(char|short|int|long|long long))")


@dataclass(frozen=True)
class Parameter:
    """An explicit argument in a kernel's metadata. Compilers leave out names and types unless asked."""

    name: str | None
    type: str | None
    size: int
    kind: str

    @property
    def is_pointer(self) -> bool:
        return self.kind == "global_buffer"


def encode(value: Any, parameter: Parameter | None) -> bytes:
    """Python's own numbers take the parameter's type. All other values bring theirs."""
    numpy = sys.modules.get("numpy")
    is_numpy = bool(numpy and isinstance(value, numpy.generic))
    if isinstance(value, bytes | bytearray | ctypes.Structure | ctypes.Array | ctypes._SimpleCData):
        return bytes(value)
    if is_numpy and (parameter is None or not (_is_float(parameter) or _is_integer(parameter))):
        return bytes(value.tobytes())
    if parameter is None:
        raise TypeError("the kernel has no metadata, so give a value with a size, such as numpy.int32(7)")
    if value is None and parameter.is_pointer:
        return bytes(parameter.size)
    number = value.item() if is_numpy else value
    if not isinstance(number, int | float) or parameter.is_pointer:
        wanted = "a numpy array, a CPU torch tensor or None" if parameter.is_pointer else "a number or bytes"
        raise TypeError(f"it takes {wanted}, not {type(value).__name__}")
    if _is_float(parameter) or isinstance(number, float):
        return _encode_float(number, parameter)
    bits = 8 * parameter.size
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise OverflowError(f"{number} doesn't fit in {bits} bits")
    return number.to_bytes(parameter.size, "little", signed=number < 0)


def _is_float(parameter: Parameter) -> bool:
    return parameter.type in _FLOATS or parameter.type in _BRAIN_FLOATS


def _is_integer(parameter: Parameter) -> bool:
    return parameter.kind == "dynamic_shared_pointer" or bool(_INTEGER.fullmatch(parameter.type or ""))


def _encode_float(number: float, parameter: Parameter) -> bytes:
    if _is_integer(parameter):
        raise TypeError(f"it takes an integer, not the float {number}")
    if parameter.type in _BRAIN_FLOATS:
        # Eight significant bits, and no finer steps than the least denormal's.
        step = 2.0 ** max(math.frexp(number)[1] - 8, -133)
        rounded = math.copysign(round(number / step) * step, number) if math.isfinite(number) else number
        return struct.pack("<f", rounded)[2:]
    code = _FLOATS.get(parameter.type or "") or {4: "f", 8: "d"}.get(parameter.size)
    if code is None:
        raise TypeError(f"its type of {parameter.size} bytes is unknown, so give a value such as numpy.float16(1)")
    return struct.pack(f"<{code}", number)
