"""Tests a Triton kernel for MI300X with no GPU: `pip install . triton numpy pytest && pytest examples`."""

import numpy as np
import pytest
import triton
import triton.language as tl

import wavetank


@triton.jit
def softmax(y, x, columns, BLOCK: tl.constexpr, MASK_STORE: tl.constexpr = True):  # type: ignore[no-untyped-def]
    column = tl.arange(0, BLOCK)
    start = tl.program_id(0) * columns
    row = tl.load(x + start + column, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(y + start + column, powers / tl.sum(powers, axis=0), mask=(column < columns) | (not MASK_STORE))


on_mi300x = wavetank.TritonFunction(softmax, gpu="mi300x")


@pytest.mark.parametrize("columns", [781, 1024])
def test_softmax(columns: int) -> None:
    x = np.random.default_rng(0).standard_normal((37, columns), np.float32)
    y = np.empty_like(x)

    run = on_mi300x[(len(x),)](y, x, columns, BLOCK=triton.next_power_of_2(columns))

    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
    assert run.findings == []
    # It is fused: each element is read once and written once.
    assert run.counters.global_ == wavetank.Traffic(bytes_read=x.nbytes, bytes_written=y.nbytes)


def test_a_missing_mask_is_caught() -> None:
    x = np.zeros((1, 781), np.float32)
    with pytest.raises(wavetank.Fault, match=r"test_triton\.py:17"):
        on_mi300x[(1,)](np.empty_like(x), x, 781, BLOCK=1024, MASK_STORE=False)
