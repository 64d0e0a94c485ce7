"""The Triton kernels. Sizes are arguments, so that the loops stay loops and the compiler pipelines them."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    A_TRANSPOSED: tl.constexpr,
    B_TRANSPOSED: tl.constexpr,
    SUM: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    across, down = tl.arange(0, STEP)[None, :], tl.arange(0, STEP)[:, None]
    a += across * m + rows if A_TRANSPOSED else rows * k + across
    b += columns * k + down if B_TRANSPOSED else down * n + columns
    total = tl.zeros((TILE, TILE), SUM)
    for start in range(0, k, STEP):
        left = tl.load(a, (rows < m) & (across < k - start), 0.0)
        right = tl.load(b, (columns < n) & (down < k - start), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=SUM)
        a += STEP * m if A_TRANSPOSED else STEP
        b += STEP if B_TRANSPOSED else STEP * n
    tl.store(c + rows * n + columns, total.to(tl.float32), (rows < m) & (columns < n))


@triton.jit
def descriptor_matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, STEP])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [STEP, TILE])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, STEP):
        total = tl.dot(left.load([row, start]), right.load([start, column]), total)
    out.store([row, column], total)


@triton.jit
def scaled_matmul(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    A_FORMAT: tl.constexpr,
    B_FORMAT: tl.constexpr,
    B_PACKED_ALONG_K: tl.constexpr,
) -> None:
    """Whole tiles only. Each 32 elements along k share a scale, and fp4 packs two in a byte."""
    A_PACK: tl.constexpr = 2 if A_FORMAT == "e2m1" else 1
    B_PACK: tl.constexpr = 2 if B_FORMAT == "e2m1" and B_PACKED_ALONG_K else 1
    N_PACK: tl.constexpr = 1 if B_PACKED_ALONG_K else 2
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    a += rows[:, None] * (k // A_PACK) + tl.arange(0, STEP // A_PACK)[None, :]
    b += tl.arange(0, STEP // B_PACK)[:, None] * (n // N_PACK)
    b += tl.program_id(1) * (TILE // N_PACK) + tl.arange(0, TILE // N_PACK)[None, :]
    a_scales += rows[:, None] * (k // 32) + tl.arange(0, STEP // 32)[None, :]
    b_scales += columns[:, None] * (k // 32) + tl.arange(0, STEP // 32)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, k, STEP):
        left, right = tl.load(a), tl.load(b)
        left_scales, right_scales = None if A_FORMAT == "bf16" else tl.load(a_scales), tl.load(b_scales)
        total = tl.dot_scaled(
            left, left_scales, A_FORMAT, right, right_scales, B_FORMAT, total, rhs_k_pack=B_PACKED_ALONG_K
        )
        a += STEP // A_PACK
        b += STEP // B_PACK * (n // N_PACK)
        a_scales += STEP // 32
        b_scales += STEP // 32
    tl.store(c + rows[:, None] * n + columns[None, :], total)


@triton.jit
def outer_product(x: tl.tensor, y: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    """For clusters, whose workgroups split a tile and share loads. Triton 3.9 can't compile `tl.dot` for them."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    tl.store(c + rows * n + columns, tl.load(x + rows) * tl.load(y + columns))


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, n: tl.tensor, WIDTH: tl.constexpr) -> None:
    columns = tl.arange(0, WIDTH)
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, columns < n, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + places, powers / tl.sum(powers), columns < n)


@triton.jit
def causal_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    SCALE: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A running softmax over tiles of keys; the second grid axis is the head."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    head = tl.program_id(1) * length * DEPTH + tl.arange(0, DEPTH)[None, :]
    queries = tl.load(q + head + rows[:, None] * DEPTH)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DEPTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        scores = tl.dot(queries, tl.trans(tl.load(k + head + keys[:, None] * DEPTH))) * SCALE
        scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + head + keys[:, None] * DEPTH), total * decay[:, None])
        peak = new_peak
    tl.store(out + head + rows[:, None] * DEPTH, total / mass[:, None])
