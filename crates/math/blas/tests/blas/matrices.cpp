// Level 3 against loops on the host. Elements are small whole numbers, so results are exact in any order.
// Each kind of product costs a compilation, so the test suite runs a few. With the argument "all", the rest follow.

#include <cstring>

#include "support.h"

static const auto none = rocblas_operation_none;
static const rocblas_fill fills[] = {rocblas_fill_upper, rocblas_fill_lower};
static const rocblas_side sides[] = {rocblas_side_left, rocblas_side_right};
static const C one = 1;

// A column-major matrix with no gaps.
struct Dense {
    int m, n;
    Vector elements;

    static Dense of(int m, int n, std::function<C(int, int)> element) {
        Dense matrix{m, n, {}};
        for (int at = 0; at < m * n; at++) matrix.elements.push_back(element(at % m, at / m));
        return matrix;
    }
    static Dense random(int m, int n) { return {m, n, numbers(m * n)}; }
    C operator()(int i, int j) const { return elements[i + j * m]; }
    Dense after(rocblas_operation operation) const {
        if (operation == none) return *this;
        bool conjugate = operation == rocblas_operation_conjugate_transpose;
        return of(n, m, [&](int i, int j) { return conjugate ? std::conj((*this)(j, i)) : (*this)(j, i); });
    }
    Dense adjoint() const { return after(rocblas_operation_conjugate_transpose); }
    Dense operator*(const Dense& b) const {
        return of(m, b.n, [&](int i, int j) {
            C sum;
            for (int k = 0; k < n; k++) sum += (*this)(i, k) * b(k, j);
            return sum;
        });
    }
    Dense operator*(C factor) const { return of(m, n, [&](int i, int j) { return factor * (*this)(i, j); }); }
    Dense operator+(const Dense& b) const { return of(m, n, [&](int i, int j) { return (*this)(i, j) + b(i, j); }); }
    // One triangle, with `other` in place of the rest.
    Dense part(rocblas_fill fill, C other) const {
        return of(m, n, [&](int i, int j) { return (fill == rocblas_fill_upper ? i <= j : i >= j) ? (*this)(i, j) : other; });
    }
    Dense with_diagonal(C value) const { return of(m, n, [&](int i, int j) { return i == j ? value : (*this)(i, j); }); }
};

struct Stored : OnDevice<C> {
    Stored(const Dense& matrix) : OnDevice<C>(matrix.elements) {}
    bool holds(const Dense& matrix) { return values() == matrix.elements; }
};

static void general(int m, int n, int k) {
    for (auto op_a : operations)
        for (auto op_b : operations) {
            Dense a = Dense::random(m, k), b = Dense::random(k, n), before = Dense::random(m, n);
            Stored da(a.after(op_a)), db(b.after(op_b)), dc(before);
            int lda = op_a == none ? m : k, ldb = op_b == none ? k : n;
            OK(rocblas_cgemm(handle, op_a, op_b, m, n, k, c(alpha), da, lda, db, ldb, c(beta), dc, m));
            EXPECT(dc.holds(a * b * alpha + before * beta));
        }
}

// Scalars on the device, an array of pointers, and a beta of 0 that hides NaNs.
static void batches() {
    const int n = 5;
    Dense a = Dense::random(n, n), b = Dense::random(n, n);
    Stored da(a), db(b), first(a * poison), second(a * poison);
    OnDevice<void*> left({da.address, db.address}), right({db.address, da.address}), results({first.address, second.address});
    OnDevice<C> factor({alpha}), nothing({zero});
    OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
    OK(rocblas_cgemm_batched_64(handle, none, none, n, n, n, factor, left, n, right, n, nothing, results, n, 2));
    EXPECT(first.holds(a * b * alpha) && second.holds(b * a * alpha));
    EXPECT(rocblas_cgemm(handle, none, none, n, n, n, factor, nullptr, n, db, n, nothing, first, n) ==
           rocblas_status_invalid_pointer);
    OK(rocblas_cgemm(handle, none, none, n, n, n, nothing, nullptr, n, nullptr, n, factor, db, n));
    EXPECT(db.holds(b * alpha));
    OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_host));
}

// A triangle whose inverse has small whole elements too: a diagonal of units, and at most one more element in a row.
static Dense invertible(rocblas_fill fill, int n) {
    Dense lower = Dense::of(n, n, [](int i, int j) { return i == j ? C(i % 2, 1 - i % 2) : j == i * 7 / 11 ? C(0, -1) : zero; });
    return fill == rocblas_fill_lower ? lower : lower.adjoint();
}

static void triangular(int m, int n, rocblas_side side, rocblas_fill fill, rocblas_operation operation, bool unit) {
    const int order = side == rocblas_side_left ? m : n;
    const auto diagonal = unit ? rocblas_diagonal_unit : rocblas_diagonal_non_unit;
    Dense a = Dense::random(order, order).with_diagonal(C(0, 1)), x = Dense::random(m, n);
    Dense meant = (unit ? a.with_diagonal(1) : a).part(fill, 0).after(operation);
    Dense product = side == rocblas_side_left ? meant * x : x * meant;
    Stored da((unit ? a.with_diagonal(poison) : a).part(fill, poison)), dx(x);
    OK(rocblas_ctrmm(handle, side, fill, operation, diagonal, m, n, c(beta), da, order, dx, m, dx, m));
    EXPECT(dx.holds(product * beta));
    OK(rocblas_ctrsm(handle, side, fill, operation, diagonal, m, n, c(alpha), da, order, dx, m));
    EXPECT(dx.holds(x * beta * alpha));
}

static void inverse_and_product(rocblas_fill fill, int n) {
    Dense a = invertible(fill, n), identity = Dense::of(n, n, [](int i, int j) { return C(i == j); });
    Stored da(a.part(fill, poison)), inverse(a.part(fill, poison)), product(a * poison);
    const auto diagonal = rocblas_diagonal_non_unit;
    OK(rocblas_ctrtri(handle, fill, diagonal, n, inverse, n, inverse, n));
    EXPECT((a * Dense{n, n, inverse.values()}).elements == identity.elements);
    OK(rocblas_ctrmm(handle, rocblas_side_right, fill, none, diagonal, n, n, c(one), da, n, inverse, n, product, n));
    EXPECT(product.holds(identity));
}

static void statuses() {
    Stored a(Dense::random(2, 2));
    auto gemm = [&](rocblas_operation operation, int m, int ld, const C* beta) {
        return rocblas_cgemm(handle, operation, none, m, 2, 2, c(zero), nullptr, ld, nullptr, 2,
                             (const rocblas_float_complex*)beta, nullptr, 2);
    };
    EXPECT(gemm(rocblas_operation(0), -1, 2, nullptr) == rocblas_status_invalid_value);
    EXPECT(gemm(none, 2, 1, nullptr) == rocblas_status_invalid_size);
    EXPECT(gemm(none, 0, 2, nullptr) == rocblas_status_success);
    EXPECT(gemm(none, 2, 2, nullptr) == rocblas_status_invalid_pointer);
    EXPECT(gemm(none, 2, 2, &beta) == rocblas_status_invalid_pointer);
    EXPECT(gemm(none, 2, 2, &one) == rocblas_status_success);
    EXPECT(rocblas_set_stream(nullptr, nullptr) == rocblas_status_invalid_handle);
    EXPECT(!std::strcmp(rocblas_status_to_string(rocblas_status_invalid_size), "rocblas_status_invalid_size"));

    // Enough sizes that some are passed on the stack.
    rocblas_device_malloc_base* loan;
    char *first, *last;
    size_t byte = 1, needed;
    OK(rocblas_device_malloc_alloc(handle, &loan, 6, byte, byte, 65 * byte, byte, 0 * byte, byte));
    OK(rocblas_device_malloc_get(loan, 0, (void**)&first));
    OK(rocblas_device_malloc_get(loan, 5, (void**)&last));
    EXPECT(last - first == 5 * 64 && rocblas_pointer_to_mode(last) == rocblas_pointer_mode_device);
    OK(rocblas_device_malloc_free(loan));
    OK(rocblas_start_device_memory_size_query(handle));
    EXPECT(rocblas_set_optimal_device_memory_size_impl(handle, 2, byte, 65 * byte) == rocblas_status_size_increased);
    OK(rocblas_stop_device_memory_size_query(handle, &needed));
    EXPECT(needed == 3 * 64);
}

static void hermitian(rocblas_fill fill, int n, int k) {
    Dense a = Dense::random(n, k), b = Dense::random(n, k), square = Dense::random(n, n), h = square + square.adjoint();
    Stored da(a), db(b), dh(h.part(fill, poison)), dc(h.part(fill, 7)), wide(a.adjoint());
    OK(rocblas_chemm(handle, rocblas_side_right, fill, k, n, c(alpha), dh, n, Stored(b.adjoint()), k, c(beta), wide, k));
    EXPECT(wide.holds(b.adjoint() * h * alpha + a.adjoint() * beta));
    const float three = 3;
    OK(rocblas_cher2k(handle, fill, none, n, k, c(alpha), da, n, db, n, &three, dc, n));
    Dense half = a * b.adjoint() * alpha;
    EXPECT(dc.holds((half + half.adjoint() + h * three).part(fill, 7)));
}

static void elementwise(int m, int n) {
    Dense a = Dense::random(n, m), b = Dense::random(m, n), sum = a.adjoint() * alpha + b * beta;
    Stored da(a), db(b);
    OK(rocblas_cgeam(handle, rocblas_operation_conjugate_transpose, none, m, n, c(alpha), da, n, c(beta), db, m, db, m));
    EXPECT(db.holds(sum));
    Vector x = numbers(n);
    OK(rocblas_cdgmm(handle, rocblas_side_right, m, n, db, m, OnDevice<C>(x, -2), -2, db, m));
    EXPECT(db.holds(Dense::of(m, n, [&](int i, int j) { return sum(i, j) * x[j]; })));
}

// 1.03125 lies a quarter of the way from 1 to the next f8, 1.125.
static void stochastic_rounding() {
    const int m = 4096;
    const float unit = 1, nothing = 0;
    const auto f32 = rocblas_datatype_f32_r;
    OnDevice<float> a(std::vector<float>(m, 1.03125f)), b({unit}), d(std::vector<float>(m, NAN));
    auto status = rocblas_gemm_ex3(handle, none, none, m, 1, 1, &unit, a, f32, m, b, f32, 1, &nothing, d, f32, m, d, f32, m,
                                   rocblas_compute_type_f8_f8_f32, rocblas_gemm_algo_standard, 0,
                                   rocblas_gemm_flags_stochastic_rounding);
    if (status == rocblas_status_arch_mismatch) return void(std::puts("gemm_ex3 was not tested: it needs gfx942"));
    OK(status);
    int ups = 0;
    for (float value : d.values()) EXPECT(value == 1 || value == 1.125f), ups += value > 1;
    // That is over 7 standard deviations.
    EXPECT(std::abs(ups - m / 4) < 200);
}

int main(int count, char** arguments) {
    OK(rocblas_create_handle(&handle));
    general(35, 3, 41);
    batches();
    for (auto side : sides)
        for (auto fill : fills)
            for (auto operation : operations) triangular(67, 34, side, fill, operation, operation == none);
    statuses();
    if (count > 1 && !std::strcmp(arguments[1], "all")) {
        for (auto fill : fills) inverse_and_product(fill, 70), hermitian(fill, 37, 18);
        elementwise(33, 70);
        stochastic_rounding();
        // Beyond 2^24 multiplications the core has other kernels, and it splits a long K.
        general(40, 50, 9000);
        hermitian(rocblas_fill_upper, 300, 200);
        triangular(530, 260, rocblas_side_left, rocblas_fill_upper, operations[2], false);
        triangular(260, 530, rocblas_side_right, rocblas_fill_upper, none, true);
    }
    OK(rocblas_destroy_handle(handle));
    std::puts("all equal");
}
