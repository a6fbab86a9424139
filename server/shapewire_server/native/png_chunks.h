// A PNG's chunks, read and checked, with no pixel decoded.
#pragma once

#include "image_header.h"

namespace shapewire::png {

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";

// Only small chunks need this, since the pixels have zlib's own checksum.
inline uint32_t crc32(Input bytes) {
  uint32_t crc = ~0u;
  for (uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

struct Chunk {
  std::string_view type;
  Input content;

  bool is_intact() const {
    return crc32({content.data - 4, content.size + 4}) == big_endian<4>(content.end());
  }
};

// Calls `visit` for each chunk before IEND, until it returns a fault.
template <class Visit>
ImageFault for_each_chunk(Input file, Visit visit) {
  constexpr size_t kFraming = 12;
  for (size_t at = kSignature.size(); file.size >= at + kFraming;) {
    size_t size = big_endian<4>(&file[at]);
    if (size > file.size - at - kFraming) break;
    Chunk chunk{as_text({&file[at + 4], 4}), {&file[at + 8], size}};
    if (chunk.type == "IEND") return ImageFault::kNone;
    if (ImageFault fault = visit(chunk); fault != ImageFault::kNone) return fault;
    at += size + kFraming;
  }
  return ImageFault::kCut;
}

// All that the chunks say about the pixels.
struct Description {
  size_t height = 0, width = 0, depth = 0, stored_channels = 0, compressed_bytes = 0;
  bool has_palette = false, is_interlaced = false;
  Input palette, transparency;
  double gamma = 1;

  size_t channels() const { return (has_palette ? 3 : stored_channels) + (transparency.size > 0); }
  size_t row_bytes(size_t pixels) const { return (pixels * stored_channels * depth + 7) / 8; }

  ImageFault read(Input file) {
    bool is_srgb = false;
    ImageFault fault = for_each_chunk(file, [&](Chunk chunk) {
      if (!width) return chunk.type == "IHDR" ? read_header(chunk) : ImageFault::kBadHeader;
      if (chunk.type == "IDAT") {
        compressed_bytes += chunk.content.size;
      } else if (chunk.type == "PLTE" || chunk.type == "tRNS") {
        if (chunk.content.size > 3 * 256 || !chunk.is_intact()) return ImageFault::kBadHeader;
        // As in libpng, a chunk that is out of its place is ignored, here and below.
        if (compressed_bytes) return ImageFault::kNone;
        if (chunk.type == "PLTE") palette = chunk.content, transparency = {};
        else transparency = chunk.content;
      } else if (!(chunk.type[0] & 0x20)) {  // No decoder may pass over one that is in capitals.
        return ImageFault::kBadHeader;
      } else if (chunk.type == "acTL" && chunk.content.size == 8) {
        if (big_endian<4>(chunk.content.data) > 1) return ImageFault::kAnimated;
      } else if (compressed_bytes || palette.size) {
        return ImageFault::kNone;
      } else if (chunk.type == "sRGB") {
        is_srgb = true;
      } else if (chunk.type == "gAMA" && chunk.content.size == 4) {
        uint32_t stated = big_endian<4>(chunk.content.data);
        if (16 <= stated && stated <= 625000000 && chunk.is_intact()) gamma = stated / 1e5;
      }
      return ImageFault::kNone;
    });
    if (fault != ImageFault::kNone) return fault;
    if (!width || (has_palette && (!palette.size || palette.size % 3)))
      return ImageFault::kBadHeader;
    if (is_srgb) gamma = 0.45455;
    // As in libpng, transparency that does not suit the image is ignored.
    bool suits = has_palette ? transparency.size <= palette.size / 3
                             : stored_channels % 2 && transparency.size == 2 * stored_channels;
    if (!suits) transparency = {};
    return ImageFault::kNone;
  }

 private:
  ImageFault read_header(Chunk chunk) {
    Input fields = chunk.content;
    if (fields.size != 13 || !chunk.is_intact()) return ImageFault::kBadHeader;
    width = big_endian<4>(&fields[0]), height = big_endian<4>(&fields[4]), depth = fields[8];
    constexpr size_t kChannels[] = {1, 0, 3, 1, 2, 0, 4};  // By the colour type.
    stored_channels = fields[9] <= 6 ? kChannels[fields[9]] : 0;
    has_palette = fields[9] == 3, is_interlaced = fields[12] == 1;
    bool is_packed = stored_channels == 1 && (depth == 1 || depth == 2 || depth == 4);
    bool has_good_depth = is_packed || depth == 8 || (depth == 16 && !has_palette);
    bool is_known = !fields[10] && !fields[11] && fields[12] <= 1;
    bool has_size = width && height && (width | height) >> 31 == 0;
    bool is_good = has_size && stored_channels && has_good_depth && is_known;
    return is_good ? ImageFault::kNone : ImageFault::kBadHeader;
  }
};

}  // namespace shapewire::png
