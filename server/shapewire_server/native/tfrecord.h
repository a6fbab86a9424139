// TFRecord framing: a u64 length, its checksum, the data, and the data's checksum.
//
// Records are found by hopping over their headers, which is quick and must be done in order. The
// data's checksum is left for whichever worker reads the record.
#pragma once

#include <tuple>

#include "buffer.h"
#include "crc32c.h"
#include "file.h"

namespace shapewire {

class RecordFinder {
 public:
  static constexpr size_t kHeaderBytes = 12, kFooterBytes = 4;

  explicit RecordFinder(const Crc32c& crc) : crc_(crc) {}

  // Finds whole records. Returns their count, the bytes that they take, and whether the next
  // header is bad.
  std::tuple<size_t, size_t, bool> scan(Input data, OutputNumbers starts,
                                        OutputNumbers ends) const {
    require(starts.size == ends.size);
    size_t count = 0, at = 0;
    while (data.size - at >= kHeaderBytes && count < starts.size) {
      if (!is_checked(&data[at], 8)) return {count, at, true};
      size_t start = at + kHeaderBytes, rest = data.size - start;
      auto length = load<uint64_t>(&data[at]);
      if (length > rest || rest - length < kFooterBytes) break;
      starts[count] = int64_t(start);
      ends[count++] = int64_t(start + length);
      at = start + length + kFooterBytes;
    }
    return {count, at, false};
  }

  // Finds the records that start in `size` bytes from `offset`, and returns their count. It stops
  // before anything unusual: damage, a cut, or a record of more than `longest` bytes.
  size_t scan_file(const OpenFile& file, int64_t offset, int64_t size, uint64_t longest,
                   OutputNumbers starts, OutputNumbers ends) const {
    // Past this length, a call for each header costs less than copying all that lies between them.
    constexpr uint64_t kShortRecord = 3 << 10;
    constexpr int64_t kWindowBytes = 64 << 10, kFraming = kHeaderBytes + kFooterBytes;
    require(starts.size == ends.size && offset >= 0);
    Buffer window;
    window.reserve(kWindowBytes);
    int64_t window_start = 0, window_end = 0, at = offset;
    uint64_t length = 0;
    size_t count = 0;
    file.read_ahead(offset, size);
    for (; count < starts.size && at - offset < size && file.size() - at >= kFraming; ++count) {
      if (at + int64_t(kHeaderBytes) > window_end) {
        int64_t wanted = length < kShortRecord ? kWindowBytes : int64_t(kHeaderBytes);
        window_start = at;
        window_end = std::min(file.size(), at + wanted);
        if (!file.read(at, {window.data(), size_t(window_end - at)})) break;
      }
      const uint8_t* header = window.data() + (at - window_start);
      length = load<uint64_t>(header);
      bool fits = length <= longest && length <= uint64_t(file.size() - at - kFraming);
      if (!fits || !is_checked(header, 8)) break;
      starts[count] = at + int64_t(kHeaderBytes);
      ends[count] = starts[count] + int64_t(length);
      at = ends[count] + int64_t(kFooterBytes);
    }
    return count;
  }

  // The first place where a length is followed by its checksum, or -1.
  int64_t find_header(Input data) const {
    for (size_t at = 0; at + kHeaderBytes <= data.size; ++at) {
      // No record has 2^40 bytes. Saying so makes a match by chance some 10^7 times rarer.
      if (!(load<uint64_t>(&data[at]) >> 40) && is_checked(&data[at], 8)) return int64_t(at);
    }
    return -1;
  }

  // Whether the four bytes after these are their checksum.
  bool is_checked(const uint8_t* bytes, size_t size) const {
    return checksum(bytes, size) == load<uint32_t>(bytes + size);
  }

  // Writes the header and the footer of a record whose `size` bytes are already between them.
  void frame(uint8_t* header, size_t size) const {
    store(header, size, 8);
    store(header + 8, checksum(header, 8), 4);
    store(header + kHeaderBytes + size, checksum(header + kHeaderBytes, size), 4);
  }

 private:
  uint32_t checksum(const uint8_t* bytes, size_t size) const {
    uint32_t crc = crc_.extend(0, {bytes, size});
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
  }

  Crc32c crc_;
};

}  // namespace shapewire
