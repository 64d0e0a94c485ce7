// What the test programs share: checks, operands, and copies of them on the device.
#pragma once

#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

using C = std::complex<float>;
using Vector = std::vector<C>;

#define EXPECT(condition) ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))
#define OK(call) EXPECT((call) == 0)

static rocblas_handle handle;
static const C alpha(2, -1), beta(-1, 3), zero, poison(NAN, NAN);
static const rocblas_operation operations[] = {
    rocblas_operation_none, rocblas_operation_transpose, rocblas_operation_conjugate_transpose};

static auto* c(const C& value) { return (const rocblas_float_complex*)&value; }

static Vector numbers(size_t count) {
    Vector values(count);
    for (C& value : values) value = C(std::rand() % 5 - 2, std::rand() % 5 - 2);
    return values;
}

// A copy on the device, with the increment given. The gaps hold NaNs.
template <class T> struct OnDevice {
    std::vector<T> host;
    long count, step;
    void* address;

    OnDevice(const std::vector<T>& values, long step = 1) : count(values.size()), step(step) {
        host.resize((count - 1) * std::abs(step) + 1);
        if constexpr (std::is_constructible_v<T, float>) host.assign(host.size(), T(NAN));
        for (long i = 0; i < count; i++) at(i) = values[i];
        OK(hipMalloc(&address, host.size() * sizeof(T)));
        OK(hipMemcpy(address, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice));
    }
    ~OnDevice() { OK(hipFree(address)); }
    T& at(long i) { return host[step < 0 ? (i + 1 - count) * step : i * step]; }
    std::vector<T> values() {
        OK(hipMemcpy(host.data(), address, host.size() * sizeof(T), hipMemcpyDeviceToHost));
        std::vector<T> values;
        for (long i = 0; i < count; i++) values.push_back(at(i));
        return values;
    }
    template <class Element> operator Element*() const { return (Element*)address; }
};
