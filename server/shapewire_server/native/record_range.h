// Records that have been found, and the reading of them.
#pragma once

#include <array>
#include <variant>
#include <vector>

#include "tfrecord.h"

namespace shapewire {

// Where some records' bytes are. A null file stands for records that are known to be damaged.
struct Holders {
  std::vector<std::variant<const OpenFile*, const ClosedFile*, Input>> each;
  bool has_checksums;  // After each record.
};

// Record i's data is from starts[i] to ends[i] of holder which[i]. With one holder, `which` may be
// empty.
struct RecordRange {
  const Holders* holders;
  Numbers which, starts, ends;

  size_t holder(size_t index) const { return which.size ? size_t(which[index]) : 0; }
  size_t footer_bytes() const { return holders->has_checksums ? RecordFinder::kFooterBytes : 0; }
  int64_t framed_end(size_t index) const { return ends[index] + int64_t(footer_bytes()); }
};

// Reads extents of a file, back to back, into `out`. False if the file is not as it was.
inline bool read_extents(const ClosedFile& closed, Numbers starts, Numbers ends, Output out) {
  require(starts.size == ends.size);
  const std::unique_ptr<OpenFile> file = closed.reopen();
  int64_t at = 0;
  for (size_t i = 0; file && i < starts.size; ++i) {
    const int64_t start = starts[i];
    while (i + 1 < starts.size && starts[i + 1] == ends[i]) ++i;
    if (!file->read(start, slice(out, at, at + ends[i] - start))) return false;
    at += ends[i] - start;
  }
  return file && file->is_unchanged();
}

// Gives a range's records. A file is read a little at a time, so that they are still in the cache.
class RangeReader {
 public:
  static constexpr int64_t kBufferBytes = 256 << 10;

  // Thrown if the file of this record is not as it was.
  struct Unreadable {
    size_t index;
  };

  explicit RangeReader(const RecordRange& range) : range_(range) {
    require(range.starts.size == range.ends.size);
    require(!range.which.size || range.which.size == range.starts.size);
  }

  // With its checksum, if it has one.
  Input record(size_t index) {
    size_t holder = range_.holder(index);
    require(holder < range_.holders->each.size() && range_.starts[index] <= range_.ends[index]);
    int64_t start = range_.starts[index], end = range_.framed_end(index);
    if (auto* memory = std::get_if<Input>(&range_.holders->each[holder])) {
      if (range_.which.size && index + 1 < range_.starts.size) prefetch(index + 1);
      return slice(*memory, start, end);
    }
    require(0 <= start && start <= end);
    if (index >= buffer_stop_) fill_buffer(index);
    return {buffer_.data() + (start - buffer_start_), size_t(end - start)};
  }

  // Vouches for all that has been read.
  void finish() {
    for (Slot& slot : slots_) vacate(slot);
  }

 private:
  static constexpr int64_t kSmallGap = 4 << 10;  // Copying this much costs less than another call.

  // A file that is in use. Its holder's number picks the slot.
  struct Slot {
    const OpenFile* file = nullptr;
    std::unique_ptr<OpenFile> reopened;
    size_t index = 0;  // Of a record in it.
  };

  // The processor cannot guess where a shuffled record is.
  void prefetch(size_t index) const {
    require(range_.holder(index) < range_.holders->each.size());
    auto* memory = std::get_if<Input>(&range_.holders->each[range_.holder(index)]);
    if (!memory) return;
    Input record = slice(*memory, range_.starts[index], range_.framed_end(index));
    for (size_t at = 0; at < std::min<size_t>(record.size, 1024); at += 64) {
      __builtin_prefetch(&record[at]);
    }
  }

  void fill_buffer(size_t index) {
    int64_t start = buffer_start_ = range_.starts[index], end = range_.framed_end(index);
    for (buffer_stop_ = index + 1; buffer_stop_ < range_.starts.size; ++buffer_stop_) {
      int64_t gap = range_.starts[buffer_stop_] - end, next_end = range_.framed_end(buffer_stop_);
      if (range_.holder(buffer_stop_) != range_.holder(index)) break;
      if (gap < 0 || gap > kSmallGap || next_end - start > kBufferBytes) break;
      require(next_end >= end + gap);
      end = next_end;
    }
    buffer_.reserve(size_t(std::max(kBufferBytes, end - start)));
    if (!file_of(index).read(start, {buffer_.data(), size_t(end - start)})) throw Unreadable{index};
  }

  const OpenFile& file_of(size_t index) {
    size_t holder = range_.holder(index);
    Slot& slot = slots_[holder % slots_.size()];
    if (slot.file && range_.holder(slot.index) == holder) return *slot.file;
    vacate(slot);
    auto& held = range_.holders->each[holder];
    if (auto* closed = std::get_if<const ClosedFile*>(&held)) {
      slot.reopened = (*closed)->reopen();
      slot.file = slot.reopened.get();
    } else {
      slot.file = std::get<const OpenFile*>(held);
    }
    slot.index = index;
    if (!slot.file) throw Unreadable{index};
    return *slot.file;
  }

  static void vacate(Slot& slot) {
    if (slot.file && !slot.file->is_unchanged()) throw Unreadable{slot.index};
    slot = {};
  }

  const RecordRange& range_;
  std::array<Slot, 16> slots_;
  Buffer buffer_;
  int64_t buffer_start_ = 0;
  size_t buffer_stop_ = 0;  // The first record that is not in the buffer.
};

}  // namespace shapewire
