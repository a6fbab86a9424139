// TFRecord framing: a u64 length, its checksum, the data, and the data's checksum.
#pragma once

#include <tuple>

#include "span.h"

namespace shapewire {

class RecordFinder {
 public:
  static constexpr size_t kHeaderBytes = 12, kFooterBytes = 4;
  static constexpr int kNeedsMore = 0, kBadLength = 1, kBadData = 2;

  // Takes the address of the crc32c library's function of this name.
  explicit RecordFinder(uintptr_t crc32c_extend)
      : extend_(reinterpret_cast<uint32_t (*)(uint32_t, const uint8_t*, size_t)>(crc32c_extend)) {}

  // Finds whole, good records. Returns their count, the bytes that they take, and why it stopped.
  std::tuple<size_t, size_t, int> scan(Input data, OutputNumbers starts, OutputNumbers ends) const {
    require(starts.size == ends.size && starts.size >= data.size / (kHeaderBytes + kFooterBytes));
    size_t count = 0, at = 0;
    while (data.size - at >= kHeaderBytes) {
      if (!is_checked(&data[at], 8)) return {count, at, kBadLength};
      size_t start = at + kHeaderBytes, rest = data.size - start;
      auto length = load<uint64_t>(&data[at]);
      if (length > rest || rest - length < kFooterBytes) break;
      if (!is_checked(&data[start], length)) return {count, at, kBadData};
      starts[count] = int64_t(start);
      ends[count++] = int64_t(start + length);
      at = start + length + kFooterBytes;
    }
    return {count, at, kNeedsMore};
  }

  // The first place where a length is followed by its checksum, or -1.
  int64_t find_header(Input data) const {
    for (size_t at = 0; at + kHeaderBytes <= data.size; ++at) {
      // No record has 2^40 bytes. Saying so makes a match by chance some 10^7 times rarer.
      if (!(load<uint64_t>(&data[at]) >> 40) && is_checked(&data[at], 8)) return int64_t(at);
    }
    return -1;
  }

 private:
  bool is_checked(const uint8_t* bytes, size_t size) const {
    uint32_t crc = extend_(0, bytes, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8u == load<uint32_t>(bytes + size);
  }

  uint32_t (*extend_)(uint32_t, const uint8_t*, size_t);
};

}  // namespace shapewire
