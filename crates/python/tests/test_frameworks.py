"""The package with torch and Triton. They are large, so these run only on demand; see docs/contributing/testing.md."""

from typing import Any

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import wavetank


@triton.jit
def scale(y, x, factor, stride, size, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + index, tl.load(x + index * stride, mask=index < size) * factor, mask=index < size)


def test_tensors_are_used_in_place(assembly: str) -> None:
    axpy = wavetank.Module.from_assembly(assembly)["axpy"]
    x, whole = torch.arange(64.0, requires_grad=True), torch.zeros(2, 64)
    assert axpy(whole[1], x, 2.0, 64, grid=1, block=64).findings == []
    assert torch.equal(whole, torch.stack([0 * x, 2 * x]))
    with pytest.raises(TypeError, match="is on meta"):
        axpy(torch.zeros(64, device="meta"), x, 2.0, 64, grid=1, block=64)


@pytest.mark.parametrize("gpu", ["mi300x", "gfx1201"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_function_runs_on_a_strided_tensor(gpu: str, dtype: Any) -> None:
    x, y = torch.arange(200, dtype=dtype)[::2], torch.zeros(100, dtype=dtype)
    run = wavetank.TritonFunction(scale, gpu=gpu)[(1,)](y, x, 0.5, x.stride(0), 100, BLOCK=128, num_warps=2)
    assert (run.findings, run.waves, run.counters.global_.bytes_read) == ([], 2, y.nbytes)
    assert torch.equal(y, x / 2)


def test_a_kernel_that_was_compiled_ahead() -> None:
    signature = {"y": "*fp32", "x": "*fp32", "factor": "fp32", "stride": "i32", "size": "i32", "BLOCK": "constexpr"}
    compiled = triton.compile(ASTSource(scale, signature, {"BLOCK": 256}), GPUTarget("hip", "gfx942", 64))
    kernel = wavetank.TritonKernel(compiled)
    x, y = np.arange(300, dtype=np.float32), np.zeros(300, np.float32)
    assert kernel[2](y, x, 3, 1, 300).findings == []
    np.testing.assert_array_equal(y, 3 * x)
    with pytest.raises(TypeError, match=r"argument 1 .* compiled for \*fp32, but the array holds float64"):
        kernel[2](y, np.zeros(300), 3, 1, 300)
