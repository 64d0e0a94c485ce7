// OpenCL's images, in every colour format that the GPU offers, with random modes and coordinates.
// Usage: opencl [TRIALS [SEED]]
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <map>
#include <set>

#include "reference.h"

#define CL(call) EXPECT((call) == CL_SUCCESS)

// Each kernel's name ends in the image's type and the colour's.
static const char* SOURCE = R"(
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#define PLACE (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0)
#define ACCESS(image, part, type, suffix) \
  kernel void load_##image##_##suffix(read_only image##_t it, global type* out) { \
    out[get_global_linear_id()] = read_image##suffix(it, (PLACE).part); } \
  kernel void store_##image##_##suffix(write_only image##_t it, global type* in) { \
    write_image##suffix(it, (PLACE).part, in[get_global_linear_id()]); }
#define SAMPLE(image, part, type, suffix) ACCESS(image, part, type, suffix) \
  kernel void sample_##image##_##suffix(read_only image##_t it, global type* out, sampler_t how) { \
    out[get_global_id(0)] = read_image##suffix(it, how, as_float4(out[get_global_id(0)]).part); }
#define EACH(what, image, part) what(image, part, float4, f) what(image, part, int4, i) what(image, part, uint4, ui)
EACH(ACCESS, image1d_buffer, x) EACH(SAMPLE, image1d, x) EACH(SAMPLE, image1d_array, xy)
EACH(SAMPLE, image2d, xy) EACH(SAMPLE, image2d_array, xyzw) EACH(SAMPLE, image3d, xyzw)
)";

struct Shape {
  const char* name;
  cl_mem_object_type type;
  int axes;
  bool layered, in_buffer;
};

static const Shape SHAPES[] = {
    {"image1d_buffer", CL_MEM_OBJECT_IMAGE1D_BUFFER, 1, false, true},
    {"image1d", CL_MEM_OBJECT_IMAGE1D, 1, false, false},
    {"image1d_array", CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, true, false},
    {"image2d", CL_MEM_OBJECT_IMAGE2D, 2, false, false},
    {"image2d", CL_MEM_OBJECT_IMAGE2D, 2, false, true},
    {"image2d_array", CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, true, false},
    {"image3d", CL_MEM_OBJECT_IMAGE3D, 3, false, false},
};

static const size_t ORIGIN[3] = {};
static cl_device_id gpu;
static cl_context context;
static cl_command_queue queue;
static cl_program program;

static Format format_of(cl_image_format format) {
  static const std::map<cl_channel_order, std::string> orders = {
      {CL_R, "r"},       {CL_A, "a"},       {CL_RG, "rg"},      {CL_RA, "ra"},       {CL_RGBA, "rgba"},
      {CL_BGRA, "bgra"}, {CL_ARGB, "argb"}, {CL_sRGBA, "rgba"}, {CL_INTENSITY, "I"}, {CL_LUMINANCE, "L"},
  };
  static const std::map<cl_channel_type, std::pair<Number, int>> types = {
      {CL_UNORM_INT8, {UNORM, 8}},       {CL_UNORM_INT16, {UNORM, 16}},       {CL_SNORM_INT8, {SNORM, 8}},
      {CL_SNORM_INT16, {SNORM, 16}},     {CL_HALF_FLOAT, {FLOAT, 16}},        {CL_FLOAT, {FLOAT, 32}},
      {CL_SIGNED_INT8, {SIGNED, 8}},     {CL_SIGNED_INT16, {SIGNED, 16}},     {CL_SIGNED_INT32, {SIGNED, 32}},
      {CL_UNSIGNED_INT8, {UNSIGNED, 8}}, {CL_UNSIGNED_INT16, {UNSIGNED, 16}}, {CL_UNSIGNED_INT32, {UNSIGNED, 32}},
  };
  if (format.image_channel_data_type == CL_UNORM_INT_101010) return {UNORM, "bgrx", {10, 10, 10, 2}};
  EXPECT(orders.count(format.image_channel_order) && types.count(format.image_channel_data_type));
  std::string order = orders.at(format.image_channel_order);
  auto [number, width] = types.at(format.image_channel_data_type);
  return {number, order, std::vector<int>(order.size(), width), format.image_channel_order == CL_sRGBA};
}

static cl_image_format random_format(const Shape& shape) {
  std::vector<cl_image_format> formats(400);
  cl_uint count;
  CL(clGetSupportedImageFormats(context, CL_MEM_READ_ONLY, shape.type, formats.size(), formats.data(), &count));
  for (;;) {
    cl_image_format format = formats[below(count)];
    // Depth has kernel types of its own. The runtime lists sRGB for buffers, and then refuses it.
    bool is_depth = format.image_channel_order == CL_DEPTH || format.image_channel_order == 0x10be;
    if (!is_depth && !(format.image_channel_order == CL_sRGBA && shape.type == CL_MEM_OBJECT_IMAGE1D_BUFFER))
      return format;
  }
}

// Runs a kernel that reads or replaces one colour for each work-item.
static void run(std::string verb, const Shape& shape, const Format& format, cl_mem image, std::array<size_t, 3> grid,
                std::vector<Words>& colours, cl_sampler sampler = nullptr) {
  std::string name = verb + "_" + shape.name +
                     (format.number == SIGNED     ? "_i"
                      : format.number == UNSIGNED ? "_ui"
                                                  : "_f");
  cl_kernel kernel = clCreateKernel(program, name.c_str(), nullptr);
  size_t bytes = colours.size() * sizeof(Words);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, colours.data(), nullptr);
  CL(clSetKernelArg(kernel, 0, sizeof image, &image));
  CL(clSetKernelArg(kernel, 1, sizeof buffer, &buffer));
  if (sampler) CL(clSetKernelArg(kernel, 2, sizeof sampler, &sampler));
  CL(clEnqueueNDRangeKernel(queue, kernel, 3, nullptr, grid.data(), nullptr, 0, nullptr, nullptr));
  CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, colours.data(), 0, nullptr, nullptr));
  CL(clReleaseMemObject(buffer));
  CL(clReleaseKernel(kernel));
}

// An image in a buffer gets its texels through that, so the layout must be the one that the pitch promises.
static cl_mem upload(const Shape& shape, cl_image_format format, const Image& image) {
  cl_image_desc settings = {shape.type, image.size[0], image.size[1], image.size[2],
                            image.layered ? image.size[image.axes] : 0};
  if (shape.in_buffer) {
    size_t pitch = ((image.size[0] + 255) / 256 + below(2)) * 256 * image.format.bytes();
    std::vector<uint8_t> rows(pitch * image.size[1]);
    for (size_t y = 0; y < image.size[1]; y++)
      memcpy(&rows[y * pitch], image.texel(y * image.size[0]), image.row_bytes());
    settings.buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, rows.size(), rows.data(), nullptr);
    if (shape.axes == 2) settings.image_row_pitch = pitch;
  }
  cl_int status;
  cl_mem memory = clCreateImage(context, CL_MEM_READ_WRITE, &format, &settings, nullptr, &status);
  CL(status);
  if (shape.in_buffer) CL(clReleaseMemObject(settings.buffer));
  else
    CL(clEnqueueWriteImage(queue, memory, CL_TRUE, ORIGIN, image.size.data(), 0, 0, image.bytes.data(), 0, nullptr,
                           nullptr));
  return memory;
}

static void download(cl_mem memory, Image& image) {
  CL(clEnqueueReadImage(queue, memory, CL_TRUE, ORIGIN, image.size.data(), 0, 0, image.bytes.data(), 0, nullptr,
                        nullptr));
}

static void try_sampling(const Shape& shape, const Image& image, cl_mem memory) {
  Sampler sampler = Sampler::random(image.format);
  const cl_addressing_mode modes[] = {CL_ADDRESS_REPEAT, CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_MIRRORED_REPEAT,
                                      CL_ADDRESS_CLAMP};
  const cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS,
                                              sampler.normalized,
                                              CL_SAMPLER_ADDRESSING_MODE,
                                              modes[sampler.addressing[0]],
                                              CL_SAMPLER_FILTER_MODE,
                                              cl_filter_mode(sampler.linear ? CL_FILTER_LINEAR : CL_FILTER_NEAREST),
                                              0};
  cl_sampler made = clCreateSamplerWithProperties(context, properties, nullptr);
  std::vector<Point> points(200);
  for (Point& point : points) {
    point = image.random_point(sampler);
    if (image.layered) point[image.axes] += below(4) / 4.0;
  }
  std::vector<Words> colours(points.size());
  memcpy(colours.data(), points.data(), points.size() * sizeof(Point));
  run("sample", shape, image.format, memory, {points.size(), 1, 1}, colours, made);
  for (size_t index = 0; index < points.size(); index++) image.expect_sample(sampler, points[index], colours[index]);
  CL(clReleaseSampler(made));
}

// RDNA 1's descriptors have no pitch. The runtime then works on a second image, but crashes in a copy or a fill.
static bool has_stand_in(const Shape& shape) {
  char name[64];
  CL(clGetDeviceInfo(gpu, CL_DEVICE_NAME, sizeof name, name, nullptr));
  return shape.in_buffer && shape.axes == 2 && strncmp(name, "gfx101", 6) == 0;
}

static void try_copying(const Shape& shape, cl_image_format format, const Image& image, cl_mem memory) {
  Image other = image;
  std::fill(other.bytes.begin(), other.bytes.end(), 0);
  cl_mem copy = upload(shape, format, other);
  CL(clEnqueueCopyImage(queue, memory, copy, ORIGIN, ORIGIN, image.size.data(), 0, nullptr, nullptr));
  download(copy, other);
  for (size_t index = 0; index < image.texels(); index++)
    EXPECT(image.format.colour(other.texel(index)) == image.format.colour(image.texel(index)));
  CL(clReleaseMemObject(copy));
}

static void try_writing(const Shape& shape, Image& image, cl_mem memory) {
  std::vector<Words> colours(image.texels());
  for (Words& words : colours) words = image.format.random_words();
  run("store", shape, image.format, memory, image.size, colours);
  download(memory, image);
  for (size_t index = 0; index < colours.size(); index++)
    image.format.expect_stored(image.texel(index), colours[index]);
  // The runtime fills a 1D buffer with a colour that it converts on the host, and does not saturate.
  if (shape.type == CL_MEM_OBJECT_IMAGE1D_BUFFER || has_stand_in(shape)) return;
  trial += ", filled";
  CL(clEnqueueFillImage(queue, memory, colours[0].data(), ORIGIN, image.size.data(), 0, nullptr, nullptr));
  download(memory, image);
  for (size_t index = 0; index < colours.size(); index++) image.format.expect_stored(image.texel(index), colours[0]);
}

int main(int count, char** arguments) {
  int trials = count > 1 ? atoi(arguments[1]) : 100, seed = count > 2 ? atoi(arguments[2]) : 0;
  cl_platform_id platform;
  CL(clGetPlatformIDs(1, &platform, nullptr));
  CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &gpu, nullptr));
  context = clCreateContext(nullptr, 1, &gpu, nullptr, nullptr, nullptr);
  queue = clCreateCommandQueueWithProperties(context, gpu, nullptr, nullptr);
  program = clCreateProgramWithSource(context, 1, &SOURCE, nullptr, nullptr);
  CL(clBuildProgram(program, 1, &gpu, "-cl-std=CL2.0", nullptr, nullptr));
  std::set<std::pair<int, int>> formats;
  for (int number = seed; number < seed + trials; number++) {
    generator.seed(number);
    const Shape& shape = SHAPES[number % std::size(SHAPES)];
    trial = "trial " + std::to_string(number) + ", " + shape.name + (shape.in_buffer ? " in a buffer" : "");
    cl_image_format format = random_format(shape);
    formats.insert({format.image_channel_order, format.image_channel_data_type});
    Image image(format_of(format), shape.axes, shape.layered);
    cl_mem memory = upload(shape, format, image);
    std::vector<Words> colours(image.texels());
    run("load", shape, image.format, memory, image.size, colours);
    for (size_t index = 0; index < colours.size(); index++)
      image.expect_colour(colours[index], image.format.colour(image.texel(index)), {}, 4);
    if (shape.type != CL_MEM_OBJECT_IMAGE1D_BUFFER) try_sampling(shape, image, memory);
    if (!has_stand_in(shape)) try_copying(shape, format, image, memory);
    // Writing sRGB is an extension.
    if (!image.format.srgb) try_writing(shape, image, memory);
    CL(clReleaseMemObject(memory));
  }
  printf("%d images of %zu formats are right\n", trials, formats.size());
}
