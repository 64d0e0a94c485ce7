// The printing helpers that C++ programs for hipTensor expect.
#ifndef HIPTENSOR_UTILITY_HPP
#define HIPTENSOR_UTILITY_HPP

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "../hiptensor.h"
#include "types.hpp"

namespace hiptensor {
namespace detail {
template <typename T>
void print(std::ostream& out, const T& value) {
  out << static_cast<double>(value);
}
inline void print(std::ostream& out, const hipFloatComplex& z) { out << '(' << z.x << ',' << z.y << ')'; }
inline void print(std::ostream& out, const hipDoubleComplex& z) { out << '(' << z.x << ',' << z.y << ')'; }

template <typename T>
void join(std::ostream& out, const T* values, size_t count, const std::string& separator) {
  for (size_t i = 0; i < count; i++) print(i ? out << separator : out, values[i]);
}
}  // namespace detail
}  // namespace hiptensor

template <typename T>
void hiptensorPrintArrayElements(std::ostream& out, const T* values, size_t count) {
  hiptensor::detail::join(out, values, count, ", ");
}

template <typename T>
void hiptensorPrintVectorElements(const std::vector<T>& values, const std::string& separator = " ") {
  hiptensor::detail::join(std::cout, values.data(), values.size(), separator);
}

template <typename T>
void hiptensorPrintElementsToFile(std::ofstream& file, const T* values, size_t count,
                                  const std::string& separator = " ") {
  hiptensor::detail::join(file, values, count, separator);
}

#endif
