// Writes columns as tf.train.Example records, in TFRecord framing.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "buffer.h"
#include "example.h"
#include "tfrecord.h"
#include "varints.h"

namespace shapewire {

// One key's lists: its values, the bounds of each if they are strings, and the bounds of each
// record's list among them. With no splits, the records have equally many values.
using EncodedLists = std::tuple<Input, Numbers, Numbers>;

// Any number of threads may use it at once.
class ExampleEncoder {
 public:
  ExampleEncoder(const RecordFinder& framer, std::vector<std::string> names,
                 std::vector<uint32_t> kinds)
      : framer_(framer), names_(std::move(names)) {
    for (uint32_t kind : kinds) {
      require(kind == kBytesList || kind == kFloatList || kind == kInt64List);
      kinds_.push_back(ListKind(kind));
    }
    require(kinds_.size() == names_.size());
  }

  // Returns the records, and writes where each ends. A key with no lists is left out of them.
  Buffer encode(const std::vector<std::optional<EncodedLists>>& keys, OutputNumbers ends) const {
    require(keys.size() == names_.size());
    Buffer out, varints;
    std::vector<List> lists(keys.size());
    for (size_t record = 0; record < ends.size; ++record) {
      size_t most_varint_bytes = 0, features_bytes = 0;
      for (size_t key = 0; key < keys.size(); ++key) {
        if (!keys[key]) continue;
        lists[key] = list_of(*keys[key], kinds_[key], record, ends.size);
        if (kinds_[key] == kInt64List) most_varint_bytes += lists[key].values.size / 8 * 10;
      }
      varints.reserve(most_varint_bytes);
      uint8_t* next_varint = varints.data();
      for (size_t key = 0; key < keys.size(); ++key) {
        if (!keys[key]) continue;
        List& list = lists[key];
        if (kinds_[key] == kInt64List) {
          uint8_t* start = std::exchange(next_varint, write_varints(list.values, next_varint));
          list.values = {start, size_t(next_varint - start)};
        }
        list.bytes = bytes_of(list);
        features_bytes += field_bytes(entry_bytes(key, list));
      }

      const size_t size = field_bytes(features_bytes), framed = kHeaderBytes + size + kFooterBytes;
      if (out.spare() < framed) out.reserve(out.size() + std::max(out.size(), framed));
      uint8_t* p = open_field(out.end() + kHeaderBytes, 1, features_bytes);
      for (size_t key = 0; key < keys.size(); ++key) {
        if (keys[key]) p = write_entry(p, key, lists[key]);
      }
      require(p == out.end() + kHeaderBytes + size);
      framer_.frame(out.end(), size);
      out.advance(framed);
      ends[record] = int64_t(out.size());
    }
    return out;
  }

 private:
  static constexpr size_t kHeaderBytes = RecordFinder::kHeaderBytes;
  static constexpr size_t kFooterBytes = RecordFinder::kFooterBytes;

  // One record's list. For strings, `values` is the whole column, which `bounds` picks from.
  struct List {
    Input values;
    Numbers bounds;
    size_t bytes = 0;  // As a message.
  };

  static List list_of(const EncodedLists& lists, ListKind kind, size_t record, size_t records) {
    const auto& [values, bounds, splits] = lists;
    require(splits.size == 0 || splits.size == records + 1);
    require((kind == kBytesList) == (bounds.size > 0));
    const int64_t width = kind == kFloatList ? 4 : 8;
    const int64_t total = bounds.size ? int64_t(bounds.size) - 1 : int64_t(values.size) / width;
    const int64_t each = total / int64_t(records);
    const int64_t start = splits.size ? splits[record] : each * int64_t(record);
    const int64_t stop = splits.size ? splits[record + 1] : start + each;
    require(0 <= start && start <= stop && stop <= total);
    if (bounds.size) return {values, slice(bounds, start, stop + 1)};
    return {slice(values, start * width, stop * width), {}};
  }

  static size_t field_bytes(size_t payload) { return 1 + varint_bytes(payload) + payload; }

  static size_t bytes_of(const List& list) {
    if (!list.bounds.size) return list.values.size ? field_bytes(list.values.size) : 0;
    size_t bytes = 0;
    for (size_t i = 1; i < list.bounds.size; ++i) {
      bytes += field_bytes(slice(list.values, list.bounds[i - 1], list.bounds[i]).size);
    }
    return bytes;
  }

  size_t entry_bytes(size_t key, const List& list) const {
    return field_bytes(names_[key].size()) + field_bytes(field_bytes(list.bytes));
  }

  static uint8_t* open_field(uint8_t* p, int number, size_t size) {
    *p++ = uint8_t(number << 3 | kDelimited);
    return write_varint(size, p);
  }

  static uint8_t* write_field(uint8_t* p, Input payload) {
    return std::copy(payload.begin(), payload.end(), open_field(p, 1, payload.size));
  }

  uint8_t* write_entry(uint8_t* p, size_t key, const List& list) const {
    p = write_field(open_field(p, 1, entry_bytes(key, list)), as_bytes(names_[key]));
    p = open_field(open_field(p, 2, field_bytes(list.bytes)), int(kinds_[key]), list.bytes);
    if (!list.bounds.size) return list.values.size ? write_field(p, list.values) : p;
    for (size_t i = 1; i < list.bounds.size; ++i) {
      p = write_field(p, slice(list.values, list.bounds[i - 1], list.bounds[i]));
    }
    return p;
  }

  const RecordFinder framer_;
  const std::vector<std::string> names_;
  std::vector<ListKind> kinds_;
};

}  // namespace shapewire
