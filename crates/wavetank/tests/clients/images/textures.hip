// HIP's arrays, textures and surfaces, with random formats, modes and coordinates: textures [TRIALS [SEED]]
#include <hip/hip_runtime.h>

#include "reference.h"

#define HIP(call) EXPECT((call) == hipSuccess)
// Earlier surfaces are no images.
#define HAS_SURFACES (HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR >= 507)

enum Fetch { LINEAR, LINE, PLANE, VOLUME, LINES, PLANES, PITCHED, LEVEL, GRADIENT, GATHER, FETCHES };
constexpr int POINTS = 200;

template <class T> __global__ void fetch(Fetch how, hipTextureObject_t texture, const float4* points, uint4* results) {
  float4 p = points[threadIdx.x];
  T& result = *reinterpret_cast<T*>(results + threadIdx.x);
  switch (how) {
    case LINEAR: result = tex1Dfetch<T>(texture, int(p.x)); break;
    case LINE: result = tex1D<T>(texture, p.x); break;
    case VOLUME: result = tex3D<T>(texture, p.x, p.y, p.z); break;
    case LINES: result = tex1DLayered<T>(texture, p.x, int(p.y)); break;
    case PLANES: result = tex2DLayered<T>(texture, p.x, p.y, int(p.z)); break;
#if !defined(__gfx90a__) && HIP_VERSION_MAJOR >= 7
    case LEVEL: result = tex2DLod<T>(texture, p.x, p.y, threadIdx.x % 3); break;
    case GRADIENT: result = tex2DGrad<T>(texture, p.x, p.y, make_float2(p.y, 1), make_float2(0, p.x)); break;
    case GATHER: result = tex2Dgather<T>(texture, p.x, p.y, 1); break;
#endif
    default: result = tex2D<T>(texture, p.x, p.y);
  }
}

#if HAS_SURFACES
// Exchanges each texel with a colour.
__global__ void exchange(int axes, hipSurfaceObject_t surface, int texel_bytes, uint4* colours) {
  int x = threadIdx.x * texel_bytes, y = blockIdx.x, z = blockIdx.y;
  uint4 old, &colour = colours[threadIdx.x + blockDim.x * (y + gridDim.x * z)];
  if (axes == 1) surf1Dread(&old, surface, x), surf1Dwrite(colour, surface, x);
  if (axes == 2) surf2Dread(&old, surface, x, y), surf2Dwrite(colour, surface, x, y);
  if (axes == 3) surf3Dread(&old, surface, x, y, z), surf3Dwrite(colour, surface, x, y, z);
  colour = old;
}
#endif

template <class T> struct OnDevice {
  T* data;
  size_t count;
  OnDevice(const std::vector<T>& items) : count(items.size()) {
    HIP(hipMalloc(&data, count * sizeof(T)));
    HIP(hipMemcpy(data, items.data(), count * sizeof(T), hipMemcpyHostToDevice));
  }
  ~OnDevice() { HIP(hipFree(data)); }
  std::vector<T> read() const {
    std::vector<T> items(count);
    HIP(hipMemcpy(items.data(), data, count * sizeof(T), hipMemcpyDeviceToHost));
    return items;
  }
};

static Format random_format() {
  Number number = Number(below(5));
  int width = number == FLOAT ? 16 << below(2) : 8 << below(number < UNSIGNED ? 2 : 3), channels = 1 << below(3);
  bool srgb = number == UNORM && width == 8 && channels == 4 && below(2);
  return {number, std::string("rgba", channels), std::vector<int>(channels, width), srgb};
}

static hipChannelFormatDesc channels_of(const Format& format) {
  std::vector<int> widths = format.widths;
  widths.resize(4);
  auto kind =
      format.number == SNORM || format.number == SIGNED ? hipChannelFormatKindSigned : hipChannelFormatKindUnsigned;
  return hipCreateChannelDesc(widths[0], widths[1], widths[2], widths[3],
                              format.number == FLOAT ? hipChannelFormatKindFloat : kind);
}

// For HIP, layers are always the depth.
static hipExtent extent_of(const Image& image, size_t absent) {
  size_t depth = image.layered ? image.size[image.axes] : image.axes == 3 ? image.size[2] : absent;
  return make_hipExtent(image.size[0], image.axes > 1 ? image.size[1] : absent, depth);
}

static void copy(Image& image, hipArray_t array, hipMemcpyKind kind) {
  hipMemcpy3DParms copy = {};
  copy.extent = extent_of(image, 1), copy.kind = kind;
  // To HIP 5's copies, a 1D array's layers are rows.
  if (HIP_VERSION_MAJOR < 6) copy.extent = make_hipExtent(image.size[0], image.size[1], image.size[2]);
  bool is_upload = kind == hipMemcpyHostToDevice;
  (is_upload ? copy.dstArray : copy.srcArray) = array;
  (is_upload ? copy.srcPtr : copy.dstPtr) = {image.bytes.data(), image.row_bytes(), image.size[0], copy.extent.height};
  HIP(hipMemcpy3D(&copy));
}

static hipResourceDesc upload(Image& image, Fetch how) {
  hipResourceDesc resource = {};
  hipChannelFormatDesc channels = channels_of(image.format);
  void* memory;
  if (how == LINEAR) {
    HIP(hipMalloc(&memory, image.bytes.size()));
    HIP(hipMemcpy(memory, image.bytes.data(), image.bytes.size(), hipMemcpyHostToDevice));
    resource.resType = hipResourceTypeLinear, resource.res.linear = {memory, channels, image.bytes.size()};
  } else if (how == PITCHED) {
    size_t pitch, row = image.row_bytes();
    HIP(hipMallocPitch(&memory, &pitch, row, image.size[1]));
    HIP(hipMemcpy2D(memory, pitch, image.bytes.data(), row, row, image.size[1], hipMemcpyHostToDevice));
    resource.resType = hipResourceTypePitch2D,
    resource.res.pitch2D = {memory, channels, image.size[0], image.size[1], pitch};
  } else {
    HIP(hipMalloc3DArray(&resource.res.array.array, &channels, extent_of(image, 0),
                         image.layered ? hipArrayLayered : 0));
    copy(image, resource.res.array.array, hipMemcpyHostToDevice);
  }
  return resource;
}

static void expect_gathered(const Image& image, const Sampler& sampler, const Point& point, const Words& found) {
  auto x = image.around(sampler, 0, point[0]).first, y = image.around(sampler, 1, point[1]).first;
  Colour wanted = {image.at({x[0], y[1]})[0], image.at({x[1], y[1]})[0], image.at({x[1], y[0]})[0],
                   image.at({x[0], y[0]})[0]};
  image.expect_colour(found, wanted, {}, 4);
}

static void try_texture(const Image& image, const hipResourceDesc& resource, Fetch how, bool is_cdna2) {
  Sampler sampler = how == LINEAR ? Sampler{{EDGE}} : Sampler::random(image.format);
  // HIP refuses this on gfx90a.
  if (is_cdna2 && (image.layered || image.axes == 3)) sampler.linear = false;
  // A mirror would also turn the order of the four texels.
  if (how == GATHER) sampler = {{REPEAT, REPEAT}, true, true};
  hipTextureDesc settings = {};
  const hipTextureAddressMode modes[] = {hipAddressModeWrap, hipAddressModeClamp, hipAddressModeMirror,
                                         hipAddressModeBorder};
  for (int axis = 0; axis < 3; axis++) {
    // Earlier versions take the first axis's mode for all.
    if (HIP_VERSION_MAJOR >= 7 && axis > 0 && sampler.normalized && how != GATHER)
      sampler.addressing[axis] = Addressing(below(4));
    settings.addressMode[axis] = modes[sampler.addressing[axis]];
  }
  settings.filterMode = sampler.linear ? hipFilterModeLinear : hipFilterModePoint;
  settings.readMode = image.format.number < UNSIGNED ? hipReadModeNormalizedFloat : hipReadModeElementType;
  settings.normalizedCoords = sampler.normalized, settings.sRGB = image.format.srgb;
  hipTextureObject_t texture;
  HIP(hipCreateTextureObject(&texture, &resource, &settings, nullptr));

  std::vector<Point> points(POINTS);
  for (Point& point : points) {
    point = how == LINEAR ? Point{float(below(image.size[0]))} : image.random_point(sampler);
    if (how == GATHER) point = {(below(200) - 50.25f) / image.size[0], (below(200) - 50.25f) / image.size[1]};
  }
  OnDevice<Point> inputs(points);
  OnDevice<Words> outputs{std::vector<Words>(POINTS)};
  bool is_scalar = !image.format.is_integer() && how != GATHER && below(3) == 0;
  auto kernel = is_scalar ? fetch<float> : image.format.is_integer() ? fetch<uint4> : fetch<float4>;
  kernel<<<1, POINTS>>>(how, texture, reinterpret_cast<float4*>(inputs.data), reinterpret_cast<uint4*>(outputs.data));
  std::vector<Words> results = outputs.read();
  for (int index = 0; index < POINTS; index++) {
    if (how == GATHER) expect_gathered(image, sampler, points[index], results[index]);
    else image.expect_sample(sampler, points[index], results[index], is_scalar ? 1 : 4);
  }
  // After this call, HIP 5.2 crashes on the texture's array.
  if (HIP_VERSION_MAJOR >= 6) HIP(hipDestroyTextureObject(texture));
}

#if HAS_SURFACES
static void try_surface(Image& image, const hipResourceDesc& resource) {
  hipSurfaceObject_t surface;
  HIP(hipCreateSurfaceObject(&surface, &resource));
  std::vector<Words> stored(image.texels());
  for (Words& words : stored) words = image.format.random_words();
  OnDevice<Words> colours(stored);
  exchange<<<dim3(image.size[1], image.size[2]), image.size[0]>>>(image.axes, surface, image.format.bytes(),
                                                                  reinterpret_cast<uint4*>(colours.data));
  std::vector<Words> old = colours.read();
  for (size_t index = 0; index < old.size(); index++)
    image.expect_colour(old[index], image.format.colour(image.texel(index)), {}, 4);
  copy(image, resource.res.array.array, hipMemcpyDeviceToHost);
  for (size_t index = 0; index < old.size(); index++) image.format.expect_stored(image.texel(index), stored[index]);
  HIP(hipDestroySurfaceObject(surface));
}
#endif

int main(int count, char** arguments) {
  int trials = count > 1 ? atoi(arguments[1]) : 100, seed = count > 2 ? atoi(arguments[2]) : 0, surfaces = 0;
  hipDeviceProp_t gpu;
  HIP(hipGetDeviceProperties(&gpu, 0));
  bool is_cdna2 = strncmp(gpu.gcnArchName, "gfx90a", 6) == 0;
  for (int number = seed; number < seed + trials; number++) {
    generator.seed(number);
    Fetch how = Fetch(number % (is_cdna2 || HIP_VERSION_MAJOR < 7 ? LEVEL : FETCHES));
    trial = "trial " + std::to_string(number) + ", fetch " + std::to_string(how);
    Format format = random_format();
    // Buffers have no sRGB.
    format.srgb &= how != LINEAR;
    Image image(format,
                how == VOLUME                                  ? 3
                : how == LINEAR || how == LINE || how == LINES ? 1
                                                               : 2,
                how == LINES || how == PLANES);
    hipResourceDesc resource = upload(image, how);
    try_texture(image, resource, how, is_cdna2);
    if (resource.resType != hipResourceTypeArray) {
      HIP(hipFree(resource.res.linear.devPtr));
      continue;
    }
    Image back = image;
    std::fill(back.bytes.begin(), back.bytes.end(), 0);
    copy(back, resource.res.array.array, hipMemcpyDeviceToHost);
    EXPECT(back.bytes == image.bytes);
#if HAS_SURFACES
    // A surface has no normalized formats.
    if (!image.layered && format.number >= UNSIGNED) try_surface(image, resource), surfaces++;
#endif
    HIP(hipFreeArray(resource.res.array.array));
  }
  printf("%d textures and %d surfaces are right\n", trials, surfaces);
}
