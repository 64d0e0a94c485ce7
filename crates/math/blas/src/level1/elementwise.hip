// Routines that treat each position of one or two vectors on its own. T is the vectors' type and S the factor's.

struct Vectors {
    long n, batches;
    Array x, y;

    template <class Work> INLINE void each_of(long batch, Work work) const {
        T *xs = x.of<T>(batch), *ys = y.of<T>(batch);
        EACH_INDEX(i, n) work(xs[i * x.step], ys[i * y.step]);
    }
    template <class Work> INLINE void each(Work work) const { EACH_PROBLEM(batch, batches) each_of(batch, work); }
};

KERNEL(256) blas_axpy(Vectors vectors, Scalar factor) {
    EACH_PROBLEM(batch, vectors.batches) {
        Wide<S> alpha = factor.get<S>(batch);
        if (!is_zero(alpha)) vectors.each_of(batch, [=](T& x, T& y) { y = T(Wide<T>(y) + alpha * Wide<T>(x)); });
    }
}

KERNEL(256) blas_scal(Vectors vectors, Scalar factor) {
    EACH_PROBLEM(batch, vectors.batches) {
        Wide<S> alpha = factor.get<S>(batch);
        if (!is_one(alpha)) vectors.each_of(batch, [=](T& x, T&) { x = T(alpha * Wide<T>(x)); });
    }
}

KERNEL(256) blas_copy(Vectors vectors) {
    vectors.each([](T& x, T& y) { y = x; });
}

KERNEL(256) blas_swap(Vectors vectors) {
    vectors.each([](T& x, T& y) {
        T old = x;
        x = y, y = old;
    });
}

KERNEL(256) blas_rot(Vectors vectors, Scalar cosine, Scalar sine) {
    // rot_ex passes the cosine as a complex number, whose real part comes first.
    Wide<Real<S>> c = cosine.get<Real<S>>();
    Wide<S> s = sine.get<S>();
    vectors.each([=](T& x, T& y) {
        Wide<T> first = x, second = y;
        y = T(c * second - conjugate(s) * first);
        x = T(c * first + s * second);
    });
}

struct Modified {
    double flag_and_matrix[5];
};

// The transformation is in `param`, or in `given` if that is null.
KERNEL(256) blas_rotm(Vectors vectors, Array param, Modified given) {
    using R = Wide<Real<T>>;
    EACH_PROBLEM(batch, vectors.batches) {
        auto entry = [&](int at) {
            return param.address ? R(param.of<Real<T>>(batch)[at]) : R(given.flag_and_matrix[at]);
        };
        R flag = entry(0);
        if (flag == -2) continue;
        // The flag says which entries are implied. Those need not be set.
        R h11 = flag == 0 ? 1 : entry(1), h21 = flag <= 0 ? entry(2) : -1;
        R h12 = flag <= 0 ? entry(3) : 1, h22 = flag == 0 ? 1 : entry(4);
        vectors.each_of(batch, [=](T& x, T& y) {
            Wide<T> first = x, second = y;
            x = T(h11 * first + h12 * second);
            y = T(h21 * first + h22 * second);
        });
    }
}
