"""Inputs, and numpy's answers in f64 with the error that a correct kernel may have."""

from typing import Any

import numpy as np

from case import Answer, Array


def noise(seed: int, dtype: Any, *shape: int) -> Array:
    """Normally distributed numbers, rounded to `dtype`; integers take their whole range."""
    random = np.random.default_rng(seed)
    if dtype is np.int8:
        return random.integers(-128, 128, shape, np.int8)
    return random.standard_normal(shape, np.float32).astype(dtype)


def matmul(a: Array, b: Array) -> Answer:
    """The bound allows for f32 sums in any order, and for nothing coarser."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return Answer(a @ b, 2.0**-20 * (np.abs(a) @ np.abs(b)))


def softmax(x: Array) -> Answer:
    """Along the last axis. The bound allows for an f32 `exp` by way of `exp2`."""
    x = x.astype(np.float64)
    powers = np.exp(x - x.max(-1, keepdims=True))
    values = powers / powers.sum(-1, keepdims=True)
    return Answer(values, 2.0**-18 * values)


def attention(q: Array, k: Array, v: Array, scale: float, *, causal: bool) -> Answer:
    """The bound allows for weights that are rounded to f16 before the second product."""
    q, k, v = q.astype(np.float64), k.astype(np.float64), v.astype(np.float64)
    scores = q @ k.swapaxes(-1, -2) * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    weights = softmax(scores).values
    return Answer(weights @ v, 2.0**-10 * (weights @ np.abs(v)))
