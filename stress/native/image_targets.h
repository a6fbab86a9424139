// PNG's decoder, JPEG's segments and codes, and cropping and resizing.
#pragma once

#include <string>

#include "images.h"
#include "jpeg_tidy.h"
#include "stand_ins.h"

namespace shapewire::fuzz {

constexpr int64_t kMostPixels = 1 << 12;

// Gives the stream's own bytes, over and over, until the room is full.
inline int repeat_to_fill(void*, const void* source, size_t size, void* target, size_t room,
                          size_t* read, size_t* written) {
  for (size_t at = 0; at < room && size; ++at) {
    static_cast<uint8_t*>(target)[at] = static_cast<const uint8_t*>(source)[at % size];
  }
  *read = size, *written = size ? room : 0;
  return 0;
}

inline const Libdeflate kRepeater(reinterpret_cast<uintptr_t>(allocate_state),
                                  reinterpret_cast<uintptr_t>(free_state),
                                  reinterpret_cast<uintptr_t>(repeat_to_fill), 0);

inline ImageHeader header_of(const Bytes& file) {
  Integers bounds{0, int64_t(file.size())}, row(sizeof(ImageHeader) / sizeof(int64_t));
  read_image_headers(in(file), {&bounds[0], 1}, {&bounds[1], 1}, out(row));
  return load<ImageHeader>(reinterpret_cast<uint8_t*>(row.data()));
}

inline bool is_fit_to_decode(ImageHeader header, ImageFormat format) {
  return header.format == int64_t(format) && !header.fault && header.scans < 50 &&
         header.height * header.width <= kMostPixels;
}

inline ImagePlan any_image_plan(Choices& choices) {
  ImagePlan plan{};
  plan.height = choices.below(24);
  plan.width = plan.height ? 1 + choices.below(24) : 0;
  plan.channels = 1 + choices.below(4);
  plan.type = SampleType(choices.below(3));
  plan.fit = plan.height ? Fit(choices.below(4)) : Fit::kStretch;
  plan.max_scale = choices.among({1., 0.875, 1e-3});
  plan.min_scale = plan.max_scale * choices.among({1., 0.08});
  plan.flips = choices.flag();
  plan.method = ResizeMethod(choices.below(5));
  plan.antialias = choices.flag();
  plan.takes_float_pixels = plan.type == SampleType::kF32 && plan.channels == 1;
  return plan;
}

inline Bytes room_for(const ImagePlan& plan, size_t own_pixels) {
  size_t pixels = plan.height ? plan.height * plan.width : own_pixels;
  return Bytes(pixels * plan.channels * size_of(plan.type));
}

// The chunks' checksums are mended first, since they would stop nearly every changed input.
inline void png_file(Choices choices, Input data) {
  Bytes file = copy_of(data);
  png::for_each_chunk(in(file), [](png::Chunk chunk) {
    uint32_t crc = __builtin_bswap32(png::crc32({chunk.content.data - 4, chunk.content.size + 4}));
    std::memcpy(const_cast<uint8_t*>(chunk.content.end()), &crc, 4);
    return ImageFault::kNone;
  });
  ImageHeader header = header_of(file);
  if (!is_fit_to_decode(header, ImageFormat::kPng)) return;
  ImagePlan plan = any_image_plan(choices);
  Bytes pixels = room_for(plan, size_t(header.height * header.width));
  Integers start{0}, end{int64_t(file.size())}, offsets{0, int64_t(pixels.size())};
  ImageWriter(plan, choices.below(256), kRepeater)
      .write_pngs(in(file), in(start), in(end), in(start), out(pixels), in(offsets));
}

// What is tidy already must stay as it is.
inline void jpeg_file(Choices, Input data) {
  const Bytes file = copy_of(data), no_tables{0xff, 0xd8};
  if (!is_fit_to_decode(header_of(file), ImageFormat::kJpeg)) return;
  jpeg::Tidier first(in(file));
  if (first.run(in(no_tables)) != ImageFault::kNone) return;
  const Bytes tidy = copy_of(as_bytes(first.tidy));
  jpeg::Tidier second(in(tidy));
  CHECK(second.run(in(no_tables)) == ImageFault::kNone && second.tidy == first.tidy);
}

// An image of one level must keep it, however it is cropped and resized.
inline void resized(Choices choices, Input data) {
  if (data.size < 3) return;
  ImagePlan plan = any_image_plan(choices);
  plan.type = SampleType::kU8, plan.takes_float_pixels = false;
  const size_t height = 1 + data[0] % 64, width = 1 + data[1];
  const Bytes samples(height * width * plan.channels, data[2]);
  Bytes pixels = room_for(plan, height * width);
  ImageWriter(plan, choices.below(256), kRepeater)
      .write(in(samples), height, width, plan.channels, false, 0, out(pixels));
  for (uint8_t level : pixels) CHECK(level == data[2] || (plan.fit == Fit::kPad && !level));
}

}  // namespace shapewire::fuzz
