// Parses one element's text into its bits, rounding once.
//
// Nothing here checks for the end of the text. Callers make sure that it ends in a character that
// no number has, such as a newline.
#pragma once

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <algorithm>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>

#include "span.h"

namespace shapewire {

enum class NumberKind { kPred, kSigned, kUnsigned, kFloat };
enum class Parsed { kOk, kMalformed, kOutOfRange };

struct NumberFormat {
  NumberKind kind = NumberKind::kFloat;
  int bits = 0;  // Of one part, in a complex number.
  bool is_complex = false;
  // The rest describes floats. A pattern is 0 where the type has no such value.
  int mantissa_bits = 0;
  int min_exponent = 0;
  uint64_t largest = 0;
  uint64_t infinity = 0;
  uint64_t nan = 0;
  bool has_sign_and_zero = true;
  // In HLO, nan(0x1) gives the whole mantissa. Elsewhere, as in strtof, the quiet bit is added.
  bool has_exact_nan_payloads = false;

  size_t part_size() const { return size_t(bits + 7) / 8; }
  size_t size() const { return part_size() << is_complex; }
  uint64_t sign_bit() const { return uint64_t{1} << (bits - 1); }
};

using Cursor = const uint8_t*;

// Every power of ten that a double holds exactly.
constexpr double kPowersOfTen[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

inline bool is_digit(uint8_t c) { return uint8_t(c - '0') < 10; }
inline bool is_space(uint8_t c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline bool is_letter(uint8_t c) { return uint8_t((c | 0x20) - 'a') < 26; }
inline bool is_hex_digit(uint8_t c) { return is_digit(c) || uint8_t((c | 0x20) - 'a') < 6; }

inline bool accept(Cursor& p, char c) {
  if (*p != c) return false;
  ++p;
  return true;
}

inline bool accept_word(Cursor& p, const char* lower_case) {
  Cursor q = p;
  for (; *lower_case; ++lower_case, ++q) {
    if ((*q | 0x20) != *lower_case) return false;
  }
  p = q;
  return true;
}

// Returns whether the sign was a minus.
inline bool accept_sign(Cursor& p) {
  bool negative = *p == '-';
  p += negative | (*p == '+');
  return negative;
}

inline void skip_blanks(Cursor& p) {
  while (*p == ' ' || *p == '\t') ++p;
}

inline Parsed parse_magnitude(Cursor& p, uint64_t& value) {
  if (!is_digit(*p)) return Parsed::kMalformed;
  bool overflow = false;
  for (value = *p++ - '0'; is_digit(*p); ++p) {
    overflow |= __builtin_mul_overflow(value, 10, &value);
    overflow |= __builtin_add_overflow(value, *p - '0', &value);
  }
  return overflow ? Parsed::kOutOfRange : Parsed::kOk;
}

inline Parsed parse_integer(Cursor& p, const NumberFormat& format, uint64_t& bits) {
  if (format.kind == NumberKind::kPred) {
    bits = accept_word(p, "true");
    if (bits || accept_word(p, "false")) return Parsed::kOk;
  }
  bool negative = accept_sign(p);
  uint64_t magnitude;
  if (Parsed parsed = parse_magnitude(p, magnitude); parsed != Parsed::kOk) return parsed;
  uint64_t mask = ~uint64_t{0} >> (64 - format.bits);
  uint64_t most = negative ? 0 : mask;
  if (format.kind == NumberKind::kSigned) most = (mask >> 1) + negative;
  bits = (negative ? 0 - magnitude : magnitude) & mask;
  return magnitude <= most ? Parsed::kOk : Parsed::kOutOfRange;
}

// The process's own locale may write a decimal comma. This is made at import, since making it on
// first use would take a lock, which a forked child could inherit held.
inline const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", locale_t{});

inline double strtod_rounding(int direction, Cursor start, Cursor end) {
  std::string text(start, end);
  std::fesetround(direction);
  double value = strtod_l(text.c_str(), nullptr, kPlainLocale);
  std::fesetround(FE_TONEAREST);
  return value;
}

// Reads the optional exponent after `mark`. Far past any float's range, it stops growing.
inline bool parse_exponent(Cursor& p, char mark, int64_t& exponent) {
  exponent = 0;
  if ((*p | 0x20) != mark) return true;
  bool negative = accept_sign(++p);
  if (!is_digit(*p)) return false;
  for (; is_digit(*p); ++p) exponent = std::min<int64_t>(exponent * 10 + (*p - '0'), 1LL << 50);
  if (negative) exponent = -exponent;
  return true;
}

inline bool parse_hex(Cursor& p, double& value) {
  Cursor start = p;
  size_t digits = 0;
  for (p += 2; is_hex_digit(*p); ++p) ++digits;
  if (accept(p, '.')) {
    for (; is_hex_digit(*p); ++p) ++digits;
  }
  int64_t exponent;
  if (!digits || !parse_exponent(p, 'p', exponent)) return false;
  value = strtod_rounding(FE_TONEAREST, start, p);
  return true;
}

// Reads an unsigned, finite number as the nearest double.
inline bool parse_double(Cursor& p, double& value) {
  if (p[0] == '0' && (p[1] | 0x20) == 'x') return parse_hex(p, value);
  Cursor start = p;
  uint64_t mantissa = 0;
  for (; is_digit(*p); ++p) mantissa = mantissa * 10 + (*p - '0');
  int64_t digits = p - start, decimals = 0, exponent;
  if (accept(p, '.')) {
    Cursor point = p;
    for (; is_digit(*p); ++p) mantissa = mantissa * 10 + (*p - '0');
    decimals = p - point;
  }
  if (digits + decimals == 0 || !parse_exponent(p, 'e', exponent)) return false;
  exponent -= decimals;
  if (digits + decimals <= 19 && mantissa <= uint64_t{1} << 53 && std::abs(exponent) <= 22) {
    // Both operands are exact, so the one operation rounds correctly.
    value = exponent <= 0 ? double(int64_t(mantissa)) / kPowersOfTen[-exponent]
                          : double(int64_t(mantissa)) * kPowersOfTen[exponent];
    return true;
  }
#ifdef __cpp_lib_to_chars  // Several times as fast as strtod, but libc++ lacks it for floats.
  auto text = reinterpret_cast<const char*>(start);
  if (std::from_chars(text, text + (p - start), value).ec == std::errc()) return true;
#endif
  value = strtod_rounding(FE_TONEAREST, start, p);  // Out of range, it gives infinity or zero.
  return true;
}

// Rounds a double that is not negative to a narrower float. On a midpoint, `lean()` says whether
// the true number is above it (1), below it (-1) or on it.
template <class Lean>
uint64_t round_to(double value, const NumberFormat& format, Lean lean) {
  uint64_t wide = bits_of(value);
  int exponent = int(wide >> 52) - 1023;
  int dropped = 52 - format.mantissa_bits + std::max(0, format.min_exponent - exponent);
  if (dropped > 53) return 0;
  uint64_t mantissa = (wide & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  uint64_t kept = mantissa >> dropped, half = uint64_t{1} << (dropped - 1);
  uint64_t rest = mantissa & (2 * half - 1);
  bool up = rest > half;
  if (rest == half) {
    int side = lean();
    up = side ? side > 0 : kept % 2;
  }
  auto steps = uint64_t(std::max(0, exponent - format.min_exponent));
  return (steps << format.mantissa_bits) + kept + up;
}

// Adds the sign to `round_to`'s result. False if the type has no such finite number.
inline bool add_sign(uint64_t sign, const NumberFormat& format, uint64_t& bits) {
  if (!format.has_sign_and_zero) {
    if (sign || !bits) return false;
    --bits;  // The first pattern is the least power of two.
  }
  if (bits > format.largest) return false;
  if (format.nan != sign || bits) bits |= sign;  // Some types spend negative zero on NaN.
  return true;
}

// Rounds `value`, the double nearest to the text. Going through a double can only go wrong when it
// lands on a midpoint. Then the text itself settles the direction.
inline uint64_t narrow(double value, const NumberFormat& format, Cursor start, Cursor end) {
  return round_to(value, format, [&] {
    if (strtod_rounding(FE_UPWARD, start, end) > value) return 1;
    return strtod_rounding(FE_DOWNWARD, start, end) < value ? -1 : 0;
  });
}

// Parses a NaN. As in strtof, a number in nan(...) becomes the payload.
inline Parsed parse_nan(Cursor& p, const NumberFormat& format, uint64_t sign, uint64_t& bits) {
  uint64_t payload = 0;
  bool has_payload = accept(p, '(');
  if (has_payload) {
    Cursor start = p;
    while (is_digit(*p) || is_letter(*p) || *p == '_') ++p;
    std::string text(start, p);
    char* stop;
    payload = std::strtoull(text.c_str(), &stop, 0);
    if (*stop) payload = 0;
    if (!accept(p, ')')) return Parsed::kMalformed;
  }
  uint64_t payload_mask = format.infinity ? (uint64_t{1} << format.mantissa_bits) - 1 : 0;
  if (has_payload && format.has_exact_nan_payloads) {
    bits = sign | format.infinity | payload;
    return payload && payload <= payload_mask ? Parsed::kOk : Parsed::kOutOfRange;
  }
  bits = sign | format.nan | (payload & payload_mask);
  return format.nan ? Parsed::kOk : Parsed::kOutOfRange;
}

inline Parsed parse_float(Cursor& p, const NumberFormat& format, uint64_t& bits) {
  uint64_t sign = uint64_t{accept_sign(p)} << (format.bits - 1);  // A branch would mispredict.
  if (is_letter(*p)) {
    if (accept_word(p, "nan")) return parse_nan(p, format, sign, bits);
    if (!accept_word(p, "infinity") && !accept_word(p, "inf")) return Parsed::kMalformed;
    bits = sign | format.infinity;
    return format.infinity ? Parsed::kOk : Parsed::kOutOfRange;
  }
  Cursor start = p;
  double value;
  if (!parse_double(p, value)) return Parsed::kMalformed;
  bits = format.bits == 64 ? bits_of(value) : narrow(value, format, start, p);
  if (add_sign(sign, format, bits)) return Parsed::kOk;
  bits = sign | format.infinity;
  return format.infinity ? Parsed::kOk : Parsed::kOutOfRange;
}

inline Parsed parse_part(Cursor& p, const NumberFormat& format, uint8_t* out) {
  uint64_t bits = 0;
  Parsed parsed = format.kind == NumberKind::kFloat ? parse_float(p, format, bits)
                                                    : parse_integer(p, format, bits);
  store(out, bits, format.part_size());
  return parsed;
}

template <class Skip>
Parsed parse_complex(Cursor& p, const NumberFormat& format, uint8_t* out, Skip skip) {
  for (char before : {'(', ','}) {
    if (!accept(p, before)) return Parsed::kMalformed;
    skip(p);
    if (Parsed parsed = parse_part(p, format, out); parsed != Parsed::kOk) return parsed;
    skip(p);
    out += format.part_size();
  }
  return accept(p, ')') ? Parsed::kOk : Parsed::kMalformed;
}

// Parses one element, and writes its format.size() bytes.
inline Parsed parse_element(Cursor& p, const NumberFormat& format, uint8_t* out) {
  if (format.is_complex) return parse_complex(p, format, out, skip_blanks);
  return parse_part(p, format, out);
}

// Eight bytes of text, of which the first few are digits.
class DigitWord {
 public:
  explicit DigitWord(Cursor p)
      : values_(load<uint64_t>(p) ^ '0' * kEachByte),
        others_(((values_ + 0x76 * kEachByte) | values_) & 0x80 * kEachByte) {}

  bool is_full() const { return !others_; }
  unsigned count() const { return unsigned(__builtin_ctzll(others_)) / 8; }  // Unless it is full.

  // Returns the digits as one number of eight, padded on the right with zeros.
  int64_t padded() const {
    uint64_t digits = values_ & (((others_ & -others_) >> 7) - 1);
    digits = (digits * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    digits = (digits * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    return int64_t(digits * (uint64_t{10000} << 32 | 1) >> 32);
  }

 private:
  static constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t values_, others_;
};

// Reads one to eight digits. Their count seldom varies, and a branch that is guessed right lets the
// processor start on what follows.
[[gnu::always_inline]] inline bool read_few_digits(Cursor& p, int64_t& value) {
  if (!is_digit(*p)) return false;
  value = *p++ - '0';
  for (int count = 1; is_digit(*p); ++count) {
    if (count == 8) return false;
    value = value * 10 + (*p++ - '0');
  }
  return true;
}

constexpr ptrdiff_t kShortF32LookAhead = 1 + 8 + 1 + 16;

// Parses the usual f32, such as -0.333333343. False, leaving `start` alone, for anything else.
[[gnu::always_inline]] inline bool parse_short_f32(Cursor& start, uint8_t* out) {
  bool negative = *start == '-';
  Cursor p = start + negative;
  int64_t whole;
  if (!read_few_digits(p, whole) || !accept(p, '.')) return false;
  DigitWord high(p), low(p + 8);
  if (low.is_full()) return false;
  int64_t fraction = high.padded() * 100'000'000;
  if (high.is_full()) {
    fraction += low.padded();
    p += 8 + low.count();
  } else {
    p += high.count();
  }
  if (is_letter(*p)) return false;
  // Four roundings put this within four ULPs of the nearest double. That gives the same float,
  // unless it is near a midpoint between two: see `narrow`.
  double value = double(whole) + double(fraction) * 1e-16;
  constexpr uint64_t kMidpoint = 0x10000000, kNear = 16;
  uint64_t dropped = bits_of(value) & (2 * kMidpoint - 1);
  if (dropped - (kMidpoint - kNear) <= 2 * kNear) return false;
  store(out, bits_of(float(value)) | uint32_t(negative) << 31, 4);
  start = p;
  return true;
}

}  // namespace shapewire
