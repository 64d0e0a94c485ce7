"""Compiles the Triton kernels ahead of time, with no GPU or PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import answers
import triton_kernels as kernels
from answers import noise
from case import Answer, Array, Case

TYPES = {
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "u8": np.uint8,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}
SCALED_TYPES = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "bf16": ml_dtypes.bfloat16,
}
# Not whole tiles, so that masks and the bounds of descriptors matter.
RAGGED = (112, 176, 432)


def build(
    target: str,
    kernel: Any,
    grid: tuple[int, int],
    arguments: list[Array | Answer | int],
    constants: dict[str, object],
    **options: int,
) -> Case:
    """Specialises on alignment and buffer size as Triton's own launcher does."""
    signature, attributes = {}, {}
    for index, (name, argument) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        if isinstance(argument, int):
            signature[name] = "i32"
            attributes[index,] = [] if argument % 16 else [["tt.divisibility", 16]]
        else:
            dtype = np.float32 if isinstance(argument, Answer) else argument.dtype
            signature[name] = next(f"*{spelling}" for spelling, known in TYPES.items() if dtype == known)
            attributes[index,] = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, attributes)
    lanes = 64 if target.startswith("gfx9") else 32
    compiled = triton.compile(source, GPUTarget("hip", target, lanes), options)
    facts = compiled.metadata
    passed = [f"i32:{argument}" if isinstance(argument, int) else argument for argument in arguments]
    # Triton appends pointers to global and profiling scratch, which these kernels don't use.
    passed += ["u64:0", "u64:0"]
    groups = (grid[0] * facts.num_ctas, grid[1])
    block = (facts.num_warps * lanes,)
    return Case(compiled.asm["hsaco"], groups, block, facts.shared, passed, facts.num_ctas, compiled.asm["amdgcn"])


def matmul(
    target: str,
    element: str,
    layout: str = "nn",
    size: tuple[int, int, int] = RAGGED,
    tile: int = 64,
    step: int = 64,
    precision: str = "ieee",
    **options: int,
) -> Case:
    """`layout` says, as in BLAS, which of the row-major operands are stored transposed."""
    m, n, k = size
    a, b = noise(1, TYPES[element], m, k), noise(2, TYPES[element], k, n)
    if precision == "tf32":
        a, b = (operand.astype(np.float16).astype(np.float32) for operand in (a, b))
    a_transposed, b_transposed = (letter == "t" for letter in layout)
    stored = [a.T if a_transposed else a, b.T if b_transposed else b]
    constants: dict[str, object] = {"TILE": tile, "STEP": step}
    constants |= {"A_TRANSPOSED": a_transposed, "B_TRANSPOSED": b_transposed}
    constants |= {"SUM": tl.int32 if element == "i8" else tl.float32, "PRECISION": precision}
    grid = (triton.cdiv(m, tile), triton.cdiv(n, tile))
    return build(target, kernels.matmul, grid, [*stored, answers.matmul(a, b), m, n, k], constants, **options)


def descriptor_matmul(target: str, element: str, **options: int) -> Case:
    m, n, k = RAGGED
    a, b = noise(1, TYPES[element], m, k), noise(2, TYPES[element], k, n)
    grid = (triton.cdiv(m, 64), triton.cdiv(n, 64))
    constants: dict[str, object] = {"TILE": 64, "STEP": 64}
    return build(target, kernels.descriptor_matmul, grid, [a, b, answers.matmul(a, b), m, n, k], constants, **options)


def scaled_operand(seed: int, element: str, rows: int, k: int, axis: int = 1) -> tuple[Array, Array, Array]:
    """The elements as stored, their E8M0 scales, and the values that they stand for. fp4 is packed along `axis`."""
    elements = noise(seed, SCALED_TYPES[element], rows, k)
    scales = np.random.default_rng(seed).integers(124, 131, (rows, k // 32), np.uint8)
    if element == "bf16":
        return elements, scales, elements
    stored: Array = elements.view(np.uint8)
    if element == "e2m1":
        stored = stored[:, ::2] | stored[:, 1::2] << 4 if axis else stored[::2] | stored[1::2] << 4
    return stored, scales, elements.astype(np.float64) * np.repeat(2.0 ** (scales - 127.0), 32, 1)


def scaled_matmul(target: str, a_format: str, b_format: str, b_axis: int = 1, **options: int) -> Case:
    m, n, k = 128, 192, 512
    a, a_scales, a_values = scaled_operand(1, a_format, m, k)
    b, b_scales, b_values = scaled_operand(2, b_format, n, k, b_axis)
    arguments: list[Array | Answer | int] = [a, a_scales, b.T, b_scales, answers.matmul(a_values, b_values.T), n, k]
    constants = {"TILE": 64, "STEP": 128, "A_FORMAT": a_format, "B_FORMAT": b_format, "B_PACKED_ALONG_K": b_axis == 1}
    return build(target, kernels.scaled_matmul, (m // 64, n // 64), arguments, constants, **options)


def outer_product(target: str, **options: int) -> Case:
    x, y = noise(1, np.float32, 192, 1), noise(2, np.float32, 1, 128)
    return build(target, kernels.outer_product, (3, 2), [x, y, answers.matmul(x, y), 128], {"TILE": 64}, **options)


def softmax(target: str) -> Case:
    x = noise(1, np.float32, 37, 781)
    return build(target, kernels.softmax, (37, 1), [x, answers.softmax(x), 781], {"WIDTH": 1024})


def attention(target: str) -> Case:
    heads, length, depth, scale = 2, 256, 64, 0.125
    q, k, v = (noise(seed, np.float16, heads, length, depth) for seed in range(3))
    answer = answers.attention(q, k, v, scale, causal=True)
    constants: dict[str, object] = {"SCALE": scale, "TILE": 64, "DEPTH": depth}
    return build(target, kernels.causal_attention, (length // 64, heads), [q, k, v, answer, length], constants)


def cases(target: str) -> dict[str, Callable[[], Case]]:
    """The cases for one target, by name."""
    e4m3, e5m2 = ("fp8e4b8", "fp8e5b16") if target == "gfx942" else ("fp8e4nv", "fp8e5")
    found: dict[str, Callable[[], Case]] = {
        "softmax": partial(softmax, target),
        "attention": partial(attention, target),
        "matmul-f32": partial(matmul, target, "fp32", step=16),
        "matmul-f16": partial(matmul, target, "fp16", num_stages=3),
        "matmul-bf16": partial(matmul, target, "bf16", "tt", matrix_instr_nonkdim=16),
        "matmul-i8": partial(matmul, target, "i8"),
        "matmul-fp8": partial(matmul, target, e4m3, step=128),
        "matmul-bf8": partial(matmul, target, e5m2, "tt", matrix_instr_nonkdim=16),
        "descriptors-f16": partial(descriptor_matmul, target, "fp16"),
    }
    if target == "gfx942":
        found["matmul-tf32"] = partial(matmul, target, "fp32", step=16, precision="tf32")
    if target in ("gfx950", "gfx1250"):
        found["scaled-fp8-fp4"] = partial(scaled_matmul, target, "e4m3", "e2m1")
        found["scaled-fp4-bf8"] = partial(scaled_matmul, target, "e2m1", "e5m2", matrix_instr_nonkdim=16)
        found["scaled-fp4-fp4"] = partial(scaled_matmul, target, "e2m1", "e2m1")
        found["scaled-fp4-transposed"] = partial(scaled_matmul, target, "e4m3", "e2m1", b_axis=0)
        found["scaled-bf16-fp4"] = partial(scaled_matmul, target, "bf16", "e2m1")
        found["scaled-bf16-fp8"] = partial(scaled_matmul, target, "bf16", "e4m3")
    if target == "gfx1250":
        found["descriptors-fp8"] = partial(descriptor_matmul, target, e4m3, num_stages=3)
        found["clusters"] = partial(outer_product, target, num_ctas=4)
    for name, element, step in ("f16", "fp16", 64), ("fp8", e4m3, 128):
        found[f"large-{name}"] = partial(matmul, target, element, "nt", (2048, 2048, 2048), 128, step)
    return found
