// CRC-32C, also of a range that several workers read between them.
#pragma once

#include "span.h"

namespace shapewire {

class Crc32c {
 public:
  // Takes the address of the crc32c library's function of this name.
  explicit Crc32c(uintptr_t crc32c_extend)
      : extend_(reinterpret_cast<uint32_t (*)(uint32_t, const uint8_t*, size_t)>(crc32c_extend)) {}

  uint32_t extend(uint32_t crc, Input data) const { return extend_(crc, data.data, data.size); }

  // Joins the CRCs of two adjacent ranges. Each byte of the second multiplies the first by x^8.
  static uint32_t join(uint32_t first, uint32_t second, uint64_t second_size) {
    for (uint32_t power = kOne >> 8; second_size; second_size >>= 1, power = times(power, power)) {
      if (second_size & 1) first = times(first, power);
    }
    return first ^ second;
  }

 private:
  // Polynomials have their lowest power in the highest bit.
  static constexpr uint32_t kOne = 1u << 31, kModulus = 0x82f63b78;

  static uint32_t times(uint32_t a, uint32_t b) {
    uint32_t product = 0;
    for (; a; a <<= 1, b = b & 1 ? b >> 1 ^ kModulus : b >> 1) {
      if (a & kOne) product ^= b;
    }
    return product;
  }

  uint32_t (*extend_)(uint32_t, const uint8_t*, size_t);
};

}  // namespace shapewire
