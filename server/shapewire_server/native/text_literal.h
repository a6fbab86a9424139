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
  LineParser(const NumberFormat& format, Numbers sizes, Numbers strides, uint8_t newline,
             Cursor end)
      : format_(format), sizes_(sizes), strides_(strides), newline_(newline), end_(end) {}

  // Parses one line. Leaves `p` on the newline, or where the fault is.
  LineFault parse(Cursor& p, int64_t& position, uint8_t* value) {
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

  // Writers list elements in order, so a line mostly starts as the one before did, up to its last
  // index. This takes such lines for as long as they are spelled as XLA does, and counts them.
  size_t parse_usual_lines(Cursor& start, size_t longest, int64_t* positions, uint8_t* values) const {
    if (!prefix_size_) return 0;
    const LineParser own = *this;  // The compiler cannot know that `values` spares the original.
    const bool is_f32 = format_.mantissa_bits == 23 && !format_.is_complex;
    const int64_t last_size = sizes_.end()[-1], last_stride = strides_.end()[-1];
    const size_t value_size = format_.size();
    size_t count = 0;
    Cursor line = start;
    for (; own.end_ - line >= kLookAhead && own.has_prefix(line); ++count, values += value_size) {
      Cursor p = line + own.prefix_size_;
      int64_t index;
      if (!read_few_digits(p, index) || index >= last_size || std::memcmp(p, "): ", 3) != 0) break;
      p += 3;
      if (!is_f32 || !parse_short_f32(p, values)) {
        Cursor rest = p;
        if (parse_element(rest, format_, values) != Parsed::kOk) break;
        p = rest;
      }
      if (*p != own.newline_ && !(accept(p, '\r') && *p == own.newline_)) break;
      if (size_t(p - line) > longest) break;
      positions[count] = own.prefix_position_ + index * last_stride;
      line = p + 1;
    }
    start = line;
    return count;
  }

 private:
  bool skip_to(Cursor& p, char c) const { return accept(p, c) || (skip_spaces(p), accept(p, c)); }

  bool has_prefix(Cursor line) const {
    uint64_t difference = 0;
    for (size_t word = 0; word < kPrefixWords; ++word) {
      difference |= (load<uint64_t>(line + 8 * word) ^ prefix_[word]) & prefix_mask_[word];
    }
    return !difference;
  }

  void remember_prefix(Cursor line, Cursor last_index, int64_t position) {
    prefix_size_ = size_t(last_index - line);
    if (prefix_size_ > sizeof prefix_) prefix_size_ = 0;
    std::memset(prefix_mask_, 0, sizeof prefix_mask_);
    std::memset(prefix_mask_, 0xff, prefix_size_);
    std::memcpy(prefix_, line, prefix_size_);
    prefix_position_ = position;
  }

  LineFault parse_index(Cursor& p, int64_t& position) {
    Cursor line = p;
    if (!skip_to(p, '(')) return LineFault::kNoOpening;
    position = 0;
    for (size_t axis = 0; axis < sizes_.size; ++axis) {
      if (axis && !skip_to(p, ',')) return *p == ')' ? LineFault::kIndexCount : LineFault::kBadIndex;
      skip_spaces(p);
      if (axis + 1 == sizes_.size) remember_prefix(line, p, position);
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
  const Cursor end_;
  static constexpr size_t kPrefixWords = 3;
  static constexpr ptrdiff_t kLookAhead = 8 * kPrefixWords + 8 + 3 + kShortF32LookAhead;
  uint64_t prefix_[kPrefixWords] = {}, prefix_mask_[kPrefixWords] = {};
  size_t prefix_size_ = 0;
  int64_t prefix_position_ = 0;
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
  LineParser parser(format, sizes, strides, newline, text.end());
  size_t count = 0, lines = 0;
  for (Cursor p = text.begin(); p != text.end(); ++p, ++lines) {
    size_t usual = parser.parse_usual_lines(p, max_line_bytes, &positions[count], &values[count * size]);
    count += usual, lines += usual;
    if (p == text.end()) break;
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
  for (size_t i = 0; i < positions.size;) {
    // Positions mostly come in order, so a byte of `listed` is loaded and stored once.
    const size_t group = size_t(positions[i]) / 8;
    require(group < listed.size);
    unsigned byte = listed[group];
    for (; i < positions.size && size_t(positions[i]) / 8 == group; ++i) {
      size_t position = size_t(positions[i]);
      require(position < array.size / kSize);
      std::memcpy(&array[position * kSize], &values[i * kSize], kSize);
      fresh += ~byte >> position % 8 & 1;
      byte |= 1u << position % 8;
    }
    listed[group] = uint8_t(byte);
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
