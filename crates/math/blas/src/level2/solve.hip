// Substitution with a triangular operator, a tile at a time. This follows product.hip.

// The value that one of the wave's first 32 lanes has.
INLINE T of_lane(T value, int lane) {
    struct Words { int at[sizeof(T) / 4]; };
    Words words = __builtin_bit_cast(Words, value);
    for (int& word : words.at) word = __builtin_amdgcn_readlane(word, lane);
    return __builtin_bit_cast(T, words);
}

// Sets `square[k][i]` to the factor of the tile's input k in its output i.
INLINE void load_square(const Operator& op, const T* a, Range rows, Exchange& lds) {
    bool flipped = !op.transposed.is_empty();
    int i = threadIdx.x % tile;
    for (int j = threadIdx.x / tile; j < tile; j += groups) {
        bool is_stored = (flipped ? op.transposed : op.direct).holds(i - j);
        T element = T(i == j ? 1 : 0);
        if (is_stored && rows.holds(rows.begin + i) && rows.holds(rows.begin + j))
            element = conjugate_if(op.conjugated, a[op.storage.column(rows.begin + j) + rows.begin + i]);
        lds.square[flipped ? i : j][flipped ? j : i] = element;
    }
}

// Solves the square's system in one wave, where each lane holds one right-hand side and gets that unknown.
INLINE T substitute(const Operator& op, T value, int count, bool forward, int bandwidth, const Exchange& lds) {
    int lane = threadIdx.x;
    T pivot = lds.square[lane][lane];
    for (int step = 0; step < count; step++) {
        int k = forward ? step : count - 1 - step, distance = forward ? lane - k : k - lane;
        T unknown = of_lane(op.diagonal == unit_diagonal ? value : value / pivot, k);
        if (distance == 0) value = unknown;
        if (distance > 0 && distance < bandwidth) value -= lds.square[k][lane] * unknown;
    }
    return value;
}

// Solves for the unknowns of `panel`, with one workgroup for each problem. Those of earlier panels must have been
// taken off the right-hand sides.
KERNEL(threads) blas_solve(Operator op, Range panel, long forward, long bandwidth, long batches, Array x) {
    __shared__ Exchange lds;
    EACH_PROBLEM(batch, batches) {
        const T* a = op.storage.array.of<T>(batch);
        T* xs = x.of<T>(batch);
        for (long done = 0; done < panel.end - panel.begin; done += tile) {
            long first = forward ? panel.begin + done : panel.end - done - tile;
            Range rows = panel.within({first, first + tile});
            Range solved = forward ? Range{panel.begin, rows.begin} : Range{rows.end, panel.end};
            T known = tile_product(op, a, xs, x.step, rows, solved, {0, 1}, lds);
            load_square(op, a, rows, lds);
            __syncthreads();
            if (threadIdx.x < tile) {
                long i = rows.begin + threadIdx.x;
                T value = i < rows.end ? xs[i * x.step] - known : T(0);
                value = substitute(op, value, rows.end - rows.begin, forward, bandwidth < tile ? bandwidth : tile, lds);
                if (i < rows.end) xs[i * x.step] = value;
            }
            __syncthreads();
        }
    }
}
