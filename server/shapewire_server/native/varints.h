// Reads and writes packed lists of varints, as 64-bit integers.
#pragma once

#include <algorithm>

#include "protobuf.h"

namespace shapewire {

constexpr uint64_t kHighBits = 0x8080808080808080;

// A bit for each of 64 bytes: whether a varint ends there.
inline uint64_t varint_ends(const uint8_t* p) {
  uint64_t ends = 0;
  for (int word = 0; word < 8; ++word) {
    ends |= ((~load<uint64_t>(p + 8 * word) & kHighBits) * 0x0002040810204081 >> 56) << 8 * word;
  }
  return ends;
}

// These two decode the varint that starts a word, and that must end within the word.
inline uint64_t short_varint(uint32_t word) {
  uint32_t last = ~word & uint32_t(kHighBits);
  word &= last ^ (last - 1);
  word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
  return (word & 0x3fff) | (word >> 16) << 14;
}

inline uint64_t long_varint(uint64_t word) {
  uint64_t last = ~word & kHighBits;
  word &= last ^ (last - 1);
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0xfffffff) | (word >> 32) << 28;
}

// Reads while `out` has room, and moves `p` and `out` on. False if a varint is cut or too long.
//
// A loop that tests each byte mispredicts on most values whose lengths vary. This finds the ends
// of 64 bytes at once, and then decodes each value with no branch.
inline bool read_varints(const uint8_t*& start, const uint8_t* end, uint8_t*& target,
                         const uint8_t* out_end) {
  const uint8_t* p = start;
  uint8_t* out = target;
  while (p != end && out != out_end) {
    if (end - p >= 64 + 8 && out_end - out >= 64 * 8) {
      uint64_t ends = varint_ends(p), goes_on = ~ends;
      uint64_t twice = goes_on & goes_on >> 1, four_times = twice & twice >> 2;
      size_t at = 0;
      if (!goes_on) {  // Each takes one byte.
        for (; at < 64; ++at, out += 8) store(out, p[at], 8);
      } else if (!four_times) {  // None takes more than four.
        for (; ends; at = size_t(__builtin_ctzll(ends)) + 1, ends &= ends - 1, out += 8) {
          store(out, short_varint(load<uint32_t>(p + at)), 8);
        }
      } else {
        for (size_t next; ends; at = next, ends &= ends - 1, out += 8) {
          next = size_t(__builtin_ctzll(ends)) + 1;
          uint64_t value = long_varint(load<uint64_t>(p + at));
          const uint8_t* own = p + at;
          if (next - at > 8 && !read_varint(own, end, value)) return false;
          store(out, value, 8);
        }
        if (!at) return false;  // None ends in these 64 bytes.
      }
      p += at;
    } else {
      uint64_t value;
      if (end - p >= 8 && (~load<uint64_t>(p) & kHighBits)) {
        value = long_varint(load<uint64_t>(p));
        p += __builtin_ctzll(~load<uint64_t>(p) & kHighBits) / 8 + 1;
      } else if (!read_varint(p, end, value)) {
        return false;
      }
      store(out, value, 8);
      out += 8;
    }
  }
  start = p;
  target = out;
  return true;
}

inline size_t varint_bytes(uint64_t value) {
  return size_t(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

inline uint8_t* write_varint(uint64_t value, uint8_t* out) {
  for (; value > 0x7f; value >>= 7) *out++ = uint8_t(value | 0x80);
  *out++ = uint8_t(value);
  return out;
}

// Returns the end of what it wrote. `out` needs 10 bytes for each value.
//
// A block of values under 2^28 is encoded with no branch, by a loop that compilers vectorise.
inline uint8_t* write_varints(Input values, uint8_t* out) {
  constexpr size_t kBlock = 64;
  uint32_t words[kBlock], sizes[kBlock];
  for (size_t first = 0, total = values.size / 8; first < total; first += kBlock) {
    const size_t count = std::min(kBlock, total - first);
    auto value = [block = &values[8 * first]](size_t i) { return load<uint64_t>(block + 8 * i); };
    uint64_t all_bits = 0;
    for (size_t i = 0; i < count; ++i) all_bits |= value(i);
    if (all_bits >> 28) {
      for (size_t i = 0; i < count; ++i) out = write_varint(value(i), out);
      continue;
    }
    for (size_t i = 0; i < count; ++i) {
      const auto v = int32_t(value(i));
      const int32_t second = -(v > 0x7f), third = -(v > 0x3fff), fourth = -(v > 0x1fffff);
      // Each sum moves the higher groups of seven bits up by one.
      int32_t word = v + (v & ~0x7f);
      word += word & ~0x7fff;
      word += word & ~0x7fffff;
      words[i] = uint32_t(word | (second & 0x80) | (third & 0x8000) | (fourth & 0x800000));
      sizes[i] = uint32_t(1 - second - third - fourth);
    }
    for (size_t i = 0; i < count; out += sizes[i++]) store(out, words[i], 4);
  }
  return out;
}

}  // namespace shapewire
