// Writes protobuf's wire format.
#pragma once

#include "protobuf.h"
#include "span.h"

namespace shapewire {

// Writes fields whose lengths are not yet known. With no buffer, it only counts.
class WireWriter {
 public:
  // A length always takes this many bytes, so that it can be filled in afterwards.
  static constexpr size_t kLengthBytes = 5;

  void put(uint8_t byte) {
    if (out.size) {
      require(size < out.size);
      out[size] = byte;
    }
    ++size;
  }

  void put_varint(uint64_t value) {
    for (; value > 0x7f; value >>= 7) put(uint8_t(value | 0x80));
    put(uint8_t(value));
  }

  void put_tag(int32_t number, WireType type) { put_varint(uint64_t(number) << 3 | type); }

  void put_number(WireType type, uint64_t bits) {
    if (type == kVarint) return put_varint(bits);
    const int width = type == kFixed32 ? 32 : 64;
    for (int shift = 0; shift < width; shift += 8) put(uint8_t(bits >> shift));
  }

  // Starts a delimited field. Returns where the payload starts, for `close`.
  size_t open(int32_t number) {
    put_tag(number, kDelimited);
    for (size_t i = 1; i <= kLengthBytes; ++i) put(i < kLengthBytes ? 0x80 : 0);
    return size;
  }

  void close(size_t start) {
    if (!out.size) return;
    for (size_t i = 0; i < kLengthBytes; ++i) {
      out[start - kLengthBytes + i] |= uint8_t((size - start) >> 7 * i & 0x7f);
    }
  }

  Output out;
  size_t size = 0;
};

}  // namespace shapewire
