// An array's values as XLA prints them: one pair of braces for each dimension.
#pragma once

#include <tuple>

#include "numbers.h"

namespace shapewire {

enum class NestedFault { kNone, kNoOpening, kNoComma, kNoClosing, kBadValue, kValueOutOfRange };

class NestedParser {
 public:
  NestedParser(Cursor start, const NumberFormat& format, Numbers sizes, Numbers strides, Output out)
      : p(start), format_(format), sizes_(sizes), strides_(strides), out_(out) {}

  // Leaves `p` after the values, or at the fault, and `axis` at the dimension being read.
  NestedFault parse(size_t depth, int64_t position) {
    skip_spaces();
    if (depth == sizes_.size) return parse_value(position);
    if (axis = depth; !accept(p, '{')) return NestedFault::kNoOpening;
    for (int64_t index = 0; index < sizes_[depth]; ++index) {
      skip_spaces();
      if (axis = depth; index && !accept(p, ',')) return NestedFault::kNoComma;
      NestedFault fault = parse(depth + 1, position + index * strides_[depth]);
      if (fault != NestedFault::kNone) return fault;
    }
    skip_spaces();
    axis = depth;
    return accept(p, '}') ? NestedFault::kNone : NestedFault::kNoClosing;
  }

  Cursor p;
  size_t axis = 0;

 private:
  NestedFault parse_value(int64_t position) {
    Cursor start = p;
    auto size = int64_t(format_.size());
    Parsed parsed = parse_element(p, format_, slice(out_, position * size, (position + 1) * size).data);
    bool runs_on = is_letter(*p) || is_digit(*p) || *p == '.';
    if (parsed == Parsed::kOk && !runs_on) return NestedFault::kNone;
    p = start;
    return parsed == Parsed::kOutOfRange ? NestedFault::kValueOutOfRange : NestedFault::kBadValue;
  }

  void skip_spaces() {
    for (;; ++p) {
      if (p[0] == '/' && p[1] == '*') {
        Cursor end = p + 2;
        while (*end && !(end[0] == '*' && end[1] == '/')) ++end;
        if (!*end) return;
        p = end + 1;
      } else if (*p != ' ' && (*p < '\t' || *p > '\r')) {
        return;
      }
    }
  }

  const NumberFormat format_;
  const Numbers sizes_, strides_;
  const Output out_;
};

// `text` must end with a NUL. Returns the fault, the offset reached, and the dimension at fault.
inline std::tuple<NestedFault, size_t, size_t> parse_nested(Input text, size_t start,
                                                            const NumberFormat& format,
                                                            Numbers sizes, Numbers strides,
                                                            Output out) {
  require(start < text.size && !text.end()[-1] && sizes.size == strides.size);
  NestedParser parser(&text[start], format, sizes, strides, out);
  NestedFault fault = parser.parse(0, 0);
  return {fault, parser.p - text.begin(), parser.axis};
}

}  // namespace shapewire
