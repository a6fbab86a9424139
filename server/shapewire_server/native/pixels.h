// Decoded pixels, and their conversion to other channels and types as TensorFlow does it.
#pragma once

#include <array>
#include <cmath>
#include <type_traits>

#include "span.h"

namespace shapewire {

enum class SampleType { kU8, kU16, kF32 };

// Calls `use` with a number of the sample's type.
template <class Use>
auto with_sample(SampleType type, Use use) {
  if (type == SampleType::kU8) return use(uint8_t());
  return type == SampleType::kU16 ? use(uint16_t()) : use(float());
}

inline size_t size_of(SampleType type) {
  return with_sample(type, [](auto sample) { return sizeof sample; });
}

struct Box {
  size_t top, left, height, width;
};

// What a format's samples mean, which matters only when they are converted.
struct Colours {
  bool is_inks = false;     // Four channels are CMYK, with 255 for no ink.
  uint32_t opaque = 255;    // The alpha of an image that has none.
  uint32_t widening = 256;  // Takes 8 bits to 16.
  double gamma = 1;         // Grey is mixed from the linear intensities.
};

// Rows of 1 to 4 interleaved channels: grey or RGB, and then maybe alpha. They may be unaligned.
struct Pixels {
  const uint8_t* data;
  size_t stride, height, width, channels;
  SampleType type;
  Colours colours = {};

  size_t pixel_bytes() const { return channels * size_of(type); }
  const uint8_t* row(size_t y) const { return data + y * stride; }

  Pixels cropped(Box box) const {
    require(box.top + box.height <= height && box.left + box.width <= width);
    const uint8_t* corner = row(box.top) + box.left * pixel_bytes();
    return {corner, stride, box.height, box.width, channels, type, colours};
  }
};

// Mixes grey with libpng's weights and roundings.
template <class Sample>
class GreyMixer {
 public:
  // Where 16 bits are then cut to 8, libpng applies the gamma to just the high 11.
  GreyMixer(double gamma, bool is_cut)
      : gamma_(gamma), is_linear_(0.95 <= gamma && gamma <= 1.05), ignored_bits_(is_cut ? 5 : 0) {
    for (uint32_t level = 0; level < 256 && kIsNarrow && !is_linear_; ++level) {
      to_linear_[level] = raised(level, inverse(gamma));
      from_linear_[level] = raised(level, inverse(inverse(gamma)));
    }
  }

  uint32_t operator()(uint32_t red, uint32_t green, uint32_t blue) const {
    if (red == green && green == blue) return red;
    if (is_linear_) return (weighted(red, green, blue) + (kIsNarrow ? 0 : kHalf)) >> 15;
    uint32_t mixed = (weighted(linear(red), linear(green), linear(blue)) + kHalf) >> 15;
    return kIsNarrow ? from_linear_[mixed] : raised(mixed, inverse(inverse(gamma_)));
  }

 private:
  static constexpr bool kIsNarrow = sizeof(Sample) == 1;
  static constexpr uint32_t kHalf = 1 << 14;

  static uint32_t weighted(uint32_t red, uint32_t green, uint32_t blue) {
    return 9797 * red + 19234 * green + 3737 * blue;
  }

  static double inverse(double gamma) { return std::round(1e5 / gamma) / 1e5; }

  uint32_t raised(uint32_t level, double power) const {
    constexpr uint32_t kMost = Sample(-1);
    double share = double(level >> ignored_bits_) / (kMost >> ignored_bits_);
    return uint32_t(kMost * std::pow(share, power) + 0.5);
  }

  uint32_t linear(uint32_t level) const {
    return kIsNarrow ? to_linear_[level] : raised(level, inverse(gamma_));
  }

  double gamma_;
  bool is_linear_;
  int ignored_bits_;
  std::array<uint32_t, 256> to_linear_, from_linear_;
};

template <class From, class To>
To rescaled(uint32_t sample, uint32_t widening) {
  constexpr bool kIsNarrow = sizeof(From) == 1;
  if constexpr (std::is_same_v<To, float>) {
    // PNG alone gets to floats by way of 16 bits.
    if (kIsNarrow && widening == 256) return float(sample) * float(1. / 255);
    return float(kIsNarrow ? sample * widening : sample) * float(1. / 65535);
  } else if constexpr (sizeof(To) == sizeof(From)) {
    return To(sample);
  } else {
    return To(kIsNarrow ? sample * widening : sample >> 8);
  }
}

template <class From, class To>
void convert_as(const Pixels& pixels, size_t channels, To* out) {
  const Colours colours = pixels.colours;
  const size_t stored = pixels.channels;
  const GreyMixer<From> grey_of(channels < 3 && stored >= 3 ? colours.gamma : 1,
                                sizeof(To) < sizeof(From));
  auto put = [&](uint32_t sample) { *out++ = rescaled<From, To>(sample, colours.widening); };
  for (size_t y = 0; y < pixels.height; ++y) {
    const uint8_t* pixel = pixels.row(y);
    auto at = [&](size_t channel) -> uint32_t {
      return load<From>(pixel + channel * sizeof(From));
    };
    for (size_t x = 0; x < pixels.width; ++x, pixel += stored * sizeof(From)) {
      uint32_t red = at(0), green = stored < 3 ? red : at(1), blue = stored < 3 ? red : at(2);
      uint32_t alpha = stored % 2 ? colours.opaque : at(stored - 1);
      if (colours.is_inks) {
        red = red * alpha / 255, green = green * alpha / 255, blue = blue * alpha / 255;
        alpha = colours.opaque;
      }
      if (channels < 3) {
        put(grey_of(red, green, blue));
      } else {
        put(red), put(green), put(blue);
      }
      if (channels % 2 == 0) put(alpha);
    }
  }
}

// Writes whole-number pixels to `out`, which must be aligned, with these channels and this type.
inline Pixels convert(const Pixels& pixels, size_t channels, SampleType type, Output out) {
  size_t stride = pixels.width * channels * size_of(type);
  require(pixels.type != SampleType::kF32 && out.size >= pixels.height * stride);
  with_sample(type, [&](auto sample) {
    auto* samples = reinterpret_cast<decltype(sample)*>(out.data);
    if (pixels.type == SampleType::kU8) convert_as<uint8_t>(pixels, channels, samples);
    else convert_as<uint16_t>(pixels, channels, samples);
  });
  return {out.data, stride, pixels.height, pixels.width, channels, type};
}

}  // namespace shapewire
