// Routines that reduce vectors of type T to one number. D is the type of a dot product.
//
// Each routine is a type for partial results. Its default value stands for no elements, `take` adds one element, and
// `merge` adds another partial result. The order of all these depends on the sizes alone, so results are repeatable.

using Magnitude = Real<Wide<T>>;
constexpr int threads = 256;

struct Reduction {
    long n, batches;
    Array x, y;
    long option;
    unsigned long results;
    long result_bytes;
    // How many workgroups share a problem. If several do, they leave their results in `partials`.
    long parts;
    unsigned long partials;
};

template <class R> INLINE R absolute(R x) { return x < 0 ? -x : x; }
INLINE Magnitude sum_of_parts(Wide<T> x) { return absolute(real_part(x)) + absolute(imaginary_part(x)); }

// The option conjugates x.
struct Dot {
    Wide<D> sum;
    INLINE void take(long, const T& x, const T& y, long option) {
        sum += conjugate_if(option, Wide<D>(x)) * Wide<D>(y);
    }
    INLINE void merge(Dot other) { sum += other.sum; }
    INLINE void store(const Reduction& to, long batch) const { global<D>(to.results)[batch] = D(sum); }
};

struct AbsoluteSum {
    Magnitude sum;
    INLINE void take(long, const T& x, const T&, long) { sum += sum_of_parts(x); }
    INLINE void merge(AbsoluteSum other) { sum += other.sum; }
    INLINE void store(const Reduction& to, long batch) const { global<Real<T>>(to.results)[batch] = Real<T>(sum); }
};

// Blue's method: squares that could overflow or underflow are scaled by a power of two, and summed apart.
struct Norm {
    static constexpr bool single = sizeof(Magnitude) == 4;
    static constexpr Magnitude low = single ? 0x1p-63 : 0x1p-511, high = single ? 0x1p32 : 0x1p480;
    static constexpr Magnitude up = single ? 0x1p90 : 0x1p600, down = single ? 0x1p-90 : 0x1p-600;
    Magnitude small, medium, large;

    INLINE void take_part(Magnitude x) {
        x = absolute(x);
        // A NaN counts as medium, and reaches the result from there.
        Magnitude scaled = x * (x > high ? down : x < low ? up : 1), square = scaled * scaled;
        large += x > high ? square : 0;
        small += x < low ? square : 0;
        medium += x > high || x < low ? 0 : square;
    }
    INLINE void take(long, const T& x, const T&, long) {
        take_part(real_part(Wide<T>(x)));
        if (sizeof(T) > sizeof(Real<T>)) take_part(imaginary_part(Wide<T>(x)));
    }
    INLINE void merge(Norm other) { small += other.small, medium += other.medium, large += other.large; }
    INLINE void store(const Reduction& to, long batch) const {
        Magnitude norm = large > 0      ? sqrt(large + medium * down * down) / down
                         : medium < low ? sqrt(small + medium * up * up) / up
                                        : sqrt(medium);
        global<Real<T>>(to.results)[batch] = Real<T>(norm);
    }
};

// The first element of greatest magnitude or, with the option, of least.
struct Extreme {
    Magnitude rank;
    long position;  // From 1.

    INLINE void take(long i, const T& x, const T&, long option) {
        Magnitude size = sum_of_parts(x), infinity = __builtin_inff();
        // BLAS starts from the first element and moves on by comparisons, which are false for a NaN.
        merge({size != size ? (i == 0 ? infinity : -infinity) : option ? -size : size, i + 1});
    }
    INLINE void merge(Extreme other) {
        bool better = other.rank > rank || (other.rank == rank && other.position < position);
        if (other.position != 0 && (position == 0 || better)) rank = other.rank, position = other.position;
    }
    INLINE void store(const Reduction& to, long batch) const {
        if (to.result_bytes == 8) global<long>(to.results)[batch] = position;
        else global<int>(to.results)[batch] = position;
    }
};

// The merger of all threads' values, in thread 0. It goes through LDS, so the wave size doesn't matter.
template <class Partial> INLINE Partial merge_workgroup(Partial own) {
    constexpr int side = 16;
    __shared__ Partial of_threads[side * side], of_columns[side];
    int thread = threadIdx.x;
    of_threads[thread] = own;
    __syncthreads();
    if (thread < side) {
        for (int row = 1; row < side; row++) own.merge(of_threads[row * side + thread]);
        of_columns[thread] = own;
    }
    __syncthreads();
    if (thread == 0)
        for (int column = 1; column < side; column++) own.merge(of_columns[column]);
    return own;
}

// One pass: over the elements or, when `merging`, over what the first pass left.
template <class Partial> INLINE void reduce(const Reduction& job, bool merging) {
    static_assert(sizeof(Partial) <= PARTIAL_BYTES, "the workspace has no room for this");
    EACH_PROBLEM(batch, job.batches) {
        Partial own = {};
        Partial* partials = global<Partial>(job.partials) + batch * job.parts;
        if (merging) {
            EACH_INDEX(part, job.parts) own.merge(partials[part]);
        } else {
            const T *x = job.x.of<T>(batch), *y = job.y.of<T>(batch);
            EACH_INDEX(i, job.n) own.take(i, x[i * job.x.step], y[i * job.y.step], job.option);
        }
        own = merge_workgroup(own);
        if (threadIdx.x != 0) continue;
        if (merging || job.parts == 1) own.store(job, batch);
        else partials[blockIdx.x] = own;
    }
}

KERNEL(threads) blas_dot(Reduction job, long merging) { reduce<Dot>(job, merging); }
KERNEL(threads) blas_asum(Reduction job, long merging) { reduce<AbsoluteSum>(job, merging); }
KERNEL(threads) blas_nrm2(Reduction job, long merging) { reduce<Norm>(job, merging); }
KERNEL(threads) blas_extreme(Reduction job, long merging) { reduce<Extreme>(job, merging); }
