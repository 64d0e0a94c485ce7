// What rocBLAS 5 adds, used as rocSOLVER uses it. The compiler, and not our table, spells the C++ symbols.
#include <cstring>
#include <memory>

#include "support.h"

template <class R> struct rocblas_complex_num { R x, y; };
template <class T, class = void> struct rocblas_real_t_impl { using type = float; };
template <class T> using real_t = typename rocblas_real_t_impl<T>::type;
using Z = rocblas_complex_num<float>;

// A pointer comes with its offset, its increment or leading dimension, and its stride.
#define ARRAY(pointer) pointer, long, int, long
template <class T, class U>
rocblas_status rocblas_internal_scal_batched_template(rocblas_handle, int, const U*, long, ARRAY(T* const*), int);
template <class T, class U>
rocblas_status rocblas_internal_dotc_template(rocblas_handle, int, ARRAY(const T*), ARRAY(const T*), int, T*, U*);
template <class T>
rocblas_status rocblas_internal_gemv_template(rocblas_handle, rocblas_operation, int, int, const T*, long,
                                              ARRAY(const T*), ARRAY(const T*), const T*, long, ARRAY(T*), int, T*);
template <class T>
rocblas_status rocblas_internal_herk_template(rocblas_handle, rocblas_fill, rocblas_operation, int, int,
                                              const real_t<T>*, ARRAY(const T*), const real_t<T>*, ARRAY(T*), int);
template <class T>
rocblas_status rocblas_internal_trtri_template(rocblas_handle, rocblas_fill, rocblas_diagonal, int, ARRAY(const T*), long,
                                               ARRAY(T*), long, int, int, T*);
rocblas_status rocblas_internal_set_data_ptr(rocblas_handle, std::shared_ptr<void>&);
rocblas_status rocblas_internal_get_data_ptr(rocblas_handle, std::shared_ptr<void>&);
const hipDeviceProp_t* rocblas_internal_get_device_prop(rocblas_handle);

static void it_is_release_5() {
    char version[99], build[99];
    rocblas_atomics_mode atomics;
    OK(rocblas_get_version_string(version, sizeof version));
    OK(rocblas_get_commit_hash_string(build, sizeof build));
    OK(rocblas_get_atomics_mode(handle, &atomics));
    EXPECT(ROCBLAS_VERSION_MAJOR == 5 && std::strncmp(version, "5.2.0.", 6) == 0 && std::strcmp(version + 6, build) == 0);
    EXPECT(atomics == rocblas_atomics_not_allowed);
    EXPECT(std::strncmp(rocblas_internal_get_device_prop(handle)->gcnArchName, "gfx90a", 6) == 0);
}

static void syrk_ex_sums_in_the_wider_type() {
    // In f32, the first 1 would be lost.
    OnDevice<float> a({4096, 1}), sum({1});
    const double one = 1;
    const auto f32 = rocblas_datatype_f32_r, f64 = rocblas_datatype_f64_r;
    OK(rocblas_syrk_ex(handle, rocblas_fill_lower, rocblas_operation_none, 1, 2, &one, a, f32, 1, &one, sum, f32, 1, f64));
    EXPECT(sum.values()[0] == 4096 * 4096 + 2);
}

static void a_handle_shares_its_data_until_it_ends() {
    rocblas_handle own;
    OK(rocblas_create_handle(&own));
    std::shared_ptr<void> first = std::make_shared<int>(1), second = std::make_shared<int>(2), found = first;
    std::weak_ptr<void> watcher = second;
    OK(rocblas_internal_set_data_ptr(own, first));
    OK(rocblas_internal_set_data_ptr(own, second));
    second.reset();
    OK(rocblas_internal_get_data_ptr(own, found));
    EXPECT(first.use_count() == 1 && *(int*)found.get() == 2);
    found.reset();
    EXPECT(watcher.use_count() == 1);
    OK(rocblas_destroy_handle(own));
    EXPECT(watcher.expired());
}

static void each_problem_has_its_own_factors() {
    const int m = 5, n = 3, offset = 2, stride = 20;
    Vector a = numbers(2 * stride), x = numbers(2 * stride), y = numbers(2 * stride);
    const Vector alphas = {0, poison, alpha}, betas = {1, beta};
    OnDevice<C> da(a), dx(x), dy(y), dalphas(alphas), dbetas(betas);
    OK(rocblas_internal_gemv_template<Z>(handle, rocblas_operation_none, m, n, dalphas, 2, da, offset, m, stride, dx, 1, 2,
                                         stride, dbetas, 1, dy, 3, 1, stride, 2, nullptr));
    for (int i = 0; i < m; i++) {
        C& out = y[stride + 3 + i] *= beta;
        for (int j = 0; j < n; j++) out += alpha * a[stride + offset + i + j * m] * x[stride + 1 + 2 * j];
    }
    EXPECT(dy.values() == y);

    // Beside an array of pointers, a stride means nothing.
    OnDevice<Z*> pointers({(Z*)dx, (Z*)dy});
    OK((rocblas_internal_scal_batched_template<Z, Z>(handle, m, dbetas, 1, pointers, offset, 1, 999, 2)));
    for (int i = 0; i < m; i++) y[offset + i] *= beta;
    EXPECT(dx.values() == x && dy.values() == y);
}

static void a_long_sum_needs_none_of_the_workspace() {
    const int n = 9000;
    Vector x = numbers(n + 1);
    OnDevice<C> dx(x), result({poison});
    OK((rocblas_internal_dotc_template<Z, Z>(handle, n, dx, 0, 1, 0, dx, 1, 1, 0, 1, result, nullptr)));
    C sum = 0;
    for (int i = 0; i < n; i++) sum += conj(x[i]) * x[i + 1];
    EXPECT(result.values()[0] == sum);
}

static void blocks_of_one_matrix_are_told_apart_by_their_offsets() {
    const int n = 3, k = 2;
    Vector a = numbers(n * (k + n));
    OnDevice<C> da(a);
    OnDevice<float> factors({-1, 0});
    OK(rocblas_internal_herk_template<Z>(handle, rocblas_fill_lower, rocblas_operation_none, n, k, factors, da, 0, n, 0,
                                         (float*)factors + 1, da, n * k, n, 0, 1));
    for (int j = 0; j < n; j++)
        for (int i = j; i < n; i++) a[i + (k + j) * n] = -(a[i] * conj(a[j]) + a[i + n] * conj(a[j + n]));
    EXPECT(da.values() == a);
}

int main(int count, char**) {
    OK(rocblas_create_handle(&handle));
    if (count > 1) {
        OnDevice<float> a({1, 1});
        rocblas_internal_trtri_template<float>(handle, rocblas_fill_lower, rocblas_diagonal_unit, 1, a, 0, 1, 0, 1, a, 0, 1, 0,
                                               1, 1, 2, nullptr);
        return 0;
    }
    it_is_release_5();
    syrk_ex_sums_in_the_wider_type();
    a_handle_shares_its_data_until_it_ends();

    // hipSOLVER gives the handle just the memory that rocSOLVER asks for, and rocSOLVER borrows it all.
    OnDevice<char> workspace(std::vector<char>(64));
    rocblas_device_malloc_base* loan;
    OK(rocblas_set_workspace(handle, workspace, 64));
    OK(rocblas_device_malloc_alloc(handle, &loan, 1, size_t(64)));
    OK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
    each_problem_has_its_own_factors();
    a_long_sum_needs_none_of_the_workspace();
    blocks_of_one_matrix_are_told_apart_by_their_offsets();
    OK(rocblas_device_malloc_free(loan));
    OK(rocblas_destroy_handle(handle));
    std::puts("all equal");
}
