// The `(i, j): value` lines of a text literal.
#pragma once

#include <tuple>

#include "numbers.h"

namespace shapewire {

enum class LineFault {
  kNone,
  kNoOpening,
  kBadIndex,
  kIndexOutside,
  kIndexCount,
  kNoClosing,
  kNoColon,
  kBadValue,
  kValueOutOfRange,
  kTooLong,
};

class LineParser {
 public:
  LineParser(const NumberFormat& format, Numbers sizes, Numbers strides, uint8_t newline)
      : format_(format), sizes_(sizes), strides_(strides), newline_(newline) {}

  // Leaves `p` on the newline, or where the fault is.
  LineFault parse(Cursor& p, int64_t& position, uint8_t* value) const {
    if (LineFault fault = parse_index(p, position); fault != LineFault::kNone) return fault;
    if (!skip_to(p, ':')) return LineFault::kNoColon;
    skip_spaces(p);
    Cursor start = p;
    Parsed parsed = parse_element(p, format_, value);
    skip_spaces(p);
    bool is_alone = *p == newline_;
    if (parsed == Parsed::kOk && is_alone) return LineFault::kNone;
    p = start;
    return parsed == Parsed::kOutOfRange && is_alone ? LineFault::kValueOutOfRange
                                                     : LineFault::kBadValue;
  }

  void skip_spaces(Cursor& p) const {
    p += *p == ' ';  // The usual case, without a branch.
    while (*p <= ' ' && *p != newline_ && (*p == ' ' || (*p >= '\t' && *p <= '\r' && *p != '\n'))) {
      ++p;
    }
  }

 private:
  bool skip_to(Cursor& p, char c) const { return accept(p, c) || (skip_spaces(p), accept(p, c)); }

  LineFault parse_index(Cursor& p, int64_t& position) const {
    if (!skip_to(p, '(')) return LineFault::kNoOpening;
    position = 0;
    for (size_t axis = 0; axis < sizes_.size; ++axis) {
      if (axis && !skip_to(p, ',')) return *p == ')' ? LineFault::kIndexCount : LineFault::kBadIndex;
      skip_spaces(p);
      bool negative = !is_digit(*p) && accept_sign(p);
      uint64_t index;
      Parsed parsed = parse_magnitude(p, index);
      if (parsed == Parsed::kMalformed) {
        return !axis && *p == ')' ? LineFault::kIndexCount : LineFault::kBadIndex;
      }
      if (parsed != Parsed::kOk || index >= uint64_t(sizes_[axis]) || (negative && index)) {
        position = int64_t(axis);
        return LineFault::kIndexOutside;
      }
      position += int64_t(index) * strides_[axis];
    }
    if (skip_to(p, ')')) return LineFault::kNone;
    bool has_more = sizes_.size ? *p == ',' : is_digit(*p);
    return has_more ? LineFault::kIndexCount : LineFault::kNoClosing;
  }

  const NumberFormat format_;
  const Numbers sizes_, strides_;
  const uint8_t newline_;
};

// Parses whole lines into each one's position in the array and its value.
// Returns the elements and lines read, then the fault and the offsets of its line and of itself.
// After kIndexOutside, the next position holds the dimension at fault.
inline std::tuple<size_t, size_t, LineFault, size_t, size_t> parse_lines(
    Input text, const NumberFormat& format, Numbers sizes, Numbers strides, uint8_t newline,
    size_t max_line_bytes, OutputNumbers positions, Output values) {
  const size_t size = format.size();
  require(text.size && text.end()[-1] == newline && (newline == '\n' || newline == '\r'));
  require(sizes.size == strides.size && positions.size > text.size / 5);  // "():1\n" is shortest.
  require(values.size >= positions.size * size);
  const LineParser parser(format, sizes, strides, newline);
  size_t count = 0, lines = 0;
  for (Cursor p = text.begin(); p != text.end(); ++p, ++lines) {
    Cursor line = p;
    LineFault fault = LineFault::kNone;
    parser.skip_spaces(p);
    bool is_blank = *p == newline;
    if (!is_blank) fault = parser.parse(p, positions[count], &values[count * size]);
    if (fault == LineFault::kNone && size_t(p - line) > max_line_bytes) fault = LineFault::kTooLong;
    if (fault != LineFault::kNone) {
      return {count, lines, fault, line - text.begin(), p - text.begin()};
    }
    count += !is_blank;
  }
  return {count, lines, LineFault::kNone, 0, 0};
}

template <size_t kSize>
size_t scatter_sized(Numbers positions, Input values, Output array, Output listed) {
  size_t fresh = 0;
  for (size_t i = 0; i < positions.size; ++i) {
    size_t position = size_t(positions[i]);
    require(position < array.size / kSize);
    std::memcpy(&array[position * kSize], &values[i * kSize], kSize);
    uint8_t bit = uint8_t(1 << position % 8), byte = listed[position / 8];
    fresh += !(byte & bit);
    listed[position / 8] = byte | bit;
  }
  return fresh;
}

// Stores the values in order and sets their bits in `listed`. Returns how many bits were clear.
inline size_t scatter(Numbers positions, Input values, size_t size, Output array, Output listed) {
  require(size && values.size >= positions.size * size && listed.size * 8 >= array.size / size);
  switch (size) {
    case 1: return scatter_sized<1>(positions, values, array, listed);
    case 2: return scatter_sized<2>(positions, values, array, listed);
    case 4: return scatter_sized<4>(positions, values, array, listed);
    case 8: return scatter_sized<8>(positions, values, array, listed);
    default: require(size == 16); return scatter_sized<16>(positions, values, array, listed);
  }
}

}  // namespace shapewire
