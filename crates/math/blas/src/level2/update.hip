// Rank-1 and rank-2 updates. A workgroup takes a tile at a time, and neighbouring threads take neighbouring rows.

constexpr int threads = 256, groups = threads / TILE_ROWS;

// A += alpha x y', where y' is the transpose of y, conjugated or not. `rank_two` adds that term's own transpose.
KERNEL(threads) blas_update(
    Storage storage, Range diagonals, long m, long n, long batches, Scalar alpha_given, long alpha_is_real,
    Array x, Array y, long conjugated, long rank_two, long hermitian) {
    long stride = (long)gridDim.y * TILE_COLUMNS;
    EACH_PROBLEM(batch, batches) {
        T alpha = alpha_is_real ? T(alpha_given.get<decltype(real_part(T()))>(batch)) : alpha_given.get<T>(batch);
        // With an alpha of 0, all operands may be null.
        if (is_zero(alpha)) continue;
        T* a = storage.array.of<T>(batch);
        const T *xs = x.of<T>(batch), *ys = y.of<T>(batch);
        for (long i = (long)blockIdx.x * TILE_ROWS + threadIdx.x % TILE_ROWS; i < m; i += (long)gridDim.x * TILE_ROWS) {
            T left = alpha * xs[i * x.step];
            T mirrored = rank_two ? conjugate_if(conjugated, alpha) * ys[i * y.step] : T(0);
            Range stored = Range{0, n}.within({i - diagonals.end + 1, i - diagonals.begin + 1});
            for (long first = (long)blockIdx.y * TILE_COLUMNS; first < stored.end; first += stride) {
                if (first + TILE_COLUMNS <= stored.begin) continue;
                for (long j = first + threadIdx.x / TILE_ROWS; j < first + TILE_COLUMNS; j += groups) {
                    if (!stored.holds(j)) continue;
                    T& element = a[storage.column(j) + i];
                    T sum = element + left * conjugate_if(conjugated, ys[j * y.step]);
                    if (rank_two) sum += mirrored * conjugate_if(conjugated, xs[j * x.step]);
                    element = hermitian && i == j ? T(real_part(sum)) : sum;
                }
            }
        }
    }
}
