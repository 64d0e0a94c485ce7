template <class T> struct complex { T re, im; };
typedef complex<f32> c32;
typedef complex<f64> c64;
template <class T, class S> struct conversion<complex<T>, S> {
  static WT_INLINE complex<T> of(S x) { return {(T)x, 0}; }
};
template <class T, class S> struct conversion<T, complex<S>> {
  static WT_INLINE T of(complex<S> x) { return (T)x.re; }
};
template <class T, class S> struct conversion<complex<T>, complex<S>> {
  static WT_INLINE complex<T> of(complex<S> x) { return {(T)x.re, (T)x.im}; }
};
#define WT_COMPLEX template <class T> WT_INLINE complex<T>
WT_COMPLEX operator-(complex<T> a) { return {-a.re, -a.im}; }
WT_COMPLEX operator+(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
WT_COMPLEX operator-(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
WT_COMPLEX operator*(complex<T> a, complex<T> b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
WT_COMPLEX operator*(T a, complex<T> b) { return {a * b.re, a * b.im}; }
WT_COMPLEX operator*(complex<T> a, T b) { return {a.re * b, a.im * b}; }
WT_COMPLEX operator/(complex<T> a, T b) { return {a.re / b, a.im / b}; }
// Smith's method, which doesn't square b's parts and so doesn't overflow early.
WT_COMPLEX operator/(complex<T> a, complex<T> b) {
  if (abs(b.re) < abs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
  const T ratio = b.im / b.re;
  return complex<T>{a.re + a.im * ratio, a.im - a.re * ratio} / (b.re + b.im * ratio);
}
WT_COMPLEX& operator+=(complex<T>& a, complex<T> b) { return a = a + b; }
WT_COMPLEX& operator-=(complex<T>& a, complex<T> b) { return a = a - b; }
WT_COMPLEX& operator*=(complex<T>& a, complex<T> b) { return a = a * b; }
WT_COMPLEX conj(complex<T> a) { return {a.re, -a.im}; }
WT_COMPLEX fma(complex<T> a, complex<T> b, complex<T> c) {
  return {fma(-a.im, b.im, fma(a.re, b.re, c.re)), fma(a.im, b.re, fma(a.re, b.im, c.im))};
}
template <class T> WT_INLINE bool operator==(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> WT_INLINE bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }
template <class T> WT_INLINE T real(complex<T> a) { return a.re; }
template <class T> WT_INLINE T imag(complex<T> a) { return a.im; }
template <class T> WT_INLINE bool is_zero(complex<T> a) { return a.re == 0 && a.im == 0; }
template <class T> WT_INLINE T abs(complex<T> a) {
  const T large = max(abs(a.re), abs(a.im)), small = min(abs(a.re), abs(a.im));
  if (a.re != a.re || a.im != a.im || small == 0 || small == (T)__builtin_inff()) return abs(a.re) + abs(a.im);
  return large * sqrt(1 + (small / large) * (small / large));
}
