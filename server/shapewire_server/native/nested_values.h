// Parses an array's values as XLA prints them: one pair of braces for each dimension.
#pragma once

#include <tuple>
#include <vector>

#include "hlo_tokens.h"
#include "numbers.h"

namespace shapewire {

enum class NestedStop { kPause, kEnd, kNoOpening, kTooFew, kTooMany, kBadValue, kValueOutOfRange };

class NestedParser {
 public:
  NestedParser(const NumberFormat& format, Numbers sizes, Numbers strides)
      : format_(format),
        sizes_(sizes.begin(), sizes.end()),
        strides_(strides.begin(), strides.end()) {
    require(sizes.size == strides.size);
    format_.has_exact_nan_payloads = true;
  }

  // Goes on from `position`, for about `budget` bytes. `text` must end with a NUL. Returns why it
  // stopped, where, and how many braces are open.
  std::tuple<NestedStop, size_t, size_t> parse(Input text, size_t position, size_t budget,
                                               Output out) {
    Cursor p = cursor_at(text, position);
    NestedStop stop = NestedStop::kPause;
    while (stop == NestedStop::kPause && size_t(p - text.begin()) - position < budget) {
      stop = take_next(p, out);
    }
    return {stop, p - text.begin(), counts_.size()};
  }

 private:
  // One brace or one value.
  NestedStop take_next(Cursor& p, Output out) {
    skip_space(p);
    size_t depth = counts_.size();
    if (depth) {
      // As in XLA, the commas may be left out, and one may follow the last value.
      if (counts_.back() && accept(p, ',')) skip_space(p);
      if (counts_.back() == sizes_[depth - 1]) {
        if (!accept(p, '}')) return NestedStop::kTooMany;
        element_ -= counts_.back() * strides_[depth - 1];
        counts_.pop_back();
        return finish_item();
      }
      if (*p == '}') return NestedStop::kTooFew;
    }
    if (depth == sizes_.size()) return take_value(p, out);
    if (!accept(p, '{')) return NestedStop::kNoOpening;
    counts_.push_back(0);
    return NestedStop::kPause;
  }

  NestedStop finish_item() {
    if (counts_.empty()) return NestedStop::kEnd;
    ++counts_.back();
    element_ += strides_[counts_.size() - 1];
    return NestedStop::kPause;
  }

  NestedStop take_value(Cursor& p, Output out) {
    Cursor start = p;
    auto size = int64_t(format_.size());
    uint8_t* target = slice(out, element_ * size, (element_ + 1) * size).data;
    Parsed parsed = format_.is_complex ? parse_complex(p, format_, target, skip_space)
                                       : parse_part(p, format_, target);
    bool runs_on = is_letter(*p) || is_digit(*p) || *p == '.' || *p == '-' || *p == '+';
    if (parsed == Parsed::kOk && !runs_on) return finish_item();
    p = start;
    return parsed == Parsed::kOutOfRange ? NestedStop::kValueOutOfRange : NestedStop::kBadValue;
  }

  NumberFormat format_;
  const std::vector<int64_t> sizes_, strides_;
  std::vector<int64_t> counts_;  // Of the items read inside each open brace.
  int64_t element_ = 0;          // Where the next value goes.
};

}  // namespace shapewire
