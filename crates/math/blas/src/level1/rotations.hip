// The construction of rotations, a thread for each. rotations.rs has the same for the host, with the explanations.

template <class R> INLINE void givens(R& first, R& second, R& cosine, R& sine) {
    double a = first, b = second;
    bool a_leads = fabs(a) > fabs(b);
    double r = copysign(hypot(a, b), a_leads ? a : b);
    double c = r == 0 ? 1 : a / r, s = r == 0 ? 0 : b / r;
    first = r, second = a_leads || r == 0 ? s : c == 0 ? 1 : 1 / c;
    cosine = c, sine = s;
}

template <class R> INLINE void givens(Complex<R>& first, Complex<R>& second, R& cosine, Complex<R>& sine) {
    c64 a(first.re, first.im), b(second.re, second.im);
    double size = hypot(a.re, a.im), norm = hypot(size, hypot(b.re, b.im));
    c64 phase = a / size;
    c64 r = size == 0 ? b : phase * norm, s = size == 0 ? c64(1) : phase * (conjugate(b) / norm);
    first = Complex<R>(r.re, r.im), sine = Complex<R>(s.re, s.im);
    cosine = size == 0 ? 0 : size / norm;
}

KERNEL(64) blas_rotg(long batches, Array a, Array b, Array c, Array s) {
    EACH_INDEX(batch, batches) givens(*a.of<T>(batch), *b.of<T>(batch), *c.of<Real<T>>(batch), *s.of<T>(batch));
}

INLINE double rescaling(double weight) {
    double factor = 1;
    while (weight != 0 && __builtin_isfinite(weight) && (fabs(weight) <= 0x1p-24 || fabs(weight) >= 0x1p24)) {
        double step = fabs(weight) < 1 ? 0x1p-12 : 0x1p12;
        factor *= step, weight /= step * step;
    }
    return factor;
}

template <class R> INLINE void modified_givens(R& first_weight, R& second_weight, R& first, R second, R* param) {
    double d1 = first_weight, d2 = second_weight, x = first, y = second;
    if (!(d1 < 0) && d2 * y == 0) {
        param[0] = -2;
        return;
    }
    bool x_leads = fabs(d1 * x * x) > fabs(d2 * y * y);
    double ratio = x_leads ? y / x : x / y, weighted = x_leads ? d2 * y / (d1 * x) : d1 * x / (d2 * y);
    double growth = 1 + ratio * weighted;
    if (d1 < 0 || (x_leads ? growth <= 0 : d2 < 0)) {
        first_weight = second_weight = first = param[1] = param[2] = param[3] = param[4] = 0;
        param[0] = -1;
        return;
    }
    double e1 = (x_leads ? d1 : d2) / growth, e2 = (x_leads ? d2 : d1) / growth;
    double top = rescaling(e1), bottom = rescaling(e2);
    first_weight = e1 / top / top, second_weight = e2 / bottom / bottom;
    first = (x_leads ? x : y) * growth * top;
    int flag = top != 1 || bottom != 1 ? -1 : x_leads ? 0 : 1;
    param[0] = flag;
    if (flag != 0) param[1] = (x_leads ? 1 : weighted) * top, param[4] = (x_leads ? 1 : ratio) * bottom;
    if (flag != 1) param[2] = (x_leads ? -ratio : -1) * bottom, param[3] = (x_leads ? weighted : 1) * top;
}

KERNEL(64) blas_rotmg(long batches, Array d1, Array d2, Array x1, Array y1, Array param) {
    using R = Real<T>;
    EACH_INDEX(batch, batches)
        modified_givens(*d1.of<R>(batch), *d2.of<R>(batch), *x1.of<R>(batch), *y1.of<R>(batch), param.of<R>(batch));
}
