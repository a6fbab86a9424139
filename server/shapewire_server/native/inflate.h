// Runs libdeflate over many elements in one call, keeping only what is proved whole.
#pragma once

#include <memory>
#include <new>
#include <tuple>

#include "span.h"

namespace shapewire {

class Libdeflate {
 public:
  // Takes the addresses of the library's functions of these names.
  Libdeflate(uintptr_t alloc_decompressor, uintptr_t free_decompressor,
             uintptr_t zlib_decompress_ex, uintptr_t gzip_decompress_ex)
      : allocate_(reinterpret_cast<void* (*)()>(alloc_decompressor)),
        free_(reinterpret_cast<void (*)(void*)>(free_decompressor)),
        zlib_(reinterpret_cast<Decompress>(zlib_decompress_ex)),
        gzip_(reinterpret_cast<Decompress>(gzip_decompress_ex)) {}

  // Inflates elements back to back into `out` from offsets[0], noting where each ends. Stops at
  // the first that does not fit or is not plainly good. Returns the count, and whether it is room
  // that ran out.
  std::tuple<size_t, bool> inflate(Input data, Numbers starts, Numbers ends, bool take_zlib,
                                   bool take_gzip, Output out, OutputNumbers offsets) const {
    require(ends.size == starts.size && offsets.size > starts.size);
    std::unique_ptr<void, void (*)(void*)> state(allocate_(), free_);
    if (!state) throw std::bad_alloc();
    for (size_t i = 0; i < starts.size; ++i) {
      Input rest = slice(data, starts[i], ends[i]);
      Output room = slice(out, offsets[i], int64_t(out.size));
      bool is_gzip = rest.size && rest[0] == 0x1f;
      if (!(is_gzip ? take_gzip : take_zlib)) return {i, false};
      do {
        // libdeflate skips a GZIP header's own CRC without checking it.
        if (is_gzip && rest.size > 3 && rest[3] & 2) return {i, false};
        size_t read, written;
        int result = (is_gzip ? gzip_ : zlib_)(state.get(), rest.data, rest.size, room.data,
                                               room.size, &read, &written);
        if (result != kSuccess) return {i, result == kInsufficientSpace};
        rest = {rest.data + read, rest.size - read};
        room = {room.data + written, room.size - written};
      } while (is_gzip && rest.size);
      if (rest.size) return {i, false};
      offsets[i + 1] = room.data - out.data;
    }
    return {starts.size, false};
  }

 private:
  using Decompress = int (*)(void*, const void*, size_t, void*, size_t, size_t*, size_t*);
  static constexpr int kSuccess = 0, kInsufficientSpace = 3;

  void* (*allocate_)();
  void (*free_)(void*);
  Decompress zlib_, gzip_;
};

}  // namespace shapewire
