// Undoes the filters of a PNG's rows, in place.
#pragma once

#include "span.h"

namespace shapewire::png {

// Pixels are loaded eight bytes at a time, so this many must be readable after the last row.
constexpr size_t kSlackBytes = 8;

// A pixel's bytes, side by side. Each depends on its left neighbour, so no more can be done at
// once.
using Lanes = int16_t __attribute__((vector_size(16)));
using LaneBytes = uint8_t __attribute__((vector_size(16)));

inline Lanes lanes_at(const uint8_t* bytes) {
  using Halves = uint64_t __attribute__((vector_size(16)));
  auto narrow = LaneBytes(Halves{load<uint64_t>(bytes), 0});
  return Lanes(__builtin_shufflevector(narrow, LaneBytes{}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5,
                                       21, 6, 22, 7, 23));
}

// Adds `predict(left, above, above_left)` to each pixel.
template <size_t kPixelBytes, class Predict>
void add_predictions(Output row, const uint8_t* above, Predict predict) {
  using Narrow = uint8_t __attribute__((vector_size(8)));
  Lanes left{}, above_left{};
  for (size_t at = 0; at < row.size; at += kPixelBytes) {
    Lanes up = lanes_at(above + at);
    left = Lanes(LaneBytes(lanes_at(row.data + at)) + LaneBytes(predict(left, up, above_left)));
    above_left = up;
    auto bytes = __builtin_convertvector(left, Narrow);
    std::memcpy(row.data + at, &bytes, kPixelBytes);
  }
}

inline Lanes paeth(Lanes left, Lanes up, Lanes corner) {
  auto larger = [](Lanes a, Lanes b) { return a > b ? a : b; };
  auto size = [&](Lanes a) { return larger(a, -a); };
  Lanes from_left = size(up - corner), from_up = size(left - corner);
  Lanes from_corner = size(left + (up - corner - corner));
  Lanes nearer = from_up > from_corner ? corner : up;
  return from_left > (from_up < from_corner ? from_up : from_corner) ? nearer : left;
}

template <size_t kPixelBytes>
bool unfilter_as(uint8_t filter, Output row, const uint8_t* __restrict above) {
  switch (filter) {
    case 0: return true;
    case 1:
      add_predictions<kPixelBytes>(row, above, [](Lanes left, Lanes, Lanes) { return left; });
      return true;
    case 2:
      for (size_t at = 0; at < row.size; ++at) row[at] = uint8_t(row[at] + above[at]);
      return true;
    case 3:
      add_predictions<kPixelBytes>(row, above,
                                   [](Lanes left, Lanes up, Lanes) { return (left + up) >> 1; });
      return true;
    case 4:
      add_predictions<kPixelBytes>(row, above, [](auto... near) { return paeth(near...); });
      return true;
    default: return false;
  }
}

// Returns false if there is no such filter. A pixel of under a byte counts as one.
inline bool unfilter(uint8_t filter, size_t pixel_bytes, Output row, const uint8_t* above) {
  switch (pixel_bytes) {
    case 2: return unfilter_as<2>(filter, row, above);
    case 3: return unfilter_as<3>(filter, row, above);
    case 4: return unfilter_as<4>(filter, row, above);
    case 6: return unfilter_as<6>(filter, row, above);
    case 8: return unfilter_as<8>(filter, row, above);
    default: return unfilter_as<1>(filter, row, above);
  }
}

}  // namespace shapewire::png
