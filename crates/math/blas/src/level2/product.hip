// An operator times a vector. The matrix and x are of type In, y is of type Out, and arithmetic is in T.
//
// A workgroup finds a tile of 32 outputs. Its threads are 8 groups of 32 lanes, and neighbouring lanes always read
// neighbouring rows of the storage. They exchange values through LDS alone, in a fixed order.

constexpr int tile = TILE, threads = 256, groups = threads / tile, per_group = tile / groups;

struct Exchange {
    // The odd row length spreads a column over all banks.
    T square[tile][tile + 1];
    T of_groups[groups][tile];
};

// Which of several workgroups this is, where they share the inputs of a tile.
struct Share {
    long index, count;
};

// Adds a product if it `counts`. If not, the input is read twice: a branch would make each load wait for the last.
INLINE void add_if(bool counts, T& sum, bool conjugated, const In* element, const In* input) {
    T term = conjugate_if(conjugated, T(*(counts ? element : input))) * T(*input);
    sum += counts ? term : T(0);
}

// Each lane keeps to its output's row, and each group takes some of the columns.
INLINE T direct_part(
    const Operator& op, const In* a, const In* x, long incx, Range outputs, Range inputs, Share share) {
    long row = outputs.begin + threadIdx.x % tile, stride = groups * share.count;
    Range columns = inputs.within({outputs.begin - op.direct.end + 1, outputs.end - op.direct.begin});
    long j = columns.begin + share.index * groups + threadIdx.x / tile;
    long at = op.storage.column(j), advance = op.storage.column(j + stride) - at;
    T sum = T(0);
    if (row >= outputs.end) return sum;
    while (j < columns.end) {
        const In* first_input = x + j * incx;
#pragma unroll
        for (int c = 0; c < per_group; c++) {
            const In* input = j < columns.end ? x + j * incx : first_input;
            add_if(j < columns.end && op.direct.holds(row - j), sum, false, a + at + row, input);
            j += stride, at += advance, advance += op.storage.curve * stride * stride;
        }
    }
    return sum;
}

// Each group keeps to the columns of a few outputs, and each lane takes some of the rows. The sums then change hands,
// so that the result belongs to the lane's output, as in the direct part.
INLINE T transposed_part(
    const Operator& op, const In* a, const In* x, long incx, Range outputs, Range inputs, Share share, Exchange& lds) {
    int lane = threadIdx.x % tile, own = threadIdx.x / tile * per_group;
    long first = outputs.begin + own;
    Range rows = inputs.within({outputs.begin + op.transposed.begin, outputs.end + op.transposed.end - 1});
    T sums[per_group] = {};
    for (long i = rows.begin + share.index * tile + lane; i < rows.end; i += tile * share.count) {
#pragma unroll
        for (int c = 0; c < per_group; c++) {
            bool counts = first + c < outputs.end && op.transposed.holds(i - first - c);
            add_if(counts, sums[c], op.conjugated, a + op.storage.column(first + c) + i, x + i * incx);
        }
    }
    for (int c = 0; c < per_group; c++) lds.square[own + c][lane] = sums[c];
    __syncthreads();
    T sum = T(0);
    for (int c = 0; c < per_group; c++) sum += lds.square[lane][own + c];
    return sum;
}

// What `inputs` add to a tile of outputs, but for a special main diagonal. The first group's lanes get the results.
// All threads must call this, and meet at a barrier before they do so again.
INLINE T tile_product(
    const Operator& op, const In* a, const In* x, long incx, Range outputs, Range inputs, Share share, Exchange& lds) {
    T sum = T(0);
    if (!op.direct.is_empty()) sum = direct_part(op, a, x, incx, outputs, inputs, share);
    if (!op.transposed.is_empty()) sum += transposed_part(op, a, x, incx, outputs, inputs, share, lds);
    lds.of_groups[threadIdx.x / tile][threadIdx.x % tile] = sum;
    __syncthreads();
    if (threadIdx.x < tile)
        for (int group = 1; group < groups; group++) sum += lds.of_groups[group][threadIdx.x];
    return sum;
}

// Multiplying by a complex one would turn an infinity into NaNs.
INLINE T scaled(T factor, T value) { return is_one(factor) ? value : factor * value; }

// With a beta of 0, y isn't read.
INLINE void accumulate(Out& y, T alpha, T sum, T beta) {
    T result = scaled(alpha, sum);
    if (!is_zero(beta)) result += scaled(beta, T(y));
    y = Out(result);
}

// y = alpha op x + beta y, over parts of x and y. Given `partials`, each share's sums go to a row of those instead.
KERNEL(threads) blas_multiply(
    Operator op, Range outputs, Range inputs, long batches, Scalar alpha_given, Array x, Scalar beta_given, Array y,
    Array partials) {
    __shared__ Exchange lds;
    Share share = {blockIdx.y, gridDim.y};
    long stride = (long)gridDim.x * tile;
    EACH_PROBLEM(batch, batches) {
        T alpha = alpha_given.get<T>(batch), beta = beta_given.get<T>(batch);
        if (is_zero(alpha) && is_one(beta)) continue;
        for (long first = outputs.begin + (long)blockIdx.x * tile; first < outputs.end; first += stride) {
            long i = first + threadIdx.x;
            bool has_output = threadIdx.x < tile && i < outputs.end;
            T sum = T(0);
            // With an alpha of 0, the matrix and x may be null.
            if (!is_zero(alpha)) {
                const In *a = op.storage.array.of<In>(batch), *xs = x.of<In>(batch);
                sum = tile_product(op, a, xs, x.step, outputs.within({first, first + tile}), inputs, share, lds);
                if (has_output && op.diagonal != stored_diagonal && share.index == 0 && inputs.holds(i)) {
                    T input = xs[i * x.step];
                    sum += op.diagonal == unit_diagonal ? input : real_part(T(a[op.storage.column(i) + i])) * input;
                }
                __syncthreads();
            }
            if (!has_output) continue;
            if (partials.address) partials.of<T>(batch)[share.index * partials.step + i] = sum;
            else accumulate(y.of<Out>(batch)[i * y.step], alpha, sum, beta);
        }
    }
}

// y = alpha (the sum of the rows of `partials`) + beta y.
KERNEL(threads) blas_finish(
    long n, long shares, long batches, Scalar alpha_given, Array partials, Scalar beta_given, Array y) {
    EACH_PROBLEM(batch, batches) {
        T alpha = alpha_given.get<T>(batch), beta = beta_given.get<T>(batch);
        if (is_zero(alpha) && is_one(beta)) continue;
        const T* rows = partials.of<T>(batch);
        for (long i = (long)blockIdx.x * threads + threadIdx.x; i < n; i += (long)gridDim.x * threads) {
            T sum = rows[i];
            for (long share = 1; share < shares; share++) sum += rows[share * partials.step + i];
            accumulate(y.of<Out>(batch)[i * y.step], alpha, sum, beta);
        }
    }
}
