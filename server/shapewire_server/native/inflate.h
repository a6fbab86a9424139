// Runs libdeflate over whole elements, keeping only what is proved whole.
#pragma once

#include <memory>
#include <new>
#include <tuple>
#include <utility>

#include "span.h"

namespace shapewire {

struct Libdeflate {
  using Decompress = int (*)(void*, const void*, size_t, void*, size_t, size_t*, size_t*);

  // Takes the addresses of the library's functions of these names.
  Libdeflate(uintptr_t alloc_decompressor, uintptr_t free_decompressor,
             uintptr_t zlib_decompress_ex, uintptr_t gzip_decompress_ex)
      : allocate(reinterpret_cast<void* (*)()>(alloc_decompressor)),
        free(reinterpret_cast<void (*)(void*)>(free_decompressor)),
        zlib(reinterpret_cast<Decompress>(zlib_decompress_ex)),
        gzip(reinterpret_cast<Decompress>(gzip_decompress_ex)) {}

  void* (*allocate)();
  void (*free)(void*);
  Decompress zlib, gzip;
};

// A decompressor, which only one thread may use.
class Inflater {
 public:
  enum Outcome { kWhole, kNoRoom, kNotPlainlyGood };

  explicit Inflater(const Libdeflate& library)
      : library_(library), state_(library.allocate(), library.free) {
    if (!state_) throw std::bad_alloc();
  }

  // Inflates one element. Returns the outcome, and how many bytes it wrote.
  std::pair<Outcome, size_t> inflate(Input rest, bool take_zlib, bool take_gzip, Output out) {
    bool is_gzip = rest.size && rest[0] == 0x1f;
    if (!(is_gzip ? take_gzip : take_zlib)) return {kNotPlainlyGood, 0};
    size_t size = 0;
    do {
      // libdeflate skips a GZIP header's own CRC without checking it.
      if (is_gzip && rest.size > 3 && rest[3] & 2) return {kNotPlainlyGood, 0};
      size_t read, written;
      int result = (is_gzip ? library_.gzip : library_.zlib)(
          state_.get(), rest.data, rest.size, out.data + size, out.size - size, &read, &written);
      if (result != kSuccess) return {result == kInsufficientSpace ? kNoRoom : kNotPlainlyGood, 0};
      rest = {rest.data + read, rest.size - read};
      size += written;
    } while (is_gzip && rest.size);
    return {rest.size ? kNotPlainlyGood : kWhole, size};
  }

  // Says whether the ZLIB stream at the start of `stream` is good, and fills `out` exactly.
  bool fill_from_zlib(Input stream, Output out) {
    size_t read, written;
    int result =
        library_.zlib(state_.get(), stream.data, stream.size, out.data, out.size, &read, &written);
    return result == kSuccess && written == out.size;
  }

 private:
  static constexpr int kSuccess = 0, kInsufficientSpace = 3;

  const Libdeflate& library_;
  std::unique_ptr<void, void (*)(void*)> state_;
};

// Inflates elements back to back into `out` from offsets[0], noting where each ends. Stops at the
// first that does not fit or is not plainly good. Returns the count, and whether `out` was too
// small.
inline std::tuple<size_t, bool> inflate_elements(const Libdeflate& library, Input data,
                                                 Numbers starts, Numbers ends, bool take_zlib,
                                                 bool take_gzip, Output out,
                                                 OutputNumbers offsets) {
  require(ends.size == starts.size && offsets.size > starts.size);
  Inflater inflater(library);
  for (size_t i = 0; i < starts.size; ++i) {
    Output room = slice(out, offsets[i], int64_t(out.size));
    Input element = slice(data, starts[i], ends[i]);
    auto [outcome, size] = inflater.inflate(element, take_zlib, take_gzip, room);
    if (outcome != Inflater::kWhole) return {i, outcome == Inflater::kNoRoom};
    offsets[i + 1] = offsets[i] + int64_t(size);
  }
  return {starts.size, false};
}

}  // namespace shapewire
