// Where the values of an episode lie in its record, and a checksum for each.
//
// An episode's index is a KeyEntry for each of its keys, and then their cells. It rests on no
// feature's shape, so one index serves every window.
#pragma once

#include <vector>

#include "example.h"
#include "highway_hash.h"
#include "record_pass.h"

namespace shapewire {

constexpr uint64_t kNumbersPerCell = 256;

// Some bytes of a record, which are read and checked as one.
struct Cell {
  uint32_t start, size, crc;
};

// What each of a key's cells holds.
enum class CellLayout : uint32_t {
  kValues,     // One bytes value.
  kNumbers,    // kNumbersPerCell packed numbers, or the last ones.
  kSteps,      // One Feature of a feature list.
  kScattered,  // There are none: the numbers are not packed in one piece, so all are read.
};

struct KeyEntry {
  uint64_t name;  // Hashed.
  CellLayout layout;
  uint32_t kind;
  uint32_t count;  // Of its values, numbers or steps.
  uint32_t first_cell;
  Cell whole;  // Its entry in the record's map.
  uint32_t unused;
};
static_assert(sizeof(Cell) == 12 && sizeof(KeyEntry) == 40, "cached indexes have these layouts");

inline void append(Buffer& buffer, const void* bytes, size_t size) {
  if (size > buffer.spare()) buffer.reserve(std::max(buffer.size() + size, 2 * buffer.size()));
  if (size) std::memcpy(buffer.end(), bytes, size);
  buffer.advance(size);
}

// Moves past `count` packed numbers, or as many as there are. Returns how many that was.
inline uint64_t skip_numbers(Input& rest, uint32_t kind, uint64_t count) {
  size_t size = 0;
  uint64_t found = 0;
  if (kind == kFloatList) {
    found = std::min<uint64_t>(count, rest.size / 4);
    size = 4 * found;
  } else {
    for (; size < rest.size && found < count; ++size) found += rest[size] < 0x80;
  }
  rest = {rest.data + size, rest.size - size};
  return found;
}

// Calls `visit` on each stretch of numbers in an entry of the first map.
template <class Visit>
bool for_each_stretch_of_entry(Input entry, uint32_t& kind, Visit visit) {
  return for_each_list(entry, kind, [&](Input list) {
    if (kind == kBytesList) return true;
    return for_each_stretch(list, kind == kFloatList ? kFixed32 : kVarint, [&](Input numbers) {
      if (!numbers.size) return true;
      bool is_whole = kind == kFloatList ? numbers.size % 4 == 0 : numbers.end()[-1] < 0x80;
      return is_whole && visit(numbers);
    });
  });
}

class StepIndexer {
 public:
  StepIndexer(const RecordFinder& finder, const Crc32c& crc) : finder_(finder), crc_(crc) {}

  // Appends each record's index to `out`, and writes the sizes of its entries and of its cells.
  // Returns the fault, and the record that has it.
  std::pair<RecordFault, size_t> index(const RecordRange& range, Buffer& out,
                                       OutputNumbers sizes) const {
    require(sizes.size == 2 * range.starts.size);
    size_t at = 0;
    try {
      RangeReader reader(range);
      for (; at < range.starts.size; ++at) {
        Input record = reader.record(at);
        record.size -= range.footer_bytes();
        if (range.footer_bytes() && !finder_.is_checked(record.data, record.size)) {
          return {RecordFault::kChecksum, at};
        }
        Episode episode{record, crc_, {}, {}};
        if (record.size >> 32 || !episode.index()) return {RecordFault::kNotAsPlanned, at};
        sizes[2 * at] = int64_t(episode.entries.size() * sizeof(KeyEntry));
        sizes[2 * at + 1] = int64_t(episode.cells.size() * sizeof(Cell));
        append(out, episode.entries.data(), size_t(sizes[2 * at]));
        append(out, episode.cells.data(), size_t(sizes[2 * at + 1]));
      }
      reader.finish();
    } catch (const RangeReader::Unreadable& failure) {
      return {RecordFault::kUnreadable, failure.index};
    }
    return {RecordFault::kNone, at};
  }

 private:
  struct Episode {
    Input record;
    const Crc32c& crc;
    std::vector<KeyEntry> entries;
    std::vector<Cell> cells;

    bool index() {
      auto list = [&](Input key, Input entry) { return add_list(start_key(key, entry), entry); };
      auto steps = [&](Input key, Input entry) { return add_steps(start_key(key, entry), entry); };
      return for_each_entry(record, kFeatures, list) &&
             for_each_entry(record, kFeatureLists, steps);
    }

    Cell cell_of(Input bytes) const {
      return {uint32_t(bytes.data - record.data), uint32_t(bytes.size), crc.extend(0, bytes)};
    }

    KeyEntry& start_key(Input key, Input entry) {
      return entries.emplace_back(KeyEntry{HighwayHash::of(key), CellLayout::kValues, kNoList, 0,
                                           uint32_t(cells.size()), cell_of(entry), 0});
    }

    bool add_value(KeyEntry& key, Input value) {
      cells.push_back(cell_of(value));
      ++key.count;
      return true;
    }

    bool add_steps(KeyEntry& key, Input entry) {
      key.layout = CellLayout::kSteps;
      return for_each_step(entry, [&](Input step) { return add_value(key, step); });
    }

    bool add_list(KeyEntry& key, Input entry) {
      bool is_valid = for_each_list(entry, key.kind, [&](Input list) {
        return key.kind != kBytesList ||
               for_each_delimited(list, 1, [&](Input value) { return add_value(key, value); });
      });
      return is_valid && for_each_stretch_of_entry(entry, key.kind, [&](Input rest) {
        key.layout = key.count ? CellLayout::kScattered : CellLayout::kNumbers;
        if (key.count) cells.resize(key.first_cell);
        while (rest.size) {
          const uint8_t* start = rest.data;
          key.count += uint32_t(skip_numbers(rest, key.kind, kNumbersPerCell));
          if (key.layout == CellLayout::kScattered) continue;
          cells.push_back(cell_of({start, size_t(rest.data - start)}));
        }
        return true;
      });
    }
  };

  const RecordFinder finder_;
  const Crc32c crc_;
};

}  // namespace shapewire
