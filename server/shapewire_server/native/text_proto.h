// Protobuf's text format, rewritten in the wire format with no object built on the way.
#pragma once

#include <charconv>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "numbers.h"
#include "protobuf.h"
#include "wire_writer.h"

namespace shapewire {

// The types of field, numbered as in protobuf's FieldDescriptor.
enum class FieldType {
  kDouble = 1,
  kFloat = 2,
  kInt64 = 3,
  kUint64 = 4,
  kInt32 = 5,
  kBool = 8,
  kString = 9,
  kMessage = 11,
  kBytes = 12,
  kUint32 = 13,
  kEnum = 14,
};

// A message's field, or an enum's value.
struct NameRule {
  std::string name;
  int32_t number;
  FieldType type;
  bool is_repeated;
  size_t target;  // Of a message or an enum: the index of its rules in the schema.
};

struct TypeRules {
  std::vector<NameRule> names;
  bool skips_unknown;

  const NameRule* find(std::string_view name) const {
    for (const NameRule& rule : names) {
      if (rule.name == name) return &rule;
    }
    return nullptr;
  }
};

enum class TextProtoStop {
  kPause,
  kEnd,
  kNoName,
  kUnknownName,
  kNotRepeated,
  kNoColon,
  kNoComma,
  kBadValue,
  kValueOutOfRange,
  kBadEscape,
  kUnclosedString,
  kCutShort,
  kTooDeep,
};

// One pass over one message, whose rules are the schema's first.
class TextProtoRewriter {
  using Stop = TextProtoStop;

 public:
  TextProtoRewriter(std::vector<TypeRules> schema, const NumberFormat& f32, const NumberFormat& f64)
      : schema_(std::move(schema)), f32_(f32), f64_(f64) {
    open_.push_back({&schema_.at(0)});
  }
  TextProtoRewriter(const TextProtoRewriter&) = delete;

  // Goes on from `position`, for about `budget` bytes. Returns why it stopped, and where.
  std::tuple<Stop, size_t> rewrite(Input text, size_t position, size_t budget, Output out) {
    p_ = slice(text, int64_t(position), int64_t(text.size)).data;
    end_ = text.end();
    wire_.out = out;
    Cursor pause = p_ + std::min(budget, text.size - position);
    Stop stop;
    do stop = quote_ ? continue_string(pause) : take_next();
    while (stop == Stop::kPause && (p_ < pause || p_ == end_));
    return {stop, p_ - text.begin()};
  }

  size_t size() const { return wire_.size; }

  // The field that was being read, unless it is an unknown one.
  std::string field_name() const { return open_.back().field ? open_.back().field->name : ""; }

 private:
  static constexpr size_t kMaxDepth = 100;  // As in protobuf's own parsers.
  static constexpr int kEndOfText = -1;

  struct Message {
    const TypeRules* rules;  // Null while it is being skipped.
    int closer = kEndOfText;
    size_t start = 0;   // Of its payload in the output.
    uint64_t seen = 0;  // A bit for each of its rules.
    const NameRule* field = nullptr;
    bool is_in_list = false, list_has_items = false;
  };

  int peek() const { return p_ == end_ ? kEndOfText : *p_; }

  void skip_comments() {
    for (bool is_comment = false; p_ != end_; ++p_) {
      if (*p_ == '#') is_comment = true;
      else if (*p_ == '\n' || *p_ == '\r') is_comment = false;
      else if (!is_comment && !is_space(*p_)) return;
    }
  }

  bool take(int wanted) {
    skip_comments();
    if (peek() != wanted) return false;
    if (p_ != end_) ++p_;
    return true;
  }

  std::string_view take_word() {
    Cursor start = p_;
    while (p_ != end_ && (is_letter(*p_) || is_digit(*p_) || *p_ == '_' || *p_ == '.' ||
                          *p_ == '-' || *p_ == '+')) {
      ++p_;
    }
    return as_text({start, size_t(p_ - start)});
  }

  Stop fault(Stop kind) const { return p_ == end_ ? Stop::kCutShort : kind; }

  Stop take_next() {
    Message& message = open_.back();
    if (message.is_in_list) {
      if (take(']')) {
        message.is_in_list = false;
        return finish_value();
      }
      if (message.list_has_items && !take(',')) return fault(Stop::kNoComma);
      message.list_has_items = true;
      return take_value(message.field);
    }
    if (!take(message.closer)) return take_field(message);
    close_run();
    if (open_.size() == 1) return Stop::kEnd;
    if (message.rules) wire_.close(message.start);
    open_.pop_back();
    return finish_value();
  }

  Stop take_field(Message& message) {
    Cursor start = p_;
    std::string_view name = take_name();
    if (name.empty()) return fault(Stop::kNoName);
    if (!message.field || message.field->name != name) {
      message.field = message.rules ? message.rules->find(name) : nullptr;
    }
    if (Stop stop = check_field(message); stop != Stop::kPause) {
      p_ = start;
      return stop;
    }
    bool has_colon = take(':');
    bool may_be_message = !message.field || message.field->type == FieldType::kMessage;
    if (!has_colon && !(may_be_message && (peek() == '{' || peek() == '<' || peek() == '['))) {
      return fault(Stop::kNoColon);
    }
    if ((!message.field || message.field->is_repeated) && take('[')) {
      message.is_in_list = true;
      message.list_has_items = false;
      return Stop::kPause;
    }
    return take_value(message.field);
  }

  // An extension's name is in square brackets.
  std::string_view take_name() {
    if (peek() != '[') return take_word();
    Cursor start = p_;
    do {
      ++p_;
      take_word();
    } while (peek() == '/');
    if (peek() != ']') return {};
    return as_text({start, size_t(++p_ - start)});
  }

  static Stop check_field(Message& message) {
    if (!message.field) {
      return message.rules && !message.rules->skips_unknown ? Stop::kUnknownName : Stop::kPause;
    }
    auto place = size_t(message.field - message.rules->names.data());
    require(place < 64);
    if (!message.field->is_repeated && message.seen >> place & 1) return Stop::kNotRepeated;
    message.seen |= uint64_t{1} << place;
    return Stop::kPause;
  }

  Stop take_value(const NameRule* field) {
    skip_comments();
    int first = peek();
    bool is_message = first == '{' || first == '<', is_string = first == '"' || first == '\'';
    if (field) {
      bool wants_string = field->type == FieldType::kString || field->type == FieldType::kBytes;
      bool wants_message = field->type == FieldType::kMessage;
      if (is_message != wants_message || is_string != wants_string) return fault(Stop::kBadValue);
    }
    if (!is_message && !is_string) return take_number(field);
    if (open_.size() > kMaxDepth) return Stop::kTooDeep;
    close_run();
    size_t start = field ? wire_.open(field->number) : 0;
    ++p_;
    if (is_message) {
      const TypeRules* rules = field ? &schema_.at(field->target) : nullptr;
      open_.push_back({rules, first == '{' ? '}' : '>', start});
    } else {
      quote_ = first;
      string_start_ = start;
    }
    return Stop::kPause;
  }

  Stop finish_value() {
    if (!open_.back().is_in_list && !take(',')) take(';');
    return Stop::kPause;
  }

  Stop take_number(const NameRule* field) {
    Cursor start = p_;
    std::string_view word = take_word();
    if (word.empty()) return fault(Stop::kBadValue);
    if (!field) return finish_value();
    word_.assign(word);  // The parsers of numbers need a NUL after it.
    uint64_t bits = 0;
    if (Parsed parsed = parse_word(*field, bits); parsed != Parsed::kOk) {
      p_ = start;
      return parsed == Parsed::kOutOfRange ? Stop::kValueOutOfRange : Stop::kBadValue;
    }
    WireType type = kVarint;
    if (field->type == FieldType::kFloat) type = kFixed32;
    if (field->type == FieldType::kDouble) type = kFixed64;
    if (field != run_) {
      close_run();
      if (field->is_repeated) {
        run_ = field;
        run_start_ = wire_.open(field->number);
      } else {
        wire_.put_tag(field->number, type);
      }
    }
    wire_.put_number(type, bits);
    return finish_value();
  }

  void close_run() {
    if (run_) wire_.close(run_start_);
    run_ = nullptr;
  }

  Parsed parse_word(const NameRule& field, uint64_t& bits) const {
    auto p = reinterpret_cast<Cursor>(word_.c_str());
    if (field.type == FieldType::kFloat || field.type == FieldType::kDouble) {
      Parsed parsed = parse_float(p, field.type == FieldType::kFloat ? f32_ : f64_, bits);
      accept_word(p, "f");
      return *p ? Parsed::kMalformed : parsed;
    }
    if (field.type == FieldType::kBool) {
      bits = word_ == "true" || word_ == "True" || word_ == "t" || word_ == "1";
      bool is_false = word_ == "false" || word_ == "False" || word_ == "f" || word_ == "0";
      return bits || is_false ? Parsed::kOk : Parsed::kMalformed;
    }
    if (field.type == FieldType::kEnum && is_letter(*p)) {
      const NameRule* value = schema_.at(field.target).find(word_);
      if (value) bits = uint64_t(value->number);
      return value ? Parsed::kOk : Parsed::kMalformed;
    }
    return parse_whole(p, field.type, bits);
  }

  // As in C, 0x starts a hexadecimal number and 0 an octal one.
  static Parsed parse_whole(Cursor p, FieldType type, uint64_t& bits) {
    bool negative = accept_sign(p), is_hex = p[0] == '0' && (p[1] | 0x20) == 'x';
    auto digits = reinterpret_cast<const char*>(p) + (is_hex ? 2 : 0);
    int base = is_hex ? 16 : *p == '0' ? 8 : 10;
    uint64_t magnitude = 0;
    auto [end, error] = std::from_chars(digits, digits + std::strlen(digits), magnitude, base);
    if (end == digits || *end) return Parsed::kMalformed;
    bool is_wide = type == FieldType::kInt64 || type == FieldType::kUint64;
    uint64_t most = is_wide ? UINT64_MAX : UINT32_MAX;
    if (type != FieldType::kUint32 && type != FieldType::kUint64) most = most / 2 + negative;
    else if (negative) most = 0;
    bits = negative ? 0 - magnitude : magnitude;
    return error != std::errc() || magnitude > most ? Parsed::kOutOfRange : Parsed::kOk;
  }

  Stop continue_string(Cursor pause) {
    do {
      if (p_ == end_) return Stop::kCutShort;
      if (*p_ == quote_) return finish_string();
      if (*p_ == '\n') return Stop::kUnclosedString;
      Cursor start = p_++;
      if (*start != '\\') {
        put_in_string(*start);
      } else if (!take_escape()) {
        Stop stop = fault(Stop::kBadEscape);
        p_ = start;
        return stop;
      }
    } while (p_ < pause);
    return Stop::kPause;
  }

  Stop finish_string() {
    ++p_;
    for (int quote : {'"', '\''}) {
      quote_ = quote;
      if (take(quote)) return Stop::kPause;  // Neighbouring strings are one.
    }
    quote_ = 0;
    if (open_.back().field) wire_.close(string_start_);
    return finish_value();
  }

  void put_in_string(uint32_t byte) {
    if (open_.back().field) wire_.put(uint8_t(byte));
  }

  // Returns how many digits there were.
  int take_digits(int base, int most, uint32_t& value) {
    std::string_view text = as_text({p_, std::min(size_t(most), size_t(end_ - p_))});
    auto count = std::from_chars(text.data(), text.data() + text.size(), value, base).ptr - text.data();
    p_ += count;
    return int(count);
  }

  bool take_escape() {
    constexpr std::string_view kLetters = "abfnrtv?\\'\"", kMeanings = "\a\b\f\n\r\t\v?\\'\"";
    uint32_t value = 0;
    if (!take_digits(8, 3, value)) {
      if (p_ == end_) return false;
      auto letter = char(*p_++);
      if (letter == 'u' || letter == 'U') return take_code_point(letter == 'u' ? 4 : 8);
      if (size_t place = kLetters.find(letter); place != kLetters.npos) {
        value = uint8_t(kMeanings[place]);
      } else if ((letter | 0x20) != 'x' || !take_digits(16, 2, value)) {
        return false;
      }
    }
    put_in_string(value);
    return value <= 0xff;
  }

  bool take_code_point(int digits) {
    uint32_t point = 0;
    if (take_digits(16, digits, point) != digits) return false;
    if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) return false;
    constexpr uint8_t kUtf8Leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    put_in_string(kUtf8Leads[following] | point >> 6 * following);
    while (following--) put_in_string(0x80 | (point >> 6 * following & 0x3f));
    return true;
  }

  const std::vector<TypeRules> schema_;
  const NumberFormat f32_, f64_;
  Cursor p_ = nullptr, end_ = nullptr;
  WireWriter wire_;
  std::vector<Message> open_;
  std::string word_;
  const NameRule* run_ = nullptr;  // The field whose numbers are being packed.
  size_t run_start_ = 0, string_start_ = 0;
  int quote_ = 0;  // Inside a string, what ends it.
};

}  // namespace shapewire
