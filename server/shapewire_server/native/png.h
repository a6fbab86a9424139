// Decodes every kind of PNG to the samples that libpng gives TensorFlow.
#pragma once

#include <vector>

#include "buffer.h"
#include "inflate.h"
#include "pixels.h"
#include "png_chunks.h"
#include "png_rows.h"

namespace shapewire::png {

// One of the seven sparse grids of an interlaced image, or all of a plain one.
struct Pass {
  size_t top, left, row_step, column_step;

  size_t rows(const Description& image) const {
    return columns(image) ? (image.height + row_step - 1 - top) / row_step : 0;
  }

  size_t columns(const Description& image) const {
    return (image.width + column_step - 1 - left) / column_step;
  }
};

inline Span<const Pass> passes_of(const Description& image) {
  static constexpr Pass kPlain{0, 0, 1, 1};
  static constexpr Pass kAdam7[] = {{0, 0, 8, 8}, {0, 4, 8, 8}, {4, 0, 8, 4}, {0, 2, 4, 4},
                                    {2, 0, 4, 2}, {0, 1, 2, 2}, {1, 0, 2, 1}};
  return image.is_interlaced ? Span<const Pass>{kAdam7, 7} : Span<const Pass>{&kPlain, 1};
}

// Writes a stored row as whole samples, in the host's byte order, `step` samples a pixel apart.
template <class Sample>
void expand_row(const Description& image, const uint8_t* row, size_t count, size_t step,
                Sample* out) {
  const size_t depth = image.depth, stored = image.stored_channels;
  const uint32_t most = (1u << depth) - 1, scale = Sample(-1) / most;
  const Input palette = image.palette, transparency = image.transparency;
  auto sample = [&](size_t at) -> uint32_t {
    if (sizeof(Sample) == 2) return big_endian<2>(row + 2 * at);
    return row[at * depth / 8] >> (8 - depth - at * depth % 8) & most;
  };
  for (size_t x = 0; x < count; ++x, out += step) {
    if (image.has_palette) {
      uint32_t entry = sample(x);  // One past the palette is black, as in libpng.
      for (size_t at = 0; at < 3; ++at)
        out[at] = 3 * entry < palette.size ? palette[3 * entry + at] : 0;
      if (transparency.size) out[3] = entry < transparency.size ? transparency[entry] : 255;
      continue;
    }
    bool is_clear = transparency.size;
    for (size_t at = 0; at < stored; ++at) {
      uint32_t value = sample(x * stored + at);
      is_clear = is_clear && value == (big_endian<2>(&transparency[2 * at]) & most);
      out[at] = Sample(value * scale);
    }
    if (transparency.size) out[stored] = is_clear ? 0 : Sample(-1);
  }
}

// Keeps its buffers from one image to the next. Only one thread may use it.
class Decoder {
 public:
  explicit Decoder(const Libdeflate& library) : inflater_(library) {}

  // Sets `pixels`, which last until the next call.
  ImageFault decode(Input file, const Description& image, Pixels& pixels) {
    size_t size = 0;
    for (const Pass& pass : passes_of(image)) {
      size += pass.rows(image) * (1 + image.row_bytes(pass.columns(image)));
    }
    rows_.reserve(size + kSlackBytes);
    std::memset(rows_.data() + size, 0, kSlackBytes);
    if (!inflater_.fill_from_zlib(compressed(file, image), {rows_.data(), size})) {
      return ImageFault::kBadData;
    }
    SampleType type = image.depth == 16 ? SampleType::kU16 : SampleType::kU8;
    // TensorFlow makes up an alpha of the stored depth, even where that is under 8 bits.
    Colours colours{false, (1u << image.depth) - 1, 257, image.gamma};
    pixels = {rows_.data() + 1, 1 + image.row_bytes(image.width),
              image.height,     image.width,
              image.channels(), type,
              colours};
    bool is_usable =
        image.depth == 8 && image.channels() == image.stored_channels && !image.is_interlaced;
    if (!is_usable) {
      pixels.stride = image.width * pixels.pixel_bytes();
      expanded_.reserve(image.height * pixels.stride);
      pixels.data = expanded_.data();
    }
    return unfilter_passes(image, !is_usable) ? ImageFault::kNone : ImageFault::kBadData;
  }

 private:
  // Returns the IDAT chunks, end to end.
  Input compressed(Input file, const Description& image) {
    joined_.reserve(image.compressed_bytes);
    Input whole{joined_.data(), 0};
    for_each_chunk(file, [&](Chunk chunk) {
      if (chunk.type == "IDAT" && chunk.content.size) {
        require(whole.size + chunk.content.size <= image.compressed_bytes);
        if (chunk.content.size == image.compressed_bytes) whole.data = chunk.content.data;
        else std::memcpy(joined_.data() + whole.size, chunk.content.data, chunk.content.size);
        whole.size += chunk.content.size;
      }
      return ImageFault::kNone;
    });
    return whole;
  }

  bool unfilter_passes(const Description& image, bool expands) {
    zeros_.resize(image.row_bytes(image.width) + kSlackBytes);
    uint8_t* filter = rows_.data();
    for (const Pass& pass : passes_of(image)) {
      const uint8_t* above = zeros_.data();
      size_t count = pass.columns(image), step = pass.column_step * image.channels();
      for (size_t y = 0; y < pass.rows(image); ++y) {
        Output row{filter + 1, image.row_bytes(count)};
        if (!unfilter(*filter, image.row_bytes(1), row, above)) return false;
        above = row.data, filter = row.end();
        if (!expands) continue;
        size_t first =
            ((pass.top + y * pass.row_step) * image.width + pass.left) * image.channels();
        if (image.depth == 16) {
          expand_row(image, row.data, count, step,
                     reinterpret_cast<uint16_t*>(expanded_.data()) + first);
        } else {
          expand_row(image, row.data, count, step, expanded_.data() + first);
        }
      }
    }
    return true;
  }

  Inflater inflater_;
  Buffer joined_, rows_, expanded_;
  std::vector<uint8_t> zeros_;  // The row above the first.
};

}  // namespace shapewire::png
