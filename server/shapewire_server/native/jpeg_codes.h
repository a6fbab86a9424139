// Walks over the Huffman codes of a JPEG's blocks, to find where they end. It decodes no value.
#pragma once

#include "image_header.h"

namespace shapewire::jpeg {

// The coded data between two markers.
class CodeReader {
 public:
  bool has_run_out = false;
  bool is_astray = false;  // It met what no encoder writes, though libjpeg may let that pass.

  explicit CodeReader(Input data) : data_(data) {}

  size_t bytes_read() const { return at_; }

  // An encoder fills its last byte with ones.
  bool ends_as_written() const {
    return !is_astray && !has_run_out && (~byte_ & ((1u << bits_left_) - 1)) == 0;
  }

  uint32_t bits(uint32_t count) {
    uint32_t value = 0;
    while (count--) {
      if (!bits_left_) load_byte();
      value = value << 1 | (byte_ >> --bits_left_ & 1);
    }
    return value;
  }

  // `table` is as stored: how many codes have each of 16 lengths, and then their symbols.
  uint32_t symbol(Input table) {
    for (uint32_t length = 0, code = 0, first = 16; length < 16 && table.size; ++length) {
      code = code << 1 | bits(1);
      if (code < table[length]) return table[first + code];
      code -= table[length], first += table[length];
    }
    is_astray = true;
    return 0;
  }

 private:
  void load_byte() {
    bits_left_ = 8;
    has_run_out = at_ == data_.size;
    byte_ = has_run_out ? 0 : data_[at_++];
    while (byte_ == 0xff && at_ < data_.size && data_[at_++]) continue;  // A zero follows it.
  }

  Input data_;
  size_t at_ = 0;
  uint32_t byte_ = 0, bits_left_ = 0;
};

// Passes over the blocks of one scan, which has coefficients `first` to `last` of each.
class BlockWalker {
 public:
  BlockWalker(CodeReader& codes, bool is_progressive, uint32_t first, uint32_t last, bool refines)
      : codes_(codes),
        is_progressive_(is_progressive),
        first_(first),
        last_(last),
        refines_(refines) {}

  // `nonzero` has a bit for each of the block's coefficients that an earlier scan has set.
  void pass(Input dc_table, Input ac_table, uint64_t& nonzero) {
    if (first_ == 0) codes_.bits(refines_ ? 1 : codes_.symbol(dc_table) & 15);
    if (last_ == 0) return;
    uint32_t at = first_ ? first_ : 1;
    while (!blocks_ended_ && at <= last_) {
      uint32_t symbol = codes_.symbol(ac_table), zeros = symbol >> 4, size = symbol & 15;
      if (!size && zeros < 15) {
        blocks_ended_ = is_progressive_ ? (1u << zeros) + codes_.bits(zeros) : 1;
        break;
      }
      codes_.bits(size);
      at = refines_ ? refine(at, zeros, nonzero) : at + zeros;
      if (at > last_) codes_.is_astray = true;
      else if (size) nonzero |= uint64_t(1) << at;
      ++at;
    }
    if (!blocks_ended_) return;
    if (refines_) refine(at, 64, nonzero);
    --blocks_ended_;
  }

 private:
  // Reads a bit for each coefficient that is set, up to the zero that follows `zeros` others.
  uint32_t refine(uint32_t at, uint32_t zeros, uint64_t nonzero) {
    for (; at <= last_; ++at) {
      if (nonzero >> at & 1) codes_.bits(1);
      else if (zeros-- == 0) break;
    }
    return at;
  }

  CodeReader& codes_;
  bool is_progressive_;
  uint32_t first_, last_;
  bool refines_;
  uint32_t blocks_ended_ = 0;  // How many more blocks have no new coefficient.
};

}  // namespace shapewire::jpeg
