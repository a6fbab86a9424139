// The lengths at the front of a string list: one 32-bit varint each.
#pragma once

#include <tuple>

#include "span.h"

namespace shapewire {

constexpr int64_t kLengthIsCut = -1, kLengthIsTooLarge = -2;

// Reads one length and moves past it, or else returns one of the two faults above.
inline int64_t read_length(const uint8_t*& p, const uint8_t* end) {
  int64_t length = 0;
  for (int count = 0; count < 5; ++count) {
    if (p + count == end) return kLengthIsCut;
    length |= int64_t(p[count] & 0x7f) << 7 * count;
    if (p[count] < 0x80) {
      if (length >> 32) break;
      p += count + 1;
      return length;
    }
  }
  return kLengthIsTooLarge;
}

// Continues the running sum in offsets[0] through the rest of `offsets`, while whole lengths last.
// Returns the lengths and bytes read, and whether the next length is too large.
inline std::tuple<size_t, size_t, bool> decode_lengths(Input data, OutputNumbers offsets) {
  require(offsets.size > 0);
  const uint8_t* p = data.begin();
  int64_t sum = offsets[0], length = 0;
  size_t count = 0;
  while (count + 1 < offsets.size && (length = read_length(p, data.end())) >= 0) {
    if (__builtin_add_overflow(sum, length, &sum)) return {count, p - data.begin(), true};
    offsets[++count] = sum;
  }
  return {count, p - data.begin(), length == kLengthIsTooLarge};
}

// Writes the differences of `offsets` while they fit 32 bits. Returns the lengths and bytes
// written.
inline std::tuple<size_t, size_t> encode_lengths(Numbers offsets, Output out) {
  require(offsets.size > 0 && out.size >= 5 * (offsets.size - 1));
  uint8_t* p = out.begin();
  size_t count = 0;
  for (; count + 1 < offsets.size; ++count) {
    uint64_t length = uint64_t(offsets[count + 1]) - uint64_t(offsets[count]);
    if (length >> 32) break;
    for (; length > 0x7f; length >>= 7) *p++ = uint8_t(length | 0x80);
    *p++ = uint8_t(length);
  }
  return {count, p - out.begin()};
}

}  // namespace shapewire
