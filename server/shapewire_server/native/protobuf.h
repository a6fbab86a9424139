// A reader of protobuf's wire format that takes every valid encoding.
#pragma once

#include "span.h"

namespace shapewire {

enum WireType { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

struct Field {
  uint32_t number;
  WireType type;
  uint64_t value;  // Of a varint.
  Input payload;   // The field's bytes, without its tag or length.

  bool is(uint32_t wanted, WireType wanted_type) const {
    return number == wanted && type == wanted_type;
  }
};

inline bool read_varint(const uint8_t*& p, const uint8_t* end, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 70 && p != end; shift += 7) {
    value |= uint64_t(*p & 0x7f) << shift;
    if (*p++ < 0x80) return true;
  }
  return false;
}

inline bool read_field(const uint8_t*& p, const uint8_t* end, Field& field) {
  uint64_t tag, size = 0;
  if (!read_varint(p, end, tag) || tag >> 32 || tag < 8 || (tag & 7) > kFixed32) return false;
  field = {uint32_t(tag >> 3), WireType(tag & 7), 0, {p, 0}};
  if (field.type == kVarint) {
    if (!read_varint(p, end, field.value)) return false;
    field.payload.size = size_t(p - field.payload.data);
    return true;
  }
  if (field.type == kDelimited && !read_varint(p, end, size)) return false;
  if (field.type == kFixed32 || field.type == kFixed64) size = field.type == kFixed32 ? 4 : 8;
  if (size > size_t(end - p)) return false;
  field.payload = {p, size};
  p += size;
  return true;
}

// Calls `visit` on each field outside groups. False if the message is malformed or `visit` fails.
template <class Visit>
bool for_each_field(Input message, Visit visit) {
  constexpr int kMaxGroupDepth = 100;
  uint32_t groups[kMaxGroupDepth];
  int depth = 0;
  Field field;
  for (const uint8_t* p = message.begin(); p != message.end();) {
    if (!read_field(p, message.end(), field)) return false;
    if (field.type == kGroupStart) {
      if (depth == kMaxGroupDepth) return false;
      groups[depth++] = field.number;
    } else if (field.type == kGroupEnd) {
      if (!depth || groups[--depth] != field.number) return false;
    } else if (!depth && !visit(field)) {
      return false;
    }
  }
  return !depth;
}

// Takes a delimited field of a small number off the front of `rest`, if one is there. This is how
// writers encode nearly everything. Whatever it declines goes to the general reader.
[[gnu::always_inline]] inline bool take_delimited(Input& rest, uint32_t number, Input& payload) {
  if (rest.size < 2 || rest[0] != (number << 3 | kDelimited)) return false;
  const uint8_t* p = rest.data + 2;
  uint64_t size = rest[1];
  if (size >= 0x80 && !read_varint(--p, rest.end(), size)) return false;
  if (size > size_t(rest.end() - p)) return false;
  payload = {p, size_t(size)};
  rest = {payload.end(), size_t(rest.end() - payload.end())};
  return true;
}

// Calls `visit` on the payload of each field of this number that is delimited or of `type`.
template <class Visit>
[[gnu::always_inline]] inline bool for_each_payload(Input message, uint32_t number, WireType type,
                                                    Visit visit) {
  for (Input payload; take_delimited(message, number, payload);) {
    if (!visit(payload)) return false;
  }
  return !message.size || for_each_field(message, [&](const Field& field) {
    return !(field.is(number, kDelimited) || field.is(number, type)) || visit(field.payload);
  });
}

template <class Visit>
[[gnu::always_inline]] inline bool for_each_delimited(Input message, uint32_t number, Visit visit) {
  return for_each_payload(message, number, kDelimited, visit);
}

// Calls `visit` on the bits of each number in a repeated field, packed or not.
template <class Visit>
bool for_each_number(const Field& field, WireType type, Visit visit) {
  if (field.type != type && field.type != kDelimited) return true;  // So it is an unknown field.
  const uint8_t *p = field.payload.begin(), *end = field.payload.end();
  if (type == kVarint) {
    for (uint64_t value; p != end; visit(value)) {
      if (!read_varint(p, end, value)) return false;
    }
    return true;
  }
  size_t size = type == kFixed32 ? 4 : 8;
  if (field.payload.size % size) return false;
  for (; p != end; p += size) visit(size == 4 ? load<uint32_t>(p) : load<uint64_t>(p));
  return true;
}

}  // namespace shapewire
