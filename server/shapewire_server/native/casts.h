// Casts the numbers of an Example's lists to other types. Each cast returns how many fit.
#pragma once

#include "numbers.h"

namespace shapewire {

template <size_t kSize>
size_t cast_integers_to(Numbers values, const NumberFormat& format, uint8_t* out) {
  const uint64_t mask = ~uint64_t{0} >> (64 - format.bits);
  const uint64_t lift = format.kind == NumberKind::kSigned ? format.sign_bit() : 0;
  for (size_t i = 0; i < values.size; ++i) {
    if (uint64_t(values[i]) + lift > mask) return i;
    store(out + i * kSize, uint64_t(values[i]) & mask, kSize);
  }
  return values.size;
}

// A u64 takes the bits as they are.
inline size_t cast_integers(Numbers values, const NumberFormat& format, Output out) {
  require(out.size >= values.size * format.size());
  switch (format.size()) {
    case 1: return cast_integers_to<1>(values, format, out.data);
    case 2: return cast_integers_to<2>(values, format, out.data);
    case 4: return cast_integers_to<4>(values, format, out.data);
    default: return cast_integers_to<8>(values, format, out.data);
  }
}

// Rounds to a narrower float. False if it does not fit: a finite number never becomes infinite.
inline bool narrow_float(float value, const NumberFormat& format, uint64_t& bits) {
  const uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (!std::isfinite(value)) {
    uint64_t pattern = std::isnan(value) ? format.nan : format.infinity;
    bits = sign | pattern;
    return pattern != 0;
  }
  bits = round_to(std::abs(double(value)), format, [] { return 0; });
  return add_sign(sign, format, bits);
}

inline size_t cast_floats(Input floats, const NumberFormat& format, Output out) {
  const size_t count = floats.size / 4, size = format.size();
  require(out.size >= count * size);
  for (size_t i = 0; i < count; ++i) {
    auto value = load<float>(&floats[4 * i]);
    uint64_t bits = bits_of(double(value));
    if (size < 8 && !narrow_float(value, format, bits)) return i;
    store(&out[i * size], bits, size);
  }
  return count;
}

}  // namespace shapewire
