// Rewrites a JPEG without what makes libjpeg warn harmlessly, so that any warning left is damage.
//
// libjpeg reports only its first warning. And it gives the same one, of extraneous bytes, for junk
// after good data as for data in which it lost step. So this walks the codes to tell them apart.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "jpeg_codes.h"
#include "jpeg_segments.h"

namespace shapewire::jpeg {

class Tidier {
 public:
  std::string tidy = "\xff\xd8";

  explicit Tidier(Input file) : reader_(file) {}

  // `usual` is any JPEG with the standard Huffman tables, which frames of video leave out.
  ImageFault run(Input usual) {
    Segment segment;
    for (SegmentReader other(usual); other.next(segment);) {
      if (segment.marker == kHuffmanTables) read_tables(segment.content);
    }
    while (reader_.next(segment)) {
      if (segment.marker == kEnd) return write(segment), ImageFault::kNone;
      if (ImageFault fault = take(segment); fault != ImageFault::kNone) return fault;
    }
    return ImageFault::kCut;
  }

 private:
  static constexpr size_t kWord = 8;

  struct Component {
    uint8_t id;
    size_t across, down;                 // Its blocks in each unit of an interleaved scan.
    std::vector<uint64_t> nonzero = {};  // For each block, in a progressive image.
    Input dc_table = {}, ac_table = {};
  };

  static size_t ceiling(size_t dividend, size_t divisor) {
    return (dividend + divisor - 1) / divisor;
  }

  ImageFault take(Segment segment) {
    if (segment.marker == kScan) return take_scan(segment);
    if (segment.marker == kJfif && segment.starts_with({"JFIF\0", 5}) &&
        segment.content.size >= 14) {
      return write({kJfif, as_bytes({"JFIF\0\1\1\0\0\1\0\1\0\0", 14})}), ImageFault::kNone;
    }
    if (segment.marker >= kJfif && !segment.is_adobe()) return ImageFault::kNone;
    if (segment.is_frame() && segment.marker > kProgressiveFrame) return ImageFault::kUnsupported;
    if (segment.is_frame() && !read_frame(segment)) return ImageFault::kBadHeader;
    if (segment.marker == kHuffmanTables && !read_tables(segment.content))
      return ImageFault::kBadHeader;
    if (segment.marker == kRestartInterval && segment.content.size == 2) {
      interval_ = big_endian<2>(segment.content.data);
    }
    return write(segment), ImageFault::kNone;
  }

  void write(Segment segment) {
    tidy += {'\xff', char(segment.marker)};
    if (!segment.content.data) return;
    size_t size = segment.content.size + 2;
    tidy += {char(size >> 8), char(size)};
    tidy += as_text(segment.content);
  }

  bool read_frame(Segment frame) {
    Input fields = frame.content;
    if (!components_.empty() || fields.size < 6 || fields.size != 6u + 3 * fields[5]) return false;
    is_progressive_ = frame.marker == kProgressiveFrame;
    height_ = big_endian<2>(&fields[1]), width_ = big_endian<2>(&fields[3]);
    for (size_t at = 6; at < fields.size; at += 3) {
      size_t across = fields[at + 1] >> 4, down = fields[at + 1] & 15;
      if (!across || !down || across > 4 || down > 4) return false;
      components_.push_back({fields[at], across, down});
      most_across_ = std::max(most_across_, across), most_down_ = std::max(most_down_, down);
    }
    return true;
  }

  bool read_tables(Input rest) {
    while (rest.size > 16) {
      size_t size = 17;
      for (size_t length = 1; length <= 16; ++length) size += rest[length];
      if (size > rest.size || rest[0] & 0xec) return false;
      tables_[rest[0] >> 4][rest[0] & 3] = {rest.data + 1, size - 1};
      rest = {rest.data + size, rest.size - size};
    }
    return true;
  }

  ImageFault take_scan(Segment scan) {
    Input fields = scan.content;
    if (fields.size < 6 || fields.size != 4u + 2 * fields[0]) return ImageFault::kBadHeader;
    std::vector<Component*> own;
    for (size_t at = 1; at < fields.size - 3; at += 2) {
      auto found = std::find_if(components_.begin(), components_.end(), [&](Component& each) {
        return each.id == fields[at] && !std::count(own.begin(), own.end(), &each);
      });
      if (found == components_.end()) return ImageFault::kBadHeader;
      found->dc_table = tables_[0][fields[at + 1] >> 4 & 3];
      found->ac_table = tables_[1][fields[at + 1] & 3];
      own.push_back(&*found);
    }
    write(scan);
    // Some cameras put zeros where a sequential scan states its coefficients.
    if (!is_progressive_) tidy.replace(tidy.size() - 3, 3, {0, 63, 0});
    auto stated = [&](size_t from_end) { return uint8_t(tidy[tidy.size() - from_end]); };
    if (stated(2) > 63) return ImageFault::kBadHeader;
    return take_codes(own, stated(3), stated(2), stated(1) >> 4);
  }

  ImageFault take_codes(const std::vector<Component*>& own, uint32_t first, uint32_t last,
                        bool refines) {
    bool is_alone = own.size() == 1, has_history = is_progressive_ && is_alone;
    size_t units = ceiling(width_ * (is_alone ? own[0]->across : 1), 8 * most_across_) *
                   ceiling(height_ * (is_alone ? own[0]->down : 1), 8 * most_down_);
    if (has_history) own[0]->nonzero.resize(units);
    for (size_t unit = 0; unit < units;) {
      if (Segment restart; unit) {
        if (!reader_.next(restart) || !restart.is_restart()) return ImageFault::kCut;
        write(restart);
      }
      Input data = reader_.take_until_marker();
      CodeReader codes(data);
      BlockWalker walker(codes, is_progressive_, first, last, refines);
      auto pass_unit = [&](uint64_t nonzero) {
        for (Component* each : own) {
          for (size_t block = 0; block < (is_alone ? 1 : each->across * each->down); ++block) {
            walker.pass(each->dc_table, each->ac_table, nonzero);
          }
        }
        return nonzero;
      };
      size_t stop = interval_ ? std::min(units, unit + interval_) : units;
      for (; unit < stop; ++unit) {
        if (has_history) own[0]->nonzero[unit] = pass_unit(own[0]->nonzero[unit]);
        else pass_unit(0);
        if (codes.has_run_out) return ImageFault::kCut;
      }
      size_t used = codes.bytes_read();
      tidy += as_text({data.data, used});
      if (codes.is_astray) return ImageFault::kBadData;
      if (is_blanked(data, used)) return ImageFault::kCut;
      if (is_filler({data.data + used, data.size - used})) continue;
      if (!codes.ends_as_written()) return ImageFault::kBadData;
      // Damaged data passes that test one time in four. So try the rest as further blocks: if they
      // too end as an encoder would end them, they were data and not junk.
      while (!is_progressive_ && !codes.is_astray && codes.bytes_read() < data.size) pass_unit(0);
      if (!is_progressive_ && codes.ends_as_written()) return ImageFault::kBadData;
    }
    return ImageFault::kNone;
  }

  // Says whether one byte, repeated, runs from within the codes to past their end. Zeros that
  // replace lost data decode as blocks of a flat colour.
  static bool is_blanked(Input data, size_t used) {
    if (used < kWord || used == data.size) return false;
    return size_t(std::count(&data[used - kWord], &data[used], data[used])) == kWord;
  }

  // Some encoders write out the rest of a machine word, or pad with one byte repeated. Those may
  // fill the last byte of their codes with anything.
  static bool is_filler(Input junk) {
    return junk.size <= kWord ||
           size_t(std::count(junk.begin(), junk.end(), junk[0])) == junk.size;
  }

  SegmentReader reader_;
  bool is_progressive_ = false;
  size_t height_ = 0, width_ = 0, most_across_ = 1, most_down_ = 1, interval_ = 0;
  std::vector<Component> components_;
  std::array<std::array<Input, 4>, 2> tables_;  // For DC, and for AC.
};

}  // namespace shapewire::jpeg
