// What the readers of image formats have in common.
#pragma once

#include "span.h"

namespace shapewire {

enum class ImageFault { kNone, kCut, kBadHeader, kBadData, kUnsupported, kAnimated };

enum class ImageFormat { kOther, kJpeg, kPng };

// One row of the table that `formats/images/headers.py` describes.
struct ImageHeader {
  int64_t format, fault, height, width, channels, bits, scans, has_adobe_marker;
};

template <size_t kBytes>
uint32_t big_endian(const uint8_t* from) {
  uint32_t value = 0;
  for (size_t at = 0; at < kBytes; ++at) value = value << 8 | from[at];
  return value;
}

}  // namespace shapewire
