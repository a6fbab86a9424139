// Takes images from their encoded bytes, or from a library's pixels, to their place in a batch.
#pragma once

#include <optional>
#include <tuple>

#include "crops.h"
#include "jpeg_segments.h"
#include "png.h"
#include "resize.h"

namespace shapewire {

// Fills one row of `table` for each item. Those of other formats than these two are all zeros.
inline void read_image_headers(Input data, Numbers starts, Numbers ends, OutputNumbers table) {
  constexpr size_t kFields = sizeof(ImageHeader) / sizeof(int64_t);
  require(ends.size == starts.size && table.size == starts.size * kFields);
  for (size_t at = 0; at < starts.size; ++at) {
    Input file = slice(data, starts[at], ends[at]);
    ImageHeader header{};
    if (as_text(file).substr(0, jpeg::kSignature.size()) == jpeg::kSignature) {
      header.format = int64_t(ImageFormat::kJpeg);
      header.fault = int64_t(jpeg::read_header(file, header));
    } else if (as_text(file).substr(0, png::kSignature.size()) == png::kSignature) {
      png::Description image;
      header.format = int64_t(ImageFormat::kPng);
      header.fault = int64_t(image.read(file));
      header.height = int64_t(image.height), header.width = int64_t(image.width);
      header.channels = int64_t(image.channels()), header.bits = image.depth == 16 ? 16 : 8;
    }
    std::memcpy(&table[at * kFields], &header, sizeof header);
  }
}

// The fields of an Image message. A height of 0 keeps each image's own size.
struct ImagePlan {
  size_t height, width, channels;
  SampleType type;
  Fit fit;
  double min_scale, max_scale;
  bool flips;
  ResizeMethod method;
  bool antialias, takes_float_pixels;
};

// Writes the images of one column. Only one thread may use it.
class ImageWriter {
 public:
  // `key` stands for the seed, the epoch and the feature.
  ImageWriter(const ImagePlan& plan, uint64_t key, const Libdeflate& library)
      : plan_(plan), key_(key), library_(library) {}

  // Writes 8-bit pixels that a library decoded. `item` settles the draws.
  void write(Input samples, size_t height, size_t width, size_t channels, bool is_inks,
             int64_t item, Output out) {
    require(1 <= channels && channels <= 4 && samples.size == height * width * channels &&
            samples.size);
    place({samples.data, width * channels, height, width, channels, SampleType::kU8, {is_inks}},
          item, out);
  }

  // Decodes PNGs, each to out[offsets[i]:offsets[i + 1]]. Returns how many were good, and the
  // fault.
  std::tuple<size_t, ImageFault> write_pngs(Input data, Numbers starts, Numbers ends, Numbers items,
                                            Output out, Numbers offsets) {
    require(ends.size == starts.size && items.size == starts.size && offsets.size > starts.size);
    if (!pngs_) pngs_.emplace(library_);
    for (size_t at = 0; at < starts.size; ++at) {
      Input file = slice(data, starts[at], ends[at]);
      png::Description image;
      Pixels pixels{};
      ImageFault fault = image.read(file);
      if (fault == ImageFault::kNone) fault = pngs_->decode(file, image, pixels);
      if (fault != ImageFault::kNone) return {at, fault};
      if (plan_.takes_float_pixels && image.stored_channels == 4 && image.depth == 8) {
        pixels.channels = 1, pixels.type = SampleType::kF32;
      }
      place(pixels, items[at], slice(out, offsets[at], offsets[at + 1]));
    }
    return {starts.size, ImageFault::kNone};
  }

 private:
  void place(Pixels pixels, int64_t item, Output out) {
    size_t height = plan_.height ? plan_.height : pixels.height;
    size_t width = plan_.height ? plan_.width : pixels.width;
    size_t pixel_bytes = plan_.channels * size_of(plan_.type);
    require(out.size == height * width * pixel_bytes);
    Draws draws(key_, item);
    bool flips = draws.below(2) && plan_.flips;  // It is always drawn, so flipping moves no crop.
    Box target{0, 0, height, width};
    if (plan_.fit == Fit::kCenterCrop) {
      double aspect = double(width) / double(height);
      pixels = pixels.cropped(center_crop(pixels.height, pixels.width, aspect, plan_.max_scale));
    } else if (plan_.fit == Fit::kRandomCrop) {
      pixels = pixels.cropped(
          random_crop(pixels.height, pixels.width, plan_.min_scale, plan_.max_scale, draws));
    } else if (plan_.fit == Fit::kPad) {
      target = within_padding(pixels.height, pixels.width, height, width);
      if (flips) target.left = width - target.left - target.width;
      std::memset(out.data, 0, out.size);
    }
    if (pixels.channels != plan_.channels || pixels.type != plan_.type || pixels.colours.is_inks) {
      size_t size = pixels.height * pixels.width * pixel_bytes;
      converted_.reserve(size);
      pixels = convert(pixels, plan_.channels, plan_.type, {converted_.data(), size});
    }
    uint8_t* corner = out.data + (target.top * width + target.left) * pixel_bytes;
    resize(pixels, plan_.method, plan_.antialias, flips,
           {corner, width * pixel_bytes, target.height, target.width});
  }

  ImagePlan plan_;
  uint64_t key_;
  const Libdeflate& library_;
  std::optional<png::Decoder> pngs_;
  Buffer converted_;
};

}  // namespace shapewire
