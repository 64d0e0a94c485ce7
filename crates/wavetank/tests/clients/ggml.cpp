// Computes small graphs on ggml's GPU back end and on its CPU back end, and compares them.
// See docs/results/compatibility.md.
// An argument picks the cases whose names contain it. The argument "blas" runs another set, whose work goes to rocBLAS.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

struct Case {
  std::string name;
  // On the root mean square of the difference, relative to that of the CPU's result.
  double bound;
  std::function<ggml_tensor*(ggml_context*)> build;
};

constexpr double F32_BOUND = 1e-5;
// The back ends round operands, and the GPU also sums, to 16 bits.
constexpr double HALF_BOUND = 5e-3;
// The GPU keeps the scales and sums of blocks in f16.
constexpr double QUANTISED_BOUND = 1e-3;

static Case matmul(ggml_type type, int columns) {
  // A GPU without int8 dot products multiplies quantised matrices in f16.
  double bound = type == GGML_TYPE_F32 ? F32_BOUND : HALF_BOUND;
  if (ggml_is_quantized(type) && columns == 1) bound = QUANTISED_BOUND;
  return {std::string(columns == 1 ? "matvec-" : "matmul-") + ggml_type_name(type), bound, [=](ggml_context* c) {
            ggml_tensor* weights = ggml_new_tensor_2d(c, type, 512, 72);
            ggml_tensor* activations = ggml_new_tensor_2d(c, GGML_TYPE_F32, 512, columns);
            return ggml_mul_mat(c, weights, ggml_set_name(activations, "activations"));
          }};
}

static Case softmax(int width) {
  return {"softmax-" + std::to_string(width), F32_BOUND, [=](ggml_context* c) {
            ggml_tensor* scores = ggml_new_tensor_3d(c, GGML_TYPE_F32, width, 5, 4);
            return ggml_soft_max_ext(c, scores, ggml_new_tensor_2d(c, GGML_TYPE_F16, width, 5), 0.5f, 8.0f);
          }};
}

static Case rope(const char* name, ggml_type type, int mode, float yarn) {
  return {name, type == GGML_TYPE_F32 ? F32_BOUND : HALF_BOUND, [=](ggml_context* c) {
            ggml_tensor* heads = ggml_new_tensor_3d(c, type, 128, 4, 19);
            ggml_tensor* positions = ggml_new_tensor_1d(c, GGML_TYPE_I32, 19);
            return ggml_rope_ext(c, heads, positions, nullptr, 96, mode, 512, 10000, 0.5f, yarn, 1, 32, 1);
          }};
}

static Case attention(int queries) {
  return {"attention-" + std::to_string(queries), HALF_BOUND, [=](ggml_context* c) {
            ggml_tensor* q = ggml_new_tensor_3d(c, GGML_TYPE_F32, 64, queries, 4);
            ggml_tensor* k = ggml_new_tensor_3d(c, GGML_TYPE_F16, 64, 256, 2);
            ggml_tensor* v = ggml_new_tensor_3d(c, GGML_TYPE_F16, 64, 256, 2);
            return ggml_flash_attn_ext(c, q, k, v, ggml_new_tensor_2d(c, GGML_TYPE_F16, 256, queries), 0.125f, 0, 0);
          }};
}

static std::vector<Case> cases() {
  std::vector<Case> all = {
      softmax(77),
      softmax(1024),
      rope("rope-f32", GGML_TYPE_F32, GGML_ROPE_TYPE_NORMAL, 0),
      rope("rope-neox-yarn-f16", GGML_TYPE_F16, GGML_ROPE_TYPE_NEOX, 1),
      attention(1),
      attention(64),
  };
  for (ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0,
                         GGML_TYPE_Q5_1, GGML_TYPE_Q8_0, GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K,
                         GGML_TYPE_Q6_K, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4})
    all.push_back(matmul(type, 1));
  for (ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_F32, GGML_TYPE_F16})
    all.push_back(matmul(type, 40));
  return all;
}

// Odd sizes keep ggml from its own kernels. If `weight_heads` is fewer than `heads`, it passes arrays of pointers.
static Case blas_matmul(const char* name, ggml_type type, int weight_heads, int heads) {
  return {std::string("blas-") + name + "-" + ggml_type_name(type), type == GGML_TYPE_F32 ? F32_BOUND : HALF_BOUND,
          [=](ggml_context* c) {
            ggml_tensor* weights = ggml_new_tensor_3d(c, type, 192, 75, weight_heads);
            return ggml_mul_mat(c, weights, ggml_new_tensor_3d(c, GGML_TYPE_F32, 192, 131, heads));
          }};
}

static std::vector<Case> blas_cases() {
  std::vector<Case> all;
  for (ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16}) {
    all.push_back(blas_matmul("matmul", type, 1, 1));
    all.push_back(blas_matmul("heads", type, 4, 4));
    all.push_back(blas_matmul("shared-heads", type, 2, 4));
  }
  all.push_back({"blas-outer-product", F32_BOUND, [](ggml_context* c) {
                   ggml_tensor* left = ggml_new_tensor_3d(c, GGML_TYPE_F32, 70, 33, 3);
                   return ggml_out_prod(c, left, ggml_new_tensor_3d(c, GGML_TYPE_F32, 45, 33, 3));
                 }});
  all.push_back({"blas-triangular-solve", F32_BOUND, [](ggml_context* c) {
                   ggml_tensor* lower = ggml_set_name(ggml_new_tensor_3d(c, GGML_TYPE_F32, 150, 150, 2), "invertible");
                   return ggml_solve_tri(c, lower, ggml_new_tensor_3d(c, GGML_TYPE_F32, 70, 150, 2), true, true, false);
                 }});
  return all;
}

// Positions count up; everything else is noise in the tensor's own format.
static void fill(ggml_tensor* tensor, std::mt19937& random) {
  std::vector<char> bytes(ggml_nbytes(tensor));
  if (tensor->type == GGML_TYPE_I32) {
    std::vector<int32_t> positions(ggml_nelements(tensor));
    std::iota(positions.begin(), positions.end(), 0);
    return ggml_backend_tensor_set(tensor, positions.data(), 0, bytes.size());
  }
  std::vector<float> values(ggml_nelements(tensor));
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  // The back ends quantise activations to 8 bits in different blocks, so choose values that lose nothing in either.
  if (std::string(tensor->name) == "activations")
    for (size_t i = 0; i < values.size(); i++) values[i] = (i % 32 ? std::round(values[i] * 127) : 127) / 128;
  if (std::string(tensor->name) == "invertible")
    for (int64_t row = 0, n = tensor->ne[0]; row < ggml_nrows(tensor); row++) values[row * n + row % n] += 16;
  ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

static std::vector<float> compute(const Case& test, ggml_backend_t backend) {
  ggml_context* context = ggml_init({1 << 20, nullptr, true});
  ggml_tensor* result = test.build(context);
  if (!ggml_backend_supports_op(backend, result))
    GGML_ABORT("%s lacks %s", ggml_backend_name(backend), test.name.c_str());
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, result);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
  GGML_ASSERT(buffer);
  std::mt19937 random;
  for (ggml_tensor* source : result->src)
    if (source) fill(source, random);
  GGML_ASSERT(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);

  std::vector<float> values(ggml_nelements(result));
  if (result->type == GGML_TYPE_F32) {
    ggml_backend_tensor_get(result, values.data(), 0, ggml_nbytes(result));
  } else {
    std::vector<ggml_fp16_t> halves(values.size());
    ggml_backend_tensor_get(result, halves.data(), 0, ggml_nbytes(result));
    ggml_fp16_to_fp32_row(halves.data(), values.data(), values.size());
  }
  ggml_backend_buffer_free(buffer);
  ggml_free(context);
  return values;
}

int main(int count, char** arguments) {
  ggml_backend_load_all();
  ggml_backend_t gpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_GPU, nullptr);
  ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
  if (!gpu || !cpu) {
    fprintf(stderr, "ggml found no %s back end\n", gpu ? "CPU" : "GPU");
    return 2;
  }

  int ran = 0, passed = 0;
  for (const Case& test : count > 1 && std::string(arguments[1]) == "blas" ? blas_cases() : cases()) {
    if (count > 1 && test.name.find(arguments[1]) == std::string::npos) continue;
    std::vector<float> got = compute(test, gpu), expected = compute(test, cpu);
    double difference = 0, size = 0;
    for (size_t i = 0; i < got.size(); i++) {
      difference += std::pow(double(got[i]) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    double error = std::sqrt(difference / size);
    bool ok = error <= test.bound;
    printf("%-6s %s: error %.1e, bound %.0e\n", ok ? "ok" : "FAILED", test.name.c_str(), error, test.bound);
    fflush(stdout);
    ran++;
    passed += ok;
  }
  printf("%d of %d passed\n", passed, ran);
  ggml_backend_free(gpu);
  ggml_backend_free(cpu);
  return ran && passed == ran ? 0 : 1;
}
