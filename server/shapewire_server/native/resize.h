// Resizes as tf.image.resize does: in float32, with half-pixel centres, and rows before columns.
// The order of the arithmetic is part of the result, so build this with -ffp-contract=off.
#pragma once

#include <algorithm>
#include <vector>

#include "pixels.h"

namespace shapewire {

enum class ResizeMethod { kBilinear, kNearest, kBicubic, kLanczos3, kArea };

// How each output position along one axis is mixed from `count` neighbouring input positions.
class Taps {
 public:
  size_t count;
  std::vector<size_t> starts;
  std::vector<float> weights;

  Taps(size_t from, size_t to, ResizeMethod method, bool antialias, bool is_mirrored)
      : starts(to), from_(from), method_(method) {
    // TensorFlow has one kernel that can antialias, and older ones that round their steps
    // otherwise.
    is_general_ = method == ResizeMethod::kLanczos3 || (antialias && method != ResizeMethod::kArea);
    step_ = is_general_ ? float(1. / (float(to) / float(from))) : float(from) / float(to);
    spread_ = antialias ? std::max(step_, 1.f) : 1.f;
    std::vector<Reach> reaches(to);
    count = 1;
    for (size_t at = 0; at < to; ++at) {
      reaches[at] = reach_of(is_mirrored ? to - 1 - at : at);
      count = std::max(count, reaches[at].stop - reaches[at].start);
    }
    weights.resize(to * count);
    for (size_t at = 0; at < to; ++at) {
      starts[at] = std::min(reaches[at].start, from - count);
      weigh(reaches[at], &weights[at * count + reaches[at].start - starts[at]]);
    }
  }

 private:
  struct Reach {
    size_t start, stop;
    float low, high;  // An area's edges. For a kernel, both are its centre.
  };

  Reach reach_of(size_t at) const {
    if (method_ == ResizeMethod::kArea) {
      float low = float(at) * step_, high = float(at + 1) * step_;
      return {inside(std::floor(low)), inside(std::ceil(high) - 1) + 1, low, high};
    }
    float centre = (float(at) + 0.5f) * step_;
    if (!is_general_ && method_ == ResizeMethod::kBicubic) {  // That kernel is a table of 1,024.
      centre = std::nearbyint((centre - 0.5f) * 1024) / 1024 + 0.5f;
    }
    float radius = method_ == ResizeMethod::kBilinear  ? 1
                   : method_ == ResizeMethod::kBicubic ? 2
                                                       : 3;
    float first = std::ceil(centre - radius * spread_ - 0.5f);
    float last = std::floor(centre + radius * spread_ - 0.5f);
    // A position at the very edge of the kernel has no weight, and would only widen every reach.
    if (first < last && kernel(first, centre) == 0) first += 1;
    if (first < last && kernel(last, centre) == 0) last -= 1;
    return {inside(first), inside(last) + 1, centre, centre};
  }

  size_t inside(float position) const {
    return std::min(size_t(std::max(position, 0.f)), from_ - 1);
  }

  void weigh(Reach reach, float* out) const {
    if (method_ == ResizeMethod::kArea) return weigh_area(reach, out);
    float sum = 0;
    for (size_t at = reach.start; at < reach.stop; ++at) {
      sum += out[at - reach.start] = kernel(float(at), reach.low);
    }
    // Past 2^24 positions a float may miss them all.
    if (!(sum > 0)) out[0] = sum = 1;
    for (size_t at = 0; at < reach.stop - reach.start; ++at) out[at] *= 1.f / sum;
  }

  // TensorFlow divides by the step and not by the sum, whose rounding shows in 16 bits.
  void weigh_area(Reach reach, float* out) const {
    if (!(reach.low < reach.high)) {  // Past 2^24 positions, a float may not tell the edges apart.
      out[0] = 1;
      return;
    }
    for (size_t at = size_t(reach.low); at < size_t(std::ceil(reach.high)); ++at) {
      float overlap = std::min(float(at + 1), reach.high) - std::max(float(at), reach.low);
      bool holds_all = float(at) < reach.low && float(at + 1) > reach.high;
      out[std::min(at, reach.stop - 1) - reach.start] += holds_all ? 1 : overlap / step_;
    }
  }

  float kernel(float position, float centre) const {
    float x = std::abs((position + 0.5f - centre) * (1.f / spread_));
    if (method_ == ResizeMethod::kBilinear) return std::max(0.f, 1.f - x);
    if (method_ == ResizeMethod::kBicubic) {  // Keys's, with a = -0.5.
      if (x < 1) return (1.5f * x - 2.5f) * x * x + 1.f;
      return x < 2 ? ((-0.5f * x + 2.5f) * x - 4.f) * x + 2.f : 0;
    }
    constexpr float kPi = 3.14159265359f;
    if (x > 3 || x <= 1e-3f) return x > 3 ? 0 : 1;
    return 3.f * std::sin(kPi * x) * std::sin(kPi * x / 3.f) / (kPi * kPi * x * x);
  }

  size_t from_;
  ResizeMethod method_;
  bool is_general_;
  float step_, spread_;
};

// Where resized pixels go. They have the channels and type of their source.
struct Canvas {
  uint8_t* data;
  size_t stride, height, width;
};

namespace resizing {

using Pixel = float __attribute__((vector_size(16)));  // Lanes past the last channel are ignored.

// A tap of no weight adds nothing, even where a float image is infinite, as depth maps can be.
template <class Sample, class Value>
Value weighted(float weight, Value value) {
  return std::is_same_v<Sample, float> && weight == 0 ? Value{} : weight * value;
}

// Adds `kRows` weighted rows to `sums`, or with `kStarts`, to nothing.
template <class Sample, size_t kRows, bool kStarts>
void add_rows(const uint8_t* __restrict rows, size_t stride, const float* __restrict weights,
              size_t length, float* __restrict sums) {
  for (size_t at = 0; at < length; ++at) {
    auto term = [&](size_t row) {
      float value = float(load<Sample>(rows + row * stride + at * sizeof(Sample)));
      return weighted<Sample>(weights[row], value);
    };
    float sum = kStarts ? term(0) : sums[at] + term(0);
    for (size_t row = 1; row < kRows; ++row) sum += term(row);
    sums[at] = sum;
  }
}

template <class Sample>
void mix_rows(const Pixels& pixels, const Taps& down, size_t y, float* sums) {
  const uint8_t* rows = pixels.row(down.starts[y]);
  const float* weights = &down.weights[y * down.count];
  size_t length = pixels.width * pixels.channels, stride = pixels.stride;
  size_t done = down.count == 1 ? 1 : 2 + down.count % 2;
  if (done == 1) add_rows<Sample, 1, true>(rows, stride, weights, length, sums);
  if (done == 2) add_rows<Sample, 2, true>(rows, stride, weights, length, sums);
  if (done == 3) add_rows<Sample, 3, true>(rows, stride, weights, length, sums);
  for (; done < down.count; done += 2) {
    add_rows<Sample, 2, false>(rows + done * stride, stride, weights + done, length, sums);
  }
}

// Columns are mixed in this many rows at once, which share the weights and hide each other's waits.
constexpr size_t kBand = 4;

struct Band {
  size_t stride;
  std::vector<float> samples;

  explicit Band(size_t length) : stride(length + 4), samples(kBand * stride) {}
  float* row(size_t at) { return &samples[at * stride]; }
};

// A `kCount` of 0 takes any number of taps. The usual small ones gain much by being unrolled.
template <class Sample, size_t kCount>
void mix_columns(Band& from, size_t channels, const Taps& across, Band& to) {
  const size_t count = kCount ? kCount : across.count, stride = from.stride, out_stride = to.stride;
  const float *weights = across.weights.data(), *samples = from.row(0);
  float* out = to.row(0);
  for (size_t start : across.starts) {
    const float* pixel = samples + start * channels;
    auto at = [&](size_t row) {
      return load<Pixel>(reinterpret_cast<const uint8_t*>(pixel + row * stride));
    };
    Pixel sums[kBand];
    for (size_t row = 0; row < kBand; ++row) sums[row] = weighted<Sample>(weights[0], at(row));
    for (size_t tap = 1; tap < count; ++tap) {
      pixel += channels;
      for (size_t row = 0; row < kBand; ++row) sums[row] += weighted<Sample>(weights[tap], at(row));
    }
    for (size_t row = 0; row < kBand; ++row) {
      std::memcpy(out + row * out_stride, &sums[row], sizeof(Pixel));
    }
    out += channels, weights += count;
  }
}

template <class Sample>
void round_row(const float* __restrict row, size_t length, Sample* __restrict out) {
  if constexpr (std::is_same_v<Sample, float>) {
    std::copy_n(row, length, out);
  } else {
    // Adding this leaves the nearest whole number, with ties to even, in the float's low bits.
    constexpr float kShift = 3 << 22;
    constexpr int32_t kMost = Sample(-1);
    for (size_t at = 0; at < length; ++at) {
      out[at] = Sample(std::clamp(int32_t(bits_of(row[at] + kShift) - bits_of(kShift)), 0, kMost));
    }
  }
}

template <class Sample>
void mix(const Pixels& pixels, const Taps& down, const Taps& across, Canvas canvas) {
  size_t channels = pixels.channels;
  Band mixed_down(pixels.width * channels), done(canvas.width * channels);
  for (size_t top = 0; top < canvas.height; top += kBand) {
    size_t rows = std::min(kBand, canvas.height - top);
    for (size_t y = 0; y < rows; ++y) mix_rows<Sample>(pixels, down, top + y, mixed_down.row(y));
    switch (across.count) {
      case 2: mix_columns<Sample, 2>(mixed_down, channels, across, done); break;
      case 3: mix_columns<Sample, 3>(mixed_down, channels, across, done); break;
      default: mix_columns<Sample, 0>(mixed_down, channels, across, done);
    }
    for (size_t y = 0; y < rows; ++y) {
      auto* out = reinterpret_cast<Sample*>(canvas.data + (top + y) * canvas.stride);
      round_row(done.row(y), canvas.width * channels, out);
    }
  }
}

#ifdef __x86_64__
template <class Sample>
__attribute__((target("avx2"), flatten)) void mix_with_avx2(const Pixels& pixels, const Taps& down,
                                                            const Taps& across, Canvas canvas) {
  mix<Sample>(pixels, down, across, canvas);
}
#endif

// Copies the nearest pixels, bit for bit.
inline void pick(const Pixels& pixels, bool flips, Canvas canvas) {
  auto nearest = [](size_t at, size_t from, size_t to) {
    if (from == to) return at;
    return std::min(size_t((float(at) + 0.5f) * (float(from) / float(to))), from - 1);
  };
  size_t size = pixels.pixel_bytes();
  bool takes_whole_rows = !flips && pixels.width == canvas.width;
  std::vector<size_t> columns(takes_whole_rows ? 0 : canvas.width);
  for (size_t x = 0; x < columns.size(); ++x) {
    columns[x] = size * nearest(flips ? canvas.width - 1 - x : x, pixels.width, canvas.width);
  }
  for (size_t y = 0; y < canvas.height; ++y) {
    const uint8_t* row = pixels.row(nearest(y, pixels.height, canvas.height));
    uint8_t* out = canvas.data + y * canvas.stride;
    if (takes_whole_rows) std::memcpy(out, row, canvas.width * size);
    for (size_t column : columns) {
      if (size == 3) std::memcpy(out, row + column, 3);  // A constant size spares the call.
      else std::memcpy(out, row + column, size);
      out += size;
    }
  }
}

}  // namespace resizing

// Fills the canvas, which must be aligned. Pixels of its own size are copied exactly.
inline void resize(const Pixels& pixels, ResizeMethod method, bool antialias, bool flips,
                   Canvas canvas) {
  bool is_same_size = pixels.height == canvas.height && pixels.width == canvas.width;
  if (is_same_size || method == ResizeMethod::kNearest)
    return resizing::pick(pixels, flips, canvas);
  Taps down(pixels.height, canvas.height, method, antialias, false);
  Taps across(pixels.width, canvas.width, method, antialias, flips);
#ifdef __x86_64__
  if (pixels.type == SampleType::kU8 && __builtin_cpu_supports("avx2")) {
    return resizing::mix_with_avx2<uint8_t>(pixels, down, across, canvas);
  }
#endif
  with_sample(pixels.type,
              [&](auto sample) { resizing::mix<decltype(sample)>(pixels, down, across, canvas); });
}

}  // namespace shapewire
