// Which part of an image goes where in the result. A resumed run must see the same random crops
// and flips, so the draws and their order must never change.
#pragma once

#include <algorithm>

#include "permutation.h"
#include "pixels.h"

namespace shapewire {

enum class Fit { kStretch, kPad, kCenterCrop, kRandomCrop };

// The random numbers of one feature of one item.
class Draws {
 public:
  Draws(uint64_t key, int64_t item) : numbers_{key ^ SplitMix64{uint64_t(item)}.next()} {}

  double between(double low, double high) {
    return low + (high - low) * std::ldexp(double(numbers_.next() >> 11), -53);
  }

  size_t below(size_t count) { return numbers_.below(count); }

 private:
  SplitMix64 numbers_;
};

// Returns `share` of each side of the largest centred box whose width is `aspect` of its height.
inline Box center_crop(size_t height, size_t width, double aspect, double share) {
  constexpr double kSlack = 1e-9;  // So that 0.29 of 100 is 29.
  auto side = [&](size_t own, double most) {
    return std::clamp(size_t(share * std::min(double(own), most) + kSlack), size_t(1), own);
  };
  size_t rows = side(height, double(width) / aspect),
         columns = side(width, double(height) * aspect);
  return {(height - rows) / 2, (width - columns) / 2, rows, columns};
}

// Draws a share of the area, and a log-uniform aspect. After ten that do not fit, takes the centre.
inline Box random_crop(size_t height, size_t width, double least, double most, Draws& draws) {
  constexpr double kWidest = 4. / 3;
  for (int tries = 0; tries < 10; ++tries) {
    double area = double(height * width) * draws.between(least, most);
    double aspect = std::pow(kWidest, draws.between(-1, 1));
    auto rows = size_t(std::sqrt(area / aspect) + 0.5),
         columns = size_t(std::sqrt(area * aspect) + 0.5);
    if (rows && columns && rows <= height && columns <= width) {
      size_t top = draws.below(height - rows + 1);
      return {top, draws.below(width - columns + 1), rows, columns};
    }
  }
  double aspect = std::clamp(double(width) / double(height), 1 / kWidest, kWidest);
  return center_crop(height, width, aspect, 1);
}

// Returns where an image lies in a padded one, with the roundings of tf.image.resize_with_pad.
inline Box within_padding(size_t height, size_t width, size_t all_rows, size_t all_columns) {
  float ratio = std::max(float(width) / float(all_columns), float(height) / float(all_rows));
  auto place = [&](size_t own, size_t all) {
    float exact = float(own) / ratio;
    size_t side = std::clamp(size_t(exact), size_t(1), all);
    return std::pair(std::min(size_t(std::max(0.f, (float(all) - exact) / 2)), all - side), side);
  };
  auto [top, rows] = place(height, all_rows);
  auto [left, columns] = place(width, all_columns);
  return {top, left, rows, columns};
}

}  // namespace shapewire
