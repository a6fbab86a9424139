// The shuffle of a data set. Users keep positions in its order, so it must never change.
#pragma once

#include <utility>

#include "span.h"

namespace shapewire {

struct SplitMix64 {
  uint64_t state;

  uint64_t next() {
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  size_t below(size_t count) {
    return size_t(static_cast<unsigned __int128>(next()) * count >> 64);
  }
};

// Fisher and Yates's shuffle, from the top down.
inline void permute(uint64_t state, OutputNumbers items) {
  SplitMix64 numbers{state};
  for (size_t count = items.size; count > 1; --count) {
    std::swap(items[count - 1], items[numbers.below(count)]);
  }
}

}  // namespace shapewire
