cmake_minimum_required(VERSION 3.16)
project(hiptensor_samples C)

find_package(hiptensor 2.0 REQUIRED)

foreach(sample contraction trinary_contraction permutation elementwise reduction)
  add_executable(${sample} ${sample}.c)
  target_link_libraries(${sample} PRIVATE hiptensor::hiptensor m)
endforeach()
