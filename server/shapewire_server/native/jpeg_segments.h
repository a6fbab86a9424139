// A JPEG's segments, and what its header says. libjpeg-turbo decodes the pixels.
#pragma once

#include "image_header.h"

namespace shapewire::jpeg {

constexpr std::string_view kSignature = "\xff\xd8\xff";

enum Marker : uint8_t {
  kBaselineFrame = 0xc0,
  kExtendedFrame = 0xc1,
  kProgressiveFrame = 0xc2,
  kHuffmanTables = 0xc4,
  kFirstRestart = 0xd0,
  kEnd = 0xd9,
  kScan = 0xda,
  kRestartInterval = 0xdd,
  kJfif = 0xe0,
  kAdobe = 0xee,
};

struct Segment {
  uint8_t marker = 0;
  Input content;

  bool is_frame() const { return marker >> 4 == 0xc && (marker == kBaselineFrame || marker & 3); }
  bool is_restart() const { return marker >> 3 == kFirstRestart >> 3; }
  bool is_adobe() const { return marker == kAdobe && content.size >= 12 && starts_with("Adobe"); }
  bool starts_with(std::string_view start) const {
    return as_text(content).substr(0, start.size()) == start;
  }
};

class SegmentReader {
 public:
  explicit SegmentReader(Input file) : rest_(slice(file, 2, int64_t(file.size))) {}

  // Takes the bytes before the next marker: coded data, or junk.
  Input take_until_marker() {
    size_t at = 0;
    while ((at = as_text(rest_).find('\xff', at)) != std::string_view::npos) {
      size_t code = as_text(rest_).find_first_not_of('\xff', at);
      if (code == std::string_view::npos || rest_[code]) return take(at);
      at = code;
    }
    return take(rest_.size);
  }

  // Passes over all before the next marker, and reads its segment. Returns false if that is cut.
  bool next(Segment& segment) {
    take_until_marker();
    while (rest_.size && rest_[0] == 0xff) take(1);
    if (!rest_.size) return false;
    segment = {take(1)[0], {}};
    bool stands_alone =
        segment.marker == 1 || (kFirstRestart <= segment.marker && segment.marker <= kEnd);
    if (stands_alone) return true;
    size_t size = rest_.size < 2 ? 0 : big_endian<2>(take(2).data);
    if (size < 2 || size - 2 > rest_.size) return false;
    segment.content = take(size - 2);
    return true;
  }

 private:
  Input take(size_t size) {
    Input taken{rest_.data, size};
    rest_ = {rest_.data + size, rest_.size - size};
    return taken;
  }

  Input rest_;
};

// Stops at a first scan that has the whole image. Otherwise it counts the scans, since each can be
// tiny and yet slow, and checks that they finish every coefficient, which libjpeg does not.
inline ImageFault read_header(Input file, ImageHeader& header) {
  SegmentReader reader(file);
  bool is_progressive = false;
  int64_t finished = 0;  // Of the 64 coefficients of each component.
  for (Segment segment; reader.next(segment);) {
    Input fields = segment.content;
    if (segment.is_frame()) {
      if (header.width || fields.size < 6) return ImageFault::kBadHeader;
      header.height = big_endian<2>(&fields[1]), header.width = big_endian<2>(&fields[3]);
      header.bits = fields[0], header.channels = fields[5];
      is_progressive = segment.marker == kProgressiveFrame;
      if (!header.height || !header.width) return ImageFault::kBadHeader;
      bool has_known_channels =
          header.channels == 1 || header.channels == 3 || header.channels == 4;
      // Arithmetic codes are refused too, since libjpeg makes up any that are missing.
      if (header.bits != 8 || !has_known_channels || segment.marker > kProgressiveFrame)
        return ImageFault::kUnsupported;
    } else if (segment.marker == kScan) {
      if (!header.width || fields.size < 6) return ImageFault::kBadHeader;
      int first = fields[fields.size - 3], last = fields[fields.size - 2];
      bool has_lowest_bit = !(fields[fields.size - 1] & 15);
      finished += fields[0] * (!is_progressive ? 64 : has_lowest_bit ? last - first + 1 : 0);
      if (!header.scans++ && !is_progressive && fields[0] == header.channels)
        return ImageFault::kNone;
    } else if (segment.marker == kEnd) {
      if (!header.scans) return ImageFault::kBadHeader;
      return finished < 64 * header.channels ? ImageFault::kCut : ImageFault::kNone;
    } else if (segment.is_adobe() && !header.scans) {
      header.has_adobe_marker = true;
    }
  }
  return ImageFault::kCut;
}

}  // namespace shapewire::jpeg
