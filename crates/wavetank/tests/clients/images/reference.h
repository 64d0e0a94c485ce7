// Images on the host, by the formulas of the OpenCL C specification ("Image Addressing and Filtering"). HIP's
// documentation of texture fetching gives the same ones, and adds that a filter's weights have 8 fractional bits.
#pragma once
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, trial.c_str()), exit(1)))

// What is being tried, for messages.
static std::string trial;
static std::mt19937 generator;

static int below(int count) { return generator() % count; }
static double between(double least, double most) { return least + (most - least) * (generator() / 4294967296.0); }

enum Number { UNORM, SNORM, UNSIGNED, SIGNED, FLOAT };
enum Addressing { REPEAT, EDGE, MIRROR, BORDER };

using Colour = std::array<double, 4>;
// A colour as a kernel has it: four floats or four integers.
using Words = std::array<uint32_t, 4>;
using Point = std::array<float, 4>;

struct Format {
  Number number;
  // The components from the lowest bit up: r, g, b, a, Intensity, Luminance, or x for padding.
  std::string order;
  std::vector<int> widths;
  bool srgb = false;

  bool is_integer() const { return number == UNSIGNED || number == SIGNED; }
  bool has_alpha() const { return order.find_first_of("aI") != std::string::npos; }
  size_t bytes() const {
    size_t bits = 0;
    for (int width : widths) bits += width;
    return bits / 8;
  }
  double most(int width) const { return std::ldexp(1, width - (number == SNORM || number == SIGNED)) - 1; }

  double decode(uint32_t bits, int width) const {
    double integer = bits > most(width) ? bits - std::ldexp(1, width) : bits;
    if (is_integer()) return integer;
    if (number != FLOAT) return std::max(integer / most(width), -1.0);
    int fraction_bits = width == 16 ? 10 : 23, bias = width == 16 ? 15 : 127;
    int exponent = bits >> fraction_bits & (2 * bias + 1);
    double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
    return (bits >> (width - 1) ? -1 : 1) * std::ldexp(fraction + (exponent != 0), std::max(exponent, 1) - bias);
  }

  Colour colour(const uint8_t* texel) const {
    Colour colour = {0, 0, 0, 1};
    unsigned __int128 bits = 0;
    memcpy(&bits, texel, bytes());
    for (size_t index = 0; index < order.size(); bits >>= widths[index++]) {
      double value = decode(bits & ((1ull << widths[index]) - 1), widths[index]);
      char name = order[index];
      if (srgb && name != 'a') value = value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
      for (int channel = 0; channel < 4; channel++)
        if (name == "rgba"[channel] || name == 'I' || (name == 'L' && channel < 3)) colour[channel] = value;
    }
    return colour;
  }

  double value(uint32_t word) const { return Format{is_integer() ? number : FLOAT}.decode(word, 32); }

  // For a store: often beyond what the format holds.
  Words random_words() const {
    Words words;
    for (auto& word : words) {
      float real = number == FLOAT ? between(-500, 500) : between(-1.3, 1.3);
      memcpy(&word, &real, 4);
      if (is_integer()) word = int32_t(generator()) >> below(32);
    }
    return words;
  }

  // Stores saturate. A normalized number may be 0.6 of a step off, and a half may be truncated.
  void expect_stored(const uint8_t* texel, const Words& words) const {
    Colour found = colour(texel);
    for (size_t index = 0; index < order.size(); index++) {
      if (order[index] == 'x') continue;
      size_t channel = std::string("rgba").find(order[index] < 'a' ? 'r' : order[index]);
      double wanted = value(words[channel]), top = most(widths[index]), slack = 0;
      if (is_integer()) wanted = std::clamp(wanted, number == SIGNED ? -top - 1 : 0, top);
      else if (number != FLOAT) wanted = std::clamp(wanted, number == SNORM ? -1.0 : 0.0, 1.0), slack = 0.6 / top;
      else if (widths[index] == 16) slack = std::abs(wanted) / 1024;
      EXPECT(std::abs(found[channel] - wanted) <= slack);
    }
  }
};

struct Sampler {
  Addressing addressing[3];
  bool normalized, linear;

  // Only normalized coordinates repeat, and integers aren't filtered.
  static Sampler random(const Format& format) {
    bool normalized = below(2);
    Addressing mode = normalized ? Addressing(below(4)) : below(2) ? EDGE : BORDER;
    Sampler sampler{{mode, mode, mode}, normalized, !format.is_integer() && below(2)};
    trial += ", addressing " + std::to_string(mode) + (normalized ? ", normalized" : "") +
             (sampler.linear ? ", linear" : "");
    return sampler;
  }
};

struct Image {
  Format format;
  int axes;
  bool layered;
  // Layers follow the last axis.
  std::array<size_t, 3> size = {1, 1, 1};
  std::vector<uint8_t> bytes;

  Image(Format format, int axes, bool layered) : format(format), axes(axes), layered(layered) {
    for (int axis = 0; axis < axes; axis++) size[axis] = 1 + below(below(3) ? 9 : axes == 3 ? 24 : 150);
    if (layered) size[axes] = 1 + below(5);
    bytes.resize(texels() * format.bytes());
    for (auto& byte : bytes) byte = generator();
    // Floats are of moderate size.
    for (size_t step = format.widths[0] / 8, top = step - 1; format.number == FLOAT && top < bytes.size(); top += step)
      bytes[top] = (bytes[top] & 0x80) | (0x3c + below(8));
    trial += ", " + std::to_string(axes) + (layered ? "D array of " : "D of ") + std::to_string(size[0]) + "x" +
             std::to_string(size[1]) + "x" + std::to_string(size[2]) + ", " + format.order +
             std::to_string(format.widths[0]) + " of number " + std::to_string(format.number);
  }

  size_t texels() const { return size[0] * size[1] * size[2]; }
  size_t row_bytes() const { return size[0] * format.bytes(); }
  const uint8_t* texel(size_t index) const { return &bytes[index * format.bytes()]; }

  Colour at(std::array<long, 3> place) const {
    for (int axis = 0; axis < 3; axis++)
      if (size_t(place[axis]) >= size[axis]) return {0, 0, 0, format.has_alpha() ? 0.0 : 1.0};
    return format.colour(texel(place[0] + size[0] * (place[1] + size[1] * place[2])));
  }

  // Inside, at the edges, or several images away. Where rounding would decide the texel, it is exact or avoided.
  Point random_point(const Sampler& sampler) const {
    Point point = {};
    for (int axis = 0; axis < axes; axis++) {
      long length = size[axis], whole = below(3) ? below(length + 2) - 1 : below(7 * length) - 3 * length;
      double place = whole + (below(2) ? between(0.02, 0.98) : (below(15) + sampler.normalized) / 16.0);
      point[axis] = sampler.normalized ? place / length : place;
    }
    if (layered) point[axes] = below(size[axes] + 2) - 1;
    return point;
  }

  // The two texels around a coordinate, and the weight of the second.
  std::pair<std::array<long, 2>, double> around(const Sampler& sampler, int axis, double coordinate) const {
    long length = size[axis];
    Addressing mode = sampler.addressing[axis];
    if (mode == REPEAT) coordinate -= std::floor(coordinate);
    if (mode == MIRROR) coordinate = std::abs(coordinate - 2 * std::rint(coordinate / 2));
    double place = coordinate * (sampler.normalized ? length : 1) - (sampler.linear ? 0.5 : 0);
    std::array<long, 2> texels = {long(std::floor(place)), long(std::floor(place)) + 1};
    for (long& texel : texels) {
      if (mode == REPEAT) texel = (texel + length) % length;
      else if (mode != BORDER) texel = std::clamp(texel, 0l, length - 1);
    }
    return {texels, sampler.linear ? place - std::floor(place) : 0};
  }

  void expect_colour(const Words& found, const Colour& wanted, const Colour& slack, int channels) const {
    for (int channel = 0; channel < channels; channel++) {
      double value = format.value(found[channel]), rounding = format.is_integer() ? 0 : format.srgb ? 2e-6 : 2e-7;
      if (std::abs(value - wanted[channel]) <= slack[channel] + rounding * std::abs(wanted[channel])) continue;
      fprintf(stderr, "channel %d is %.9g, not %.9g\n%s\n", channel, value, wanted[channel], trial.c_str());
      exit(1);
    }
  }

  void expect_sample(const Sampler& sampler, const Point& point, const Words& found, int channels = 4) const {
    Colour sum = {}, least, most, slack;
    least.fill(INFINITY), most.fill(-INFINITY);
    bool has_exact_weights = !sampler.normalized;
    for (int corner = 0; corner < (sampler.linear ? 1 << axes : 1); corner++) {
      std::array<long, 3> place = {};
      double weight = 1;
      for (int axis = 0; axis < axes; axis++) {
        auto [texels, fraction] = around(sampler, axis, point[axis]);
        place[axis] = texels[corner >> axis & 1];
        weight *= corner >> axis & 1 ? fraction : 1 - fraction;
        has_exact_weights &= std::fmod(fraction * 256, 1) == 0;
      }
      if (layered) place[axes] = std::clamp<long>(std::rint(point[axes]), 0, size[axes] - 1);
      Colour colour = at(place);
      for (int channel = 0; channel < 4; channel++) {
        sum[channel] += weight * colour[channel];
        least[channel] = std::min(least[channel], colour[channel]),
        most[channel] = std::max(most[channel], colour[channel]);
      }
    }
    // Each weight may be half a step off.
    for (int channel = 0; channel < 4; channel++)
      slack[channel] = (most[channel] - least[channel]) * (has_exact_weights ? 1e-6 : axes * 1.05 / 512);
    size_t length = trial.size();
    for (float coordinate : point) trial += " " + std::to_string(coordinate);
    expect_colour(found, sum, slack, channels);
    trial.resize(length);
  }
};
