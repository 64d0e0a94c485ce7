// Levels 1 and 2 against loops on the host. Elements are small whole numbers, so results are exact in any order.
// Single precision stands for all: a routine is one source for every type, and each type costs a compilation.

#include "support.h"

// A matrix by rows and columns, and the three ways to store some of its diagonals. What isn't stored is NaN.
struct Matrix {
    int m, n, below, above;
    Vector elements;

    Matrix(int m, int n, int below, int above) : m(m), n(n), below(below), above(above), elements(numbers(m * n)) {}
    C& at(int i, int j) { return elements[i + j * m]; }
    bool has(int i, int j) const { return i - j <= below && j - i <= above; }
    void each(std::function<void(int, int)> work) const {
        for (int j = 0; j < n; j++)
            for (int i = 0; i < m; i++)
                if (has(i, j)) work(i, j);
    }
    Vector stored(int step, bool banded) {
        Vector all(step * n, poison);
        each([&](int i, int j) { all[(banded ? above + i - j : i) + j * step] = at(i, j); });
        return all;
    }
    Vector packed() {
        Vector all;
        each([&](int i, int j) { all.push_back(at(i, j)); });
        return all;
    }
    Vector times(rocblas_operation operation, const Vector& x) {
        Vector y(operation == rocblas_operation_none ? m : n);
        each([&](int i, int j) {
            if (operation == rocblas_operation_none) y[i] += at(i, j) * x[j];
            else y[j] += (operation == rocblas_operation_transpose ? at(i, j) : std::conj(at(i, j))) * x[i];
        });
        return y;
    }
};

static Matrix triangle(rocblas_fill fill, int n, int k) {
    return fill == rocblas_fill_upper ? Matrix(n, n, 0, k) : Matrix(n, n, k, 0);
}

static Vector combine(C a, Vector x, C b, const Vector& y) {
    for (size_t i = 0; i < x.size(); i++) x[i] = a * x[i] + b * y[i];
    return x;
}

static void elementwise() {
    const int n = 1500;
    Vector x = numbers(n), y = numbers(n);
    OnDevice<C> dx(x, -2), dy(y, 3);
    OK(rocblas_caxpy(handle, n, c(alpha), dx, -2, dy, 3));
    EXPECT(dy.values() == (y = combine(alpha, x, 1, y)));
    OK(rocblas_cscal_64(handle, n, c(beta), dy, 3));
    EXPECT(dy.values() == (y = combine(0, x, beta, y)));
    OK(rocblas_cswap(handle, n, dx, -2, dy, 3));
    EXPECT(dx.values() == y && dy.values() == x);
    float cosine = 3;
    OK(rocblas_crot(handle, n, dy, 3, dx, -2, &cosine, c(alpha)));
    EXPECT(dy.values() == combine(cosine, x, alpha, y) && dx.values() == combine(-std::conj(alpha), x, cosine, y));
    OK(rocblas_ccopy(handle, n, dx, -2, dy, 3));
    EXPECT(dy.values() == dx.values());

    // An increment of 0 gathers every term.
    OnDevice<C> terms(x), total({zero});
    C sum;
    for (C term : x) sum += alpha * term;
    OK(rocblas_caxpy(handle, n, c(alpha), terms, 1, total, 0));
    EXPECT(total.values()[0] == sum);

    OnDevice<C> first({1, 2}), second({3, 4});
    OnDevice<void*> pointers({second.address, first.address});
    OK(rocblas_cscal_batched(handle, 1, c(alpha), pointers, 1, 2));
    EXPECT(first.values() == Vector({alpha, 2}) && second.values() == Vector({3.f * alpha, 4}));
}

static void reductions() {
    const int n = 9000, batches = 2;
    Vector x = numbers(n * batches), y = numbers(n * batches);
    x[n + 5000] = x[n + 8000] = C(7, -7);
    OnDevice<C> dx(x), dy(y);
    C dots[batches], expected_dots[batches];
    float sums[batches], expected_sums[batches] = {};
    for (int i = 0; i < n * batches; i++) {
        expected_dots[i / n] += std::conj(x[i]) * y[i / n * n + n - 1 - i % n];
        expected_sums[i / n] += std::abs(x[i].real()) + std::abs(x[i].imag());
    }
    OK(rocblas_cdotc_strided_batched(handle, n, dx, 1, n, dy, -1, n, batches, (rocblas_float_complex*)dots));
    OK(rocblas_scasum_strided_batched(handle, n, dx, 1, n, batches, sums));
    for (int b = 0; b < batches; b++) EXPECT(dots[b] == expected_dots[b] && sums[b] == expected_sums[b]);
    int64_t wide_position = -1;
    OK(rocblas_icamax_64(handle, n * batches, dx, 1, &wide_position));
    EXPECT(wide_position == n + 5001);

    int position;
    OK(rocblas_icamin(handle, 4, OnDevice<C>({3, poison, -1, 1}), 1, &position));
    EXPECT(position == 3);
    OK(rocblas_icamax(handle, 2, OnDevice<C>({poison, INFINITY}), 1, &position));
    EXPECT(position == 1);
    // The squares of most of these are out of range.
    for (int exponent : {-149, -80, -65, 0, 30, 70, 120}) {
        float unit = std::ldexp(1.f, exponent), norm;
        OK(rocblas_scnrm2(handle, 2, OnDevice<C>({C(3, 4) * unit, 12 * unit}), 1, &norm));
        EXPECT(norm == 13 * unit);
    }
}

static bool near(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(b); }

// Each rotation is built on the host and on the device. It must zero the second component, and keep the norm.
static void rotations() {
    using Floats = std::vector<float>;
    for (Floats given : {Floats{3, 4}, {-4e30, 3e30}, {0, -2}}) {
        Floats v = {given[0], given[1], 0, 0};
        OnDevice<float> dv(v);
        float* d = dv;
        OK(rocblas_srotg(handle, &v[0], &v[1], &v[2], &v[3]));
        EXPECT(near(v[2] * v[0], given[0]) && near(v[3] * v[0], given[1]) && near(std::hypot(v[2], v[3]), 1));
        OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
        OK(rocblas_srotg(handle, d, d + 1, d + 2, d + 3));
        OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_host));
        EXPECT(dv.values() == v);
    }
    // d1, d2, x and y. The last two need rescaling, more than once.
    for (Floats given : {Floats{2, 1, 3, 1}, {1, 2, 1, 3}, {1e-20, 1e-21, 2, 1}, {1e18, 3e20, 1, 2}}) {
        Floats v = given;
        v.resize(9);
        OnDevice<float> dv(v), x({given[2]}), y({given[3]});
        float* d = dv;
        OK(rocblas_srotmg(handle, &v[0], &v[1], &v[2], &v[3], &v[4]));
        OK(rocblas_srotm(handle, 1, x, 1, y, 1, &v[4]));
        EXPECT(near(x.values()[0], v[2]) && std::abs(y.values()[0]) < 1e-5 * v[2]);
        EXPECT(near(v[0] * v[2] * v[2], given[0] * given[2] * given[2] + given[1] * given[3] * given[3]));
        EXPECT(v[0] > 0x1p-24 && v[0] < 0x1p24 && v[1] > 0x1p-24 && v[1] < 0x1p24);
        OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
        OK(rocblas_srotmg(handle, d, d + 1, d + 2, d + 3, d + 4));
        OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_host));
        EXPECT(dv.values() == v);
    }
}

static void general_products() {
    // The long sides are shared among workgroups.
    for (auto [m, n] : {std::pair{37, 600}, {600, 5}})
        for (auto operation : operations) {
            Matrix full(m, n, m, n), band(m, n, 3, 40);
            Vector x = numbers(operation == rocblas_operation_none ? n : m), y = numbers(m + n - x.size());
            OnDevice<C> dx(x, -1), dy(y, 2), unset(Vector(y.size(), poison), -2);
            OK(rocblas_cgemv(handle, operation, m, n, c(alpha), OnDevice(full.stored(m + 1, false)), m + 1, dx, -1,
                             c(beta), dy, 2));
            EXPECT(dy.values() == combine(alpha, full.times(operation, x), beta, y));
            OK(rocblas_cgbmv(handle, operation, m, n, 3, 40, c(alpha), OnDevice(band.stored(45, true)), 45, dx, -1,
                             c(zero), unset, -2));
            EXPECT(unset.values() == combine(alpha, band.times(operation, x), 0, y));
        }
}

static void hermitian_products_and_updates(rocblas_fill fill) {
    const int n = 70;
    Vector x = numbers(n), y = numbers(n);
    for (int k : {4, n}) {
        Matrix half = triangle(fill, n, k), whole(n, n, k, k);
        half.each([&](int i, int j) {
            whole.at(j, i) = std::conj(whole.at(i, j) = i == j ? half.at(i, j).real() : half.at(i, j));
        });
        OnDevice<C> dx(x, 2), dy(y, -1), a(k < n ? half.stored(k + 1, true) : half.packed());
        if (k < n) OK(rocblas_chbmv(handle, fill, n, k, c(alpha), a, k + 1, dx, 2, c(beta), dy, -1));
        else OK(rocblas_chpmv(handle, fill, n, c(alpha), a, dx, 2, c(beta), dy, -1));
        EXPECT(dy.values() == combine(alpha, whole.times(rocblas_operation_none, x), beta, y));
    }
    Matrix half = triangle(fill, n, n);
    OnDevice<C> dx(x, -2), dy(y), a(half.packed());
    OK(rocblas_cspr(handle, fill, n, c(beta), dx, -2, a));
    OK(rocblas_chpr2(handle, fill, n, c(alpha), dx, -2, dy, 1, a));
    half.each([&](int i, int j) {
        half.at(i, j) += beta * x[i] * x[j] + alpha * x[i] * std::conj(y[j]) + std::conj(alpha * x[j]) * y[i];
        if (i == j) half.at(i, j).imag(0);
    });
    EXPECT(a.values() == half.packed());
}

// A product, and then the solve that undoes it. The sizes need several panels.
static void triangles(rocblas_fill fill, rocblas_operation operation, rocblas_diagonal diagonal) {
    const int n = 300;
    for (int k : {2, 270, n}) {
        Matrix t = triangle(fill, n, k);
        bool unit = diagonal == rocblas_diagonal_unit;
        for (int i = 0; i < n; i++) t.at(i, i) = unit ? poison : i % 2 ? C(0, 2) : C(-1, 1);
        Vector x = numbers(n);
        OnDevice<C> dx(x, -2), a(k < n ? t.stored(k + 1, true) : t.packed());
        for (int i = 0; unit && i < n; i++) t.at(i, i) = 1;
        if (k < n) OK(rocblas_ctbmv(handle, fill, operation, diagonal, n, k, a, k + 1, dx, -2));
        else OK(rocblas_ctpmv(handle, fill, operation, diagonal, n, a, dx, -2));
        EXPECT(dx.values() == t.times(operation, x));
        if (k < n) OK(rocblas_ctbsv(handle, fill, operation, diagonal, n, k, a, k + 1, dx, -2));
        else OK(rocblas_ctpsv(handle, fill, operation, diagonal, n, a, dx, -2));
        EXPECT(dx.values() == x);
    }
}

static void statuses_and_workspace() {
    const auto none = rocblas_operation_none;
    const int n = 600;
    Matrix row(1, n, n, n);
    Vector x = numbers(n);
    OnDevice<C> a(row.packed()), dx(x), y({beta}), factors({zero, alpha});
    EXPECT(rocblas_cgemv(handle, none, 2, n, c(alpha), a, 1, dx, 1, c(beta), y, 1) == rocblas_status_invalid_size);
    EXPECT(rocblas_cgemv(handle, none, 1, n, c(alpha), a, 1, 0, 1, c(beta), y, 1) == rocblas_status_invalid_pointer);
    OK(rocblas_cgemv(handle, none, 0, n, 0, 0, 1, 0, 1, 0, 0, 1));
    // Only the kernel can see that this alpha is 0.
    const rocblas_float_complex* on_device = factors;
    OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
    OK(rocblas_cgemv(handle, none, 1, n, on_device, 0, 1, 0, 1, on_device + 1, y, 1));
    OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_host));
    EXPECT(y.values()[0] == alpha * beta);

    size_t needed;
    auto trmv = [&](int n, rocblas_float_complex* operands) {
        return rocblas_ctrmv(handle, rocblas_fill_upper, none, rocblas_diagonal_unit, n, operands, n, operands, 1);
    };
    OK(rocblas_start_device_memory_size_query(handle));
    EXPECT(trmv(16, nullptr) == rocblas_status_size_increased);
    OK(rocblas_stop_device_memory_size_query(handle, &needed));
    EXPECT(needed == 16 * sizeof(C));
    OK(rocblas_set_workspace(handle, factors, sizeof(C)));
    EXPECT(trmv(16, a) == rocblas_status_memory_error);
    // A product that would like more workspace does without.
    OK(rocblas_cgemv(handle, none, 1, n, c(alpha), a, 1, dx, 1, c(zero), y, 1));
    EXPECT(y.values()[0] == alpha * row.times(none, x)[0]);
}

// A long sum takes two kernels, with the handle's workspace between them.
static void threads_share_the_handle() {
    auto sum_many_times = [](float value) {
        const int n = 1 << 16;
        OnDevice<float> x(std::vector<float>(n, value));
        for (int round = 0; round < 10; round++) {
            float sum;
            OK(rocblas_sasum(handle, n, x, 1, &sum));
            EXPECT(sum == value * n);
        }
    };
    std::thread others[] = {std::thread(sum_many_times, 2), std::thread(sum_many_times, 3)};
    sum_many_times(1);
    for (auto& thread : others) thread.join();
}

int main() {
    OK(rocblas_create_handle(&handle));
    elementwise();
    reductions();
    threads_share_the_handle();
    rotations();
    general_products();
    for (auto fill : {rocblas_fill_upper, rocblas_fill_lower}) {
        hermitian_products_and_updates(fill);
        for (auto operation : operations)
            for (auto diagonal : {rocblas_diagonal_unit, rocblas_diagonal_non_unit})
                triangles(fill, operation, diagonal);
    }
    statuses_and_workspace();
    OK(rocblas_destroy_handle(handle));
    std::puts("all equal");
}
