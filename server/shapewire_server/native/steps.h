// Makes a small record of each step, from just the values that its windows have.
//
// The pass that reads any other record then reads these, so steps have every codec.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "step_lookup.h"

namespace shapewire {

// The keys that a read takes of every step. Any number of threads may share it.
struct StepWindows {
  StepWindows(const Crc32c& crc32c, std::vector<KeyWindow> given, std::string episode_key,
              std::string step_key)
      : crc(crc32c), keys(std::move(given)), episode_name(episode_key), step_name(step_key) {
    for (const KeyWindow& key : keys) {
      hashes.push_back(HighwayHash::of(as_bytes(key.name)));
      std::vector<int64_t>& own = rising_offsets.emplace_back(key.offsets);
      std::sort(own.begin(), own.end());
    }
  }

  const Crc32c crc;
  const std::vector<KeyWindow> keys;
  const std::string episode_name, step_name;
  std::vector<uint64_t> hashes;
  std::vector<std::vector<int64_t>> rising_offsets;
};

// Writes nested messages in one go, by giving each length five bytes and filling them in later.
class NestedWriter {
 public:
  Buffer& out;

  template <class Write>
  void field(uint32_t number, Write write) {
    const uint8_t head[6] = {uint8_t(number << 3 | kDelimited)};
    append(out, head, sizeof head);
    const size_t start = out.size();
    write();
    size_t size = out.size() - start;
    for (size_t at = start - 5; at < start; ++at, size >>= 7) {
      out.data()[at] = uint8_t((size & 0x7f) | (at + 1 < start ? 0x80 : 0));
    }
  }

  // One entry of a record's map. `write` adds what follows its key.
  template <class Write>
  void entry(MapField map, const std::string& name, Write write) {
    field(map, [&] {
      field(1, [&] {
        field(1, [&] { bytes(as_bytes(name)); });
        write();
      });
    });
  }

  // An entry of packed integers, which `write` adds.
  template <class Write>
  void integers(const std::string& name, Write write) {
    entry(kFeatures, name, [&] { field(2, [&] { field(kInt64List, [&] { field(1, write); }); }); });
  }

  void bytes(Input some) { append(out, some.data, some.size); }

  void varint(uint64_t value) {
    do {
      const auto byte = uint8_t((value & 0x7f) | (value >> 7 ? 0x80 : 0));
      append(out, &byte, 1);
    } while (value >>= 7);
  }
};

// Some steps, and the extents of their files that they need. One thread at a time may use it.
class StepPortion {
 public:
  StepPortion(const StepWindows& windows, std::vector<const EpisodeFile*> files,
              std::vector<int64_t> episode_shifts)
      : windows_(windows), files_(std::move(files)), episode_shifts_(std::move(episode_shifts)) {
    require(files_.size() == episode_shifts_.size());
  }

  // Looks up step `numbers[i]` of file `which[i]`, for each i, until they take `enough` bytes.
  // Returns the file whose index is lost, or else -1.
  int64_t plan(Numbers which, Numbers numbers, size_t enough) {
    require(which.size == numbers.size && steps_.empty());
    EpisodeIndex index;
    try {
      for (size_t i = 0; i < numbers.size && (!i || size() < enough); ++i) {
        require(size_t(which[i]) < files_.size());
        plan_step(size_t(which[i]), numbers[i], index);
      }
    } catch (const IndexLost& lost) {
      return int64_t(lost.file);
    }
    return -1;
  }

  size_t count() const { return steps_.size(); }
  size_t stored_bytes() const { return stored_bytes_; }
  size_t record_bytes() const { return record_bytes_; }  // At most.

  // The file, the start and the size of each. Laid end to end, they take `stored_bytes`.
  const std::vector<std::array<int64_t, 3>>& extents() const { return extents_; }

  // Writes the steps' records to `out`, and their bounds. `fetched` has the extents of any file
  // that is not local. For a step with a wrong checksum, `faults` has the number of the key, and
  // for any other -1. Returns the file that could not be read, or else -1.
  int64_t assemble(Input fetched, Buffer& out, OutputNumbers bounds, OutputNumbers faults) const {
    require(bounds.size == count() + 1 && faults.size == count());
    NestedWriter writer{out};
    out.reserve(record_bytes_);
    OpenFiles files;
    Buffer local;
    bounds[0] = 0;
    for (size_t i = 0; i < count(); ++i) {
      const Step& step = steps_[i];
      Input stored;
      if (const ClosedFile* file = files_[step.file]->data) {
        local.reserve(step.stored_size);
        stored = {local.data(), 0};
        for (size_t at = step.first_extent; stored.size < step.stored_size; ++at) {
          Output target{local.data() + stored.size, size_t(extents_[at][2])};
          if (!files.read(*file, extents_[at][1], target)) return int64_t(step.file);
          stored.size += target.size;
        }
      } else {
        stored = slice(fetched, step.stored_start, step.stored_start + step.stored_size);
      }
      faults[i] = damaged_key(i, stored);
      if (faults[i] < 0) write_step(i, stored, writer);
      bounds[i + 1] = int64_t(out.size());
    }
    return -1;
  }

 private:
  static constexpr int64_t kSmallGap = 32;  // What lies between two values of one key.
  static constexpr size_t kFramingBytes = 64, kValueFramingBytes = 6;

  struct Step {
    size_t file, first_extent, stored_start, stored_size;
    int64_t episode, number, length;

    uint64_t row(int64_t offset) const {
      return uint64_t(std::clamp<int64_t>(number + offset, 0, length - 1));
    }
  };

  // A cell that a step reads.
  struct Piece {
    uint64_t number;  // Among its key's cells.
    size_t start;     // In the step's stored bytes.
    uint32_t size, crc;

    Input in(Input stored) const { return {stored.data + start, size}; }
  };

  // What one step reads of one key. With no pieces, the key is missing.
  struct Part {
    CellLayout layout;
    uint32_t kind;
    size_t first_piece, stop_piece;
  };

  size_t size() const { return std::max(stored_bytes_, record_bytes_); }

  // The first of the cells that hold a row, and the one after the last.
  static std::pair<uint64_t, uint64_t> cells_of(CellLayout layout, uint64_t width, uint64_t row) {
    if (layout == CellLayout::kSteps) return {row, row + 1};
    if (layout == CellLayout::kValues) return {row * width, (row + 1) * width};
    return {row * width / kNumbersPerCell, ((row + 1) * width - 1) / kNumbersPerCell + 1};
  }

  void plan_step(size_t file_number, int64_t number, EpisodeIndex& index) {
    const EpisodeFile& file = *files_[file_number];
    const int64_t* next = std::upper_bound(file.first_steps.begin(), file.first_steps.end(), number);
    require(next != file.first_steps.begin() && next != file.first_steps.end());
    const int64_t episode = next - 1 - file.first_steps.begin();
    index.move_to(file, file_number, size_t(episode));
    steps_.push_back({file_number, extents_.size(), stored_bytes_, 0,
                      episode + episode_shifts_[file_number], number - next[-1], *next - next[-1]});
    record_bytes_ += 2 * kFramingBytes;
    for (size_t key = 0; key < windows_.keys.size(); ++key) plan_key(key, index);
  }

  void plan_key(size_t key, EpisodeIndex& index) {
    const KeyWindow& window = windows_.keys[key];
    const std::vector<int64_t>& offsets = windows_.rising_offsets[key];
    const KeyEntry* entry = index.find(windows_.hashes[key], window.takes_context);
    const Step& step = steps_.back();
    const size_t first_piece = pieces_.size();
    record_bytes_ += 2 * kFramingBytes + window.name.size() + window.mask_name.size();
    index.check(entry ? entry->layout <= CellLayout::kScattered : offsets.empty());
    if (entry && (offsets.empty() || entry->layout == CellLayout::kScattered)) {
      add_piece(0, entry->whole, index);
      record_bytes_ += offsets.empty() ? entry->whole.size
                                       : offsets.size() * (kFramingBytes + 10 * window.width);
    } else if (entry) {
      index.check(window.width || entry->layout == CellLayout::kSteps);
      auto cells_at = [&](int64_t offset) {
        return cells_of(entry->layout, window.width, step.row(offset));
      };
      const uint64_t first = cells_at(offsets.front()).first;
      const std::vector<Cell>& cells = index.cells(*entry, first, cells_at(offsets.back()).second);
      for (int64_t offset : offsets) {
        size_t size = 0;
        for (auto [at, stop] = cells_at(offset); at < stop; ++at) {
          bool is_new = pieces_.size() == first_piece || pieces_.back().number < at;
          if (is_new) add_piece(at, cells[at - first], index);
          size += kValueFramingBytes + cells[at - first].size;
        }
        if (entry->layout == CellLayout::kNumbers) size = std::min<size_t>(size, 10 * window.width);
        record_bytes_ += kFramingBytes + size;
      }
    }
    const KeyEntry found = entry ? *entry : KeyEntry{};
    parts_.push_back({found.layout, found.kind, first_piece, pieces_.size()});
  }

  void add_piece(uint64_t number, const Cell& cell, const EpisodeIndex& index) {
    Step& step = steps_.back();
    const int64_t start = index.record_start() + cell.start;
    int64_t gap = -1;
    if (extents_.size() > step.first_extent) gap = start - extents_.back()[1] - extents_.back()[2];
    if (gap < 0 || gap > kSmallGap) {
      extents_.push_back({int64_t(step.file), start, 0});
      gap = 0;
    }
    pieces_.push_back({number, step.stored_size + size_t(gap), cell.size, cell.crc});
    extents_.back()[2] += gap + cell.size;
    step.stored_size += size_t(gap) + cell.size;
    stored_bytes_ += size_t(gap) + cell.size;
  }

  const Part& part_of(size_t step, size_t key) const {
    return parts_[step * windows_.keys.size() + key];
  }

  int64_t damaged_key(size_t step, Input stored) const {
    for (size_t key = 0; key < windows_.keys.size(); ++key) {
      for (size_t at = part_of(step, key).first_piece; at < part_of(step, key).stop_piece; ++at) {
        if (windows_.crc.extend(0, pieces_[at].in(stored)) != pieces_[at].crc) return int64_t(key);
      }
    }
    return -1;
  }

  void write_step(size_t i, Input stored, NestedWriter& writer) const {
    const Step& step = steps_[i];
    for (size_t key = 0; key < windows_.keys.size(); ++key) {
      const KeyWindow& window = windows_.keys[key];
      const Part& part = part_of(i, key);
      if (part.first_piece == part.stop_piece) continue;
      if (window.offsets.empty()) {
        writer.entry(part.layout == CellLayout::kSteps ? kFeatureLists : kFeatures, window.name,
                     [&] { writer.bytes(pieces_[part.first_piece].in(stored)); });
        continue;
      }
      auto write_rows = [&](uint32_t field) {
        for (int64_t offset : window.offsets) {
          const uint64_t row = step.row(offset);
          writer.field(field, [&] { write_row(part, window.width, row, stored, writer); });
        }
      };
      if (window.gives_feature_list) {
        writer.entry(kFeatureLists, window.name, [&] { writer.field(2, [&] { write_rows(1); }); });
      } else {  // Repeated Features merge.
        writer.entry(kFeatures, window.name, [&] { write_rows(2); });
      }
      if (window.mask_name.empty()) continue;
      writer.integers(window.mask_name, [&] {
        for (int64_t offset : window.offsets) {
          writer.varint(int64_t(step.row(offset)) != step.number + offset);
        }
      });
    }
    writer.integers(windows_.episode_name, [&] { writer.varint(uint64_t(step.episode)); });
    writer.integers(windows_.step_name, [&] { writer.varint(uint64_t(step.number)); });
  }

  // Writes one row as a Feature.
  void write_row(const Part& part, uint64_t width, uint64_t row, Input stored,
                 NestedWriter& writer) const {
    uint64_t skipped = row * width, wanted = width;
    auto take_numbers = [&](Input rest) {
      skipped -= skip_numbers(rest, part.kind, skipped);
      const uint8_t* start = rest.data;
      wanted -= skip_numbers(rest, part.kind, wanted);
      writer.bytes({start, size_t(rest.data - start)});
      return wanted > 0;
    };
    auto write_list = [&](auto write) { writer.field(part.kind, write); };
    const Piece* piece = &pieces_[part.first_piece];
    if (part.layout == CellLayout::kScattered) {
      uint32_t kind;
      auto write = [&] { for_each_stretch_of_entry(piece->in(stored), kind, take_numbers); };
      return write_list([&] { writer.field(1, write); });
    }
    const auto [first, stop] = cells_of(part.layout, width, row);
    piece = std::lower_bound(piece, pieces_.data() + part.stop_piece, first,
                             [](const Piece& one, uint64_t number) { return one.number < number; });
    const Span<const Piece> own{piece, stop - first};
    if (part.layout == CellLayout::kSteps) return writer.bytes(piece->in(stored));
    write_list([&] {
      if (part.layout == CellLayout::kValues) {
        for (const Piece& value : own) writer.field(1, [&] { writer.bytes(value.in(stored)); });
        return;
      }
      skipped %= kNumbersPerCell;
      writer.field(1, [&] {
        for (const Piece& numbers : own) take_numbers(numbers.in(stored));
      });
    });
  }

  const StepWindows& windows_;
  const std::vector<const EpisodeFile*> files_;
  const std::vector<int64_t> episode_shifts_;  // From a file's numbers to the data set's.
  std::vector<Step> steps_;
  std::vector<Part> parts_;
  std::vector<Piece> pieces_;
  std::vector<std::array<int64_t, 3>> extents_;
  size_t stored_bytes_ = 0, record_bytes_ = 0;
};

}  // namespace shapewire
