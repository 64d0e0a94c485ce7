// Code that is compiled, loaded and unloaded while the program runs.
#pragma once
#include <hip/hiprtc.h>

#include "cases.h"

// A module whose kernel `store` writes `value`. For values below 64, all differ in one byte of code.
inline std::vector<char> compile_store(int value) {
  const std::string source = "extern \"C\" __global__ void store(int* out) { *out = " + std::to_string(value) + "; }";
  hiprtcProgram program;
  size_t size;
  EXPECT(hiprtcCreateProgram(&program, source.c_str(), "store.hip", 0, nullptr, nullptr) == HIPRTC_SUCCESS);
  EXPECT(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_SUCCESS);
  EXPECT(hiprtcGetCodeSize(program, &size) == HIPRTC_SUCCESS);
  std::vector<char> code(size);
  EXPECT(hiprtcGetCode(program, code.data()) == HIPRTC_SUCCESS);
  return code;
}

// Loads a module, runs it, unloads it, and returns what it wrote.
inline int run_store(const std::vector<char>& code, int* out) {
  hipModule_t module;
  hipFunction_t store;
  void* arguments[] = {&out};
  HIP(hipModuleLoadData(&module, code.data()));
  HIP(hipModuleGetFunction(&store, module, "store"));
  HIP(hipModuleLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  HIP(hipDeviceSynchronize());
  HIP(hipModuleUnload(module));
  return *out;
}

CASE(reloaded_modules_run_their_own_code) {
  int* out = pinned_flag();
  const std::vector<char> modules[] = {compile_store(20), compile_store(21)};
  for (int round = 0; round < 20; round++) EXPECT(run_store(modules[round % 2], out) == 20 + round % 2);
}
