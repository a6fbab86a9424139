// The chunks of a Riegeli file, of which ArrayRecord is one kind.
//
// A chunk has a header and data, each with a hash. The data of a simple chunk is two buffers, which
// may be compressed: its records' sizes, and the records themselves. A block header interrupts
// whatever lies at each multiple of 64 KiB.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "protobuf.h"

namespace shapewire {

enum class ChunkFault {
  kNone,
  kBlockHash,
  kHeaderHash,
  kDataHash,
  kOverrun,
  kTransposed,
  kNotAsListed,
  kMalformed,
};

// A table of chunks has a row for each of these, and a column for each chunk. Starts and ends are
// of the buffers as they are stored. formats/riegeli.py has the same order.
enum ChunkFact {
  kFault,
  kCompression,
  kRecordCount,
  kSizesStart,
  kSizesEnd,
  kSizesBytes,
  kValuesStart,
  kValuesEnd,
  kValuesBytes,
  kChunkFacts,
};

// Whether `buffer` is one Zstandard frame that states this size (RFC 8878, 3.1.1). The library then
// holds the frame to that, even when it is given many frames at once.
inline bool is_sized_frame(Input buffer, uint64_t plain_size) {
  if (buffer.size < 5 || load<uint32_t>(buffer.data) != 0xfd2fb528) return false;
  const uint8_t flags = buffer[4];
  const bool has_window = !(flags & 0x20), has_dictionary = flags & 3, has_checksum = flags & 4;
  const size_t size_bytes = flags >> 6 ? 1 << (flags >> 6) : !has_window;
  size_t at = 5 + has_window + size_bytes;
  if (has_dictionary || !size_bytes || at > buffer.size) return false;
  uint64_t stated = 0;
  std::memcpy(&stated, &buffer[at - size_bytes], size_bytes);
  if (stated + (size_bytes == 2 ? 256 : 0) != plain_size) return false;
  for (bool is_last = false; !is_last;) {
    if (at + 3 > buffer.size) return false;
    const uint32_t header = load<uint32_t>(&buffer[at - 1]) >> 8;
    const bool is_one_repeated_byte = (header >> 1 & 3) == 1;
    is_last = header & 1;
    at += 3 + (is_one_repeated_byte ? 1 : header >> 3);
  }
  return at + (has_checksum ? 4 : 0) == buffer.size;
}

// A large-window Brotli stream may ask for 1 GiB, all of which the library fills before it gives a
// byte. A window that just holds `plain_size` bytes decodes any sound stream the same.
inline void narrow_brotli_window(Output stream, uint64_t plain_size) {
  constexpr uint8_t kLargeWindowMark = 0x11, kWindowBits = 0x3f, kLeastBits = 10, kMostBits = 30;
  constexpr uint64_t kWindowGap = 16;
  if (stream.size < 2 || stream[0] != kLargeWindowMark) return;
  uint8_t bits = stream[1] & kWindowBits;
  if (bits > kMostBits) return;
  while (bits > kLeastBits && uint64_t(1) << (bits - 1) >= plain_size + kWindowGap) --bits;
  stream[1] = uint8_t((stream[1] & ~kWindowBits) | bits);
}

class ChunkChecker {
 public:
  static constexpr uint64_t kBlockBytes = 1 << 16, kBlockHeaderBytes = 24, kHeaderBytes = 40;

  explicit ChunkChecker(uint64_t (*hash)(Input)) : hash_(hash) {}

  // Checks every hash, and fills `table`. In `stored`, it drops the block headers and narrows
  // Brotli's windows.
  //
  // Extent i, from bounds[i] to bounds[i + 1], was at offsets[i] in the file. It has one chunk of
  // counts[i] records and sizes[i] plain bytes, and maybe chunks of no records. With no `counts`,
  // the chunk's own header is believed.
  //
  // Returns whether all are sound and compressed alike, and whether all their buffers are sized
  // Zstandard frames.
  std::tuple<bool, bool> check(Output stored, Numbers bounds, Numbers offsets, Numbers counts,
                               Numbers sizes, OutputNumbers table) const {
    const size_t total = offsets.size;
    require(bounds.size == total + 1 && table.size == kChunkFacts * total);
    require(counts.size == sizes.size && (!counts.size || counts.size == total));
    bool are_alike = true, are_sized_frames = true;
    for (size_t i = 0; i < total; ++i) {
      require(offsets[i] >= 0);
      Chunk chunk;
      ChunkFault fault = read(slice(stored, bounds[i], bounds[i + 1]), uint64_t(offsets[i]), chunk);
      if (fault == ChunkFault::kNone && counts.size &&
          (chunk.count != uint64_t(counts[i]) || chunk.values.plain_size != uint64_t(sizes[i]))) {
        fault = ChunkFault::kNotAsListed;
      }
      auto fact = [&](int which) -> int64_t& { return table[size_t(which) * total + i]; };
      auto note = [&](int first, const Packed& buffer) {
        fact(first) = buffer.bytes.data ? buffer.bytes.data - stored.data : 0;
        fact(first + 1) = fact(first) + int64_t(buffer.bytes.size);
        fact(first + 2) = int64_t(buffer.plain_size);
        are_sized_frames = are_sized_frames && is_sized_frame(buffer.bytes, buffer.plain_size);
      };
      fact(kFault) = int64_t(fault);
      fact(kCompression) = chunk.compression;
      fact(kRecordCount) = int64_t(chunk.count);
      note(kSizesStart, chunk.sizes);
      note(kValuesStart, chunk.values);
      are_alike &= fault == ChunkFault::kNone && chunk.compression == table[kCompression * total];
    }
    return {are_alike, are_sized_frames};
  }

  // Does as `check` for one chunk. If that is sound and has one record of `size` bytes, returns
  // its compression and the record as it is stored.
  std::optional<std::pair<uint8_t, Input>> only_record(Output stored, uint64_t offset,
                                                       uint64_t size) const {
    Chunk chunk;
    if (read(stored, offset, chunk) != ChunkFault::kNone) return std::nullopt;
    if (chunk.count != 1 || chunk.values.plain_size != size) return std::nullopt;
    return std::pair(chunk.compression, chunk.values.bytes);
  }

 private:
  static constexpr uint64_t kMostPlainBytes = uint64_t(1) << 48;  // So that no sum overflows.

  struct Packed {
    Input bytes;
    uint64_t plain_size = 0;
  };

  struct Chunk {
    uint8_t compression = 0;
    uint64_t count = 0;
    Packed sizes, values;
  };

  // How many bytes before this offset are not in block headers.
  static uint64_t content_before(uint64_t offset) {
    const uint64_t within = offset % kBlockBytes;
    return offset / kBlockBytes * (kBlockBytes - kBlockHeaderBytes) +
           (within ? std::max(within, kBlockHeaderBytes + 1) - kBlockHeaderBytes : 0);
  }

  bool starts_with_own_hash(const uint8_t* header, size_t size) const {
    return load<uint64_t>(header) == hash_({header + 8, size - 8});
  }

  ChunkFault drop_block_headers(Output& extent, uint64_t offset) const {
    size_t kept = std::min<size_t>(extent.size, -offset % kBlockBytes);
    for (size_t at = kept; at < extent.size; at += kBlockBytes) {
      if (extent.size - at < kBlockHeaderBytes) return ChunkFault::kOverrun;
      if (!starts_with_own_hash(&extent[at], kBlockHeaderBytes)) return ChunkFault::kBlockHash;
      const size_t size = std::min<size_t>(extent.size - at, kBlockBytes) - kBlockHeaderBytes;
      std::memmove(&extent[kept], extent.data + at + kBlockHeaderBytes, size);
      kept += size;
    }
    extent.size = kept;
    return ChunkFault::kNone;
  }

  ChunkFault read(Output extent, uint64_t offset, Chunk& chunk) const {
    ChunkFault fault = drop_block_headers(extent, offset);
    for (size_t at = 0; at < extent.size && fault == ChunkFault::kNone;) {
      if (extent.size - at < kHeaderBytes) return ChunkFault::kOverrun;
      const uint8_t* header = &extent[at];
      if (!starts_with_own_hash(header, kHeaderBytes)) return ChunkFault::kHeaderHash;
      const Input data{header + kHeaderBytes, load<uint64_t>(header + 8)};
      if (data.size > extent.size - at - kHeaderBytes) return ChunkFault::kOverrun;
      if (load<uint64_t>(header + 16) != hash_(data)) return ChunkFault::kDataHash;
      const uint8_t type = header[24];
      const uint64_t count = load<uint64_t>(header + 24) >> 8;
      if (count) {
        if (at) return ChunkFault::kNotAsListed;
        if (type != 'r') return type == 't' ? ChunkFault::kTransposed : ChunkFault::kMalformed;
        chunk.count = count;
        if (!read_simple(data, load<uint64_t>(header + 32), chunk)) fault = ChunkFault::kMalformed;
        for (const Packed& buffer : {chunk.sizes, chunk.values}) {
          if (chunk.compression != 'b' || !buffer.bytes.size) continue;
          narrow_brotli_window({extent.data + (buffer.bytes.data - extent.data), buffer.bytes.size},
                               buffer.plain_size);
        }
      }
      // Filler makes a chunk at least as long as it has records.
      const uint64_t least = content_before(offset + count) - content_before(offset);
      at += std::max<uint64_t>(kHeaderBytes + data.size, least);
      if (at > extent.size) return ChunkFault::kOverrun;
    }
    return fault;
  }

  static bool read_simple(Input data, uint64_t plain_size, Chunk& chunk) {
    if (!data.size) return false;
    chunk.compression = data[0];
    const uint8_t* p = data.data + 1;
    uint64_t size;
    if (!read_varint(p, data.end(), size) || size > size_t(data.end() - p)) return false;
    return read_buffer(p, p + size, chunk.compression, chunk.sizes) &&
           read_buffer(p + size, data.end(), chunk.compression, chunk.values) &&
           chunk.sizes.plain_size / 10 <= chunk.count && chunk.values.plain_size == plain_size;
  }

  static bool read_buffer(const uint8_t* p, const uint8_t* end, bool is_compressed, Packed& out) {
    auto plain_size = uint64_t(end - p);
    if (is_compressed && !read_varint(p, end, plain_size)) return false;
    if (plain_size > kMostPlainBytes) return false;
    out = {{p, size_t(end - p)}, plain_size};
    return true;
  }

  uint64_t (*hash_)(Input);
};

// Writes where each record of some chunks starts, and where the last ends. `sizes` is their sizes
// buffers, plain and joined. False unless each chunk's sizes are as many and as large as it states.
inline bool bound_records(Input sizes, Numbers sizes_bytes, Numbers counts, Numbers values_bytes,
                          OutputNumbers bounds) {
  require(sizes_bytes.size == counts.size && values_bytes.size == counts.size && bounds.size);
  int64_t start = 0;
  size_t record = 0;
  bounds[0] = 0;
  for (size_t i = 0; i < counts.size; start += sizes_bytes[i++]) {
    require(size_t(counts[i]) < bounds.size - record && values_bytes[i] >= 0);
    const Input own = slice(sizes, start, start + sizes_bytes[i]);
    const uint8_t* p = own.begin();
    auto left = uint64_t(values_bytes[i]);
    for (const size_t stop = record + size_t(counts[i]); record < stop; ++record) {
      uint64_t size;
      if (!read_varint(p, own.end(), size) || size > left) return false;
      left -= size;
      bounds[record + 1] = bounds[record] + int64_t(size);
    }
    if (left || p != own.end()) return false;
  }
  return true;
}

// Reads fields 1 to 3 of each entry of an ArrayRecord footer into the three rows of `table`. False
// if an entry is not a message, or has a number that no file could.
inline bool read_footer_entries(Input data, Numbers bounds, OutputNumbers table) {
  require(bounds.size && table.size == 3 * (bounds.size - 1));
  const size_t total = bounds.size - 1;
  std::fill(table.begin(), table.end(), 0);
  for (size_t i = 0; i < total; ++i) {
    auto note = [&](const Field& field) {
      if (field.type != kVarint || field.number > 3) return true;
      table[(field.number - 1) * total + i] = int64_t(field.value);
      return !(field.value >> 48);
    };
    if (!for_each_field(slice(data, bounds[i], bounds[i + 1]), note)) return false;
  }
  return true;
}

}  // namespace shapewire
