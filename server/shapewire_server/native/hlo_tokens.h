// The tokens of HLO text and of printed literals, and a search of them for constants.
//
// The text must end with a NUL. Nothing here reads past the first one.
#pragma once

#include <string_view>
#include <tuple>
#include <vector>

#include "numbers.h"

namespace shapewire {

// Skips spaces and comments. It stops at a comment that has no end.
inline void skip_space(Cursor& p) {
  for (;;) {
    if (is_space(*p)) {
      ++p;
    } else if (p[0] == '/' && p[1] == '/') {
      while (*p && *p != '\n' && *p != '\r') ++p;
    } else if (p[0] == '/' && p[1] == '*') {
      Cursor end = p + 2;
      while (*end && !(end[0] == '*' && end[1] == '/')) ++end;
      if (!*end) return;
      p = end + 2;
    } else {
      return;
    }
  }
}

inline Cursor cursor_at(Input text, size_t position) {
  require(position < text.size && !text.end()[-1]);
  return &text[position];
}

inline size_t after_space(Input text, size_t position) {
  Cursor p = cursor_at(text, position);
  skip_space(p);
  return size_t(p - text.begin());
}

// Gives a position's line and column, from 1. Lines end with LF, CRLF or CR. No NUL is needed.
inline std::tuple<size_t, size_t> line_and_column(Input text, size_t position) {
  require(position <= text.size);
  size_t line = 1, line_start = 0;
  for (size_t i = 0; i < position; ++i) {
    if (text[i] != '\n' && text[i] != '\r') continue;
    if (text[i] == '\r' || i == 0 || text[i - 1] != '\r') ++line;
    line_start = i + 1;
  }
  return {line, position - line_start + 1};
}

enum class HloStop {
  kPause,
  kConstant,
  kEnd,
  kCutShort,      // In a comment, in a string or between brackets.
  kWrongBracket,  // It closes nothing, or another kind.
  kTooDeep,
  kNoShape,  // Before a constant.
  kNul,
};

// Walks the tokens, matching brackets, and stops at each `SHAPE constant(`.
class ConstantFinder {
 public:
  // Goes on from `position`, for about `budget` bytes. Returns why it stopped, and where: at a
  // constant, that is its opening parenthesis.
  std::tuple<HloStop, size_t> find(Input text, size_t position, size_t budget) {
    base_ = text.begin();
    Cursor p = cursor_at(text, position);
    HloStop stop = HloStop::kPause;
    while (stop == HloStop::kPause && size_t(p - base_) - position < budget) {
      skip_space(p);
      if (*p) stop = take_token(p);
      else if (p + 1 != text.end()) stop = HloStop::kNul;
      else stop = open_.empty() ? HloStop::kEnd : HloStop::kCutShort;
    }
    return {stop, p - base_};
  }

  // The start and end of the constant's name, then of its shape. An operand has an empty name.
  std::tuple<size_t, size_t, size_t, size_t> constant() const {
    return {constant_.name.start, constant_.name.end, constant_.text.start, constant_.text.end};
  }

  bool ends_with_brace() const { return previous_kind_ == '}'; }

 private:
  static constexpr size_t kMaxDepth = 256;
  static constexpr uint8_t kWord = 'a';  // A token's kind is this, or else its last character.

  struct Range {
    size_t start = 0, end = 0;
  };
  // Neighbouring tokens that may be one shape, and the name that they are assigned to.
  struct Term {
    Range text, name;
  };
  struct Open {
    uint8_t closer;
    Term term;
  };

  static bool is_in_word(uint8_t c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-' || c == '%';
  }

  static bool is_closer(uint8_t c) { return c == ')' || c == ']' || c == '}'; }

  static bool skip_string(Cursor& p) {
    for (uint8_t quote = *p++; *p != quote; ++p) {
      if (*p == '\\') ++p;
      if (!*p) return false;
    }
    ++p;
    return true;
  }

  // XLA takes these braces as they are: inside, only double quotes and braces mean anything.
  static bool skip_json(Cursor& p) {
    size_t depth = 0;
    while (*p) {
      if (*p == '"') {
        if (!skip_string(p)) return false;
        continue;
      }
      if (*p == '{') ++depth;
      if (*p++ == '}' && --depth == 0) return true;
    }
    return false;
  }

  std::string_view spelling(Range range) const {
    return as_text({base_ + range.start, range.end - range.start});
  }

  HloStop take_token(Cursor& p) {
    Cursor start = p;
    uint8_t kind = *p;
    bool is_value = previous_kind_ == '=';
    std::string_view name = is_value ? spelling(name_) : "";
    if (is_in_word(kind)) {
      while (is_in_word(*p)) ++p;
      kind = kWord;
    } else if (kind == '"' || (kind == '\'' && is_value)) {
      if (!skip_string(p)) return HloStop::kCutShort;
    } else if (kind == '{' && (name == "backend_config" || name == "frontend_attributes")) {
      if (!skip_json(p)) return HloStop::kCutShort;
      kind = '"';
    } else if (p[0] == '/' && p[1] == '*') {
      return HloStop::kCutShort;
    } else {
      ++p;
    }
    Range token{size_t(start - base_), size_t(p - base_)};
    HloStop stop = HloStop::kPause;
    if (kind == kWord && spelling(token) == "constant") stop = take_opcode(p);
    if (stop == HloStop::kPause) stop = extend_term(kind, token);
    if (stop != HloStop::kPause && stop != HloStop::kConstant) p = start;
    previous_ = token;
    previous_kind_ = kind;
    return stop;
  }

  // "constant" may also name an instruction, or a computation whose parameters follow a space.
  HloStop take_opcode(Cursor& p) {
    Cursor next = p;
    if (!open_.empty()) skip_space(next);
    if (*next != '(') return HloStop::kPause;
    if (!is_closer(previous_kind_)) return HloStop::kNoShape;
    constant_ = term_;
    p = next;
    return HloStop::kConstant;
  }

  HloStop extend_term(uint8_t kind, Range token) {
    if (is_closer(kind)) {
      if (open_.empty() || open_.back().closer != kind) return HloStop::kWrongBracket;
      term_ = open_.back().term;
      term_.text.end = token.end;
      open_.pop_back();
      return HloStop::kPause;
    }
    if (kind == '=') name_ = previous_kind_ == kWord ? previous_ : Range{};
    bool is_sizes = kind == '[' && previous_kind_ == kWord;
    bool is_layout = kind == '{' && previous_kind_ == ']';
    if (!is_sizes && !is_layout) term_ = {token, previous_kind_ == '=' ? name_ : Range{}};
    if (kind == '(' || kind == '[' || kind == '{') {
      if (open_.size() == kMaxDepth) return HloStop::kTooDeep;
      open_.push_back({uint8_t(kind == '(' ? ')' : kind == '[' ? ']' : '}'), term_});
    }
    return HloStop::kPause;
  }

  Cursor base_ = nullptr;
  std::vector<Open> open_;
  Term term_, constant_;
  Range previous_, name_;
  uint8_t previous_kind_ = 0;
};

}  // namespace shapewire
