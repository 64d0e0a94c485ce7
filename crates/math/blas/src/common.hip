// Element types, and the kernel's side of operands.rs.

#define INLINE __device__ inline __attribute__((always_inline))
#define KERNEL(threads) extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, threads))) void

using f16 = _Float16;

// Converts to float for arithmetic, and back to nearest even.
struct bf16 {
    unsigned short bits;
    bf16() = default;
    INLINE bf16(float x) {
        unsigned word = __builtin_bit_cast(unsigned, x);
        bits = x != x ? word >> 16 | 0x40 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
    INLINE operator float() const { return __builtin_bit_cast(float, (unsigned)bits << 16); }
};

template <class R> struct Complex {
    R re, im;
    Complex() = default;
    INLINE Complex(R re, R im = 0) : re(re), im(im) {}
    friend INLINE Complex operator-(Complex a) { return {-a.re, -a.im}; }
    friend INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
    friend INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
    friend INLINE Complex operator*(R a, Complex b) { return {a * b.re, a * b.im}; }
    friend INLINE Complex operator*(Complex a, R b) { return b * a; }
    friend INLINE Complex operator*(Complex a, Complex b) {
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
    friend INLINE Complex operator/(Complex a, R b) { return {a.re / b, a.im / b}; }
    // Smith's method: squaring the divisor's parts could overflow.
    friend INLINE Complex operator/(Complex a, Complex b) {
        if (__builtin_fabs(b.re) < __builtin_fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
        R ratio = b.im / b.re;
        return Complex(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio);
    }
    friend INLINE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
    friend INLINE bool operator!=(Complex a, Complex b) { return !(a == b); }
    INLINE Complex& operator+=(Complex b) { return *this = *this + b; }
    INLINE Complex& operator-=(Complex b) { return *this = *this - b; }
};
using c32 = Complex<float>;
using c64 = Complex<double>;

template <class T> INLINE T real_part(T x) { return x; }
template <class R> INLINE R real_part(Complex<R> x) { return x.re; }
template <class T> INLINE T imaginary_part(T) { return T(0); }
template <class R> INLINE R imaginary_part(Complex<R> x) { return x.im; }
template <class T> INLINE T conjugate_if(bool, T x) { return x; }
template <class R> INLINE Complex<R> conjugate_if(bool yes, Complex<R> x) { return {x.re, yes ? -x.im : x.im}; }
template <class T> INLINE T conjugate(T x) { return conjugate_if(true, x); }
template <class T> INLINE bool is_zero(T x) { return real_part(x) == 0 && imaginary_part(x) == 0; }
template <class T> INLINE bool is_one(T x) { return real_part(x) == 1 && imaginary_part(x) == 0; }

// Saying that an address is global spares the slower flat instructions.
template <class T> INLINE T* global(unsigned long address) { return (T*)(__attribute__((address_space(1))) T*)address; }

struct Array {
    unsigned long address;
    long offset, step, stride, indirect;
    // The first element of one problem. This reads the array of pointers, so an operand that may be null must not get here.
    template <class T> INLINE T* of(long batch) const {
        return global<T>(indirect ? global<unsigned long>(address)[batch] : address) + offset + batch * stride;
    }
};

struct Scalar {
    unsigned long address;
    long stride, bits[2];
    template <class T> INLINE T get(long batch = 0) const {
        if (address) return global<T>(address)[batch * stride];
        T value;
        __builtin_memcpy(&value, bits, sizeof value);
        return value;
    }
};
