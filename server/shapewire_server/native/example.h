// tf.train.Example records, many at a time.
//
//   Example  { Features features = 1 }
//   Features { repeated Entry feature = 1 }      Entry { string key = 1; Feature value = 2 }
//   Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3 } }    each: repeated value = 1
//
// As protobuf has it, repeated messages merge, and the last key and the last oneof member win.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "protobuf.h"

namespace shapewire {

enum ListKind : uint32_t { kNoList, kBytesList, kFloatList, kInt64List };

inline std::string_view as_text(Input bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.size};
}

// Calls visit(key, entry). False if the record is not an Example, or if `visit` says so.
template <class Visit>
bool for_each_entry(Input record, Visit visit) {
  bool has_features = false;
  bool is_valid = for_each_field(record, [&](const Field& features) {
    if (!features.is(1, kDelimited)) return true;
    has_features = true;
    return for_each_field(features.payload, [&](const Field& entry) {
      if (!entry.is(1, kDelimited)) return true;
      Input key{entry.payload.data, 0};
      bool is_entry = for_each_field(entry.payload, [&](const Field& part) {
        if (part.is(1, kDelimited)) key = part.payload;
        return true;
      });
      return is_entry && visit(key, entry.payload);
    });
  });
  return is_valid && (has_features || !record.size);
}

struct List {
  uint32_t kind = kNoList;
  size_t count = 0;
};

// Calls visit(kind, index, bits, bytes) on each value. The index restarts when the kind changes.
template <class Visit>
bool for_each_value(Input entry, List& list, Visit visit) {
  auto on_value = [&](const Field& value) {
    if (value.number != 1) return true;
    if (list.kind == kBytesList) {
      if (value.type == kDelimited) visit(list.kind, list.count++, 0, value.payload);
      return true;
    }
    return for_each_number(value, list.kind == kFloatList ? kFixed32 : kVarint,
                           [&](uint64_t bits) { visit(list.kind, list.count++, bits, Input{}); });
  };
  return for_each_field(entry, [&](const Field& feature) {
    if (!feature.is(2, kDelimited)) return true;
    return for_each_field(feature.payload, [&](const Field& member) {
      if (member.type != kDelimited || member.number > kInt64List) return true;
      if (member.number != list.kind) list = {member.number, 0};
      return for_each_field(member.payload, on_value);
    });
  });
}

// Fills a zeroed table of shape [names][4][records] with each feature's entry (start and end),
// kind and length. Returns the first record that is not an Example, or -1.
inline int64_t locate_features(Input data, Numbers starts, Numbers ends,
                               const std::vector<std::string>& names, OutputNumbers table) {
  const size_t records = starts.size;
  require(ends.size == records && table.size == names.size() * 4 * records);
  std::unordered_map<std::string_view, size_t> columns;
  for (size_t column = 0; column < names.size(); ++column) columns[names[column]] = column;
  for (size_t i = 0; i < records; ++i) {
    bool is_example = for_each_entry(slice(data, starts[i], ends[i]), [&](Input key, Input entry) {
      auto found = columns.find(as_text(key));
      if (found == columns.end()) return true;
      List list;
      bool is_valid = for_each_value(entry, list, [](uint32_t, size_t, uint64_t, Input) {});
      int64_t* cell = &table[found->second * 4 * records + i];
      cell[0] = entry.begin() - data.begin();
      cell[records] = entry.end() - data.begin();
      cell[2 * records] = list.kind;
      cell[3 * records] = int64_t(list.count);
      return is_valid;
    });
    if (!is_example) return int64_t(i);
  }
  return -1;
}

// Calls visit(position, bits, bytes) for entry i's values, at positions rows[i] to rows[i + 1].
template <class Visit>
void for_each_located_value(Input data, Numbers starts, Numbers ends, uint32_t wanted, Numbers rows,
                            size_t capacity, Visit visit) {
  require(ends.size == starts.size && rows.size == starts.size + 1);
  for (size_t i = 0; i < starts.size; ++i) {
    require(0 <= rows[i] && rows[i] <= rows[i + 1] && size_t(rows[i + 1]) <= capacity);
    size_t first = size_t(rows[i]), count = size_t(rows[i + 1]) - first;
    List list;
    for_each_value(slice(data, starts[i], ends[i]), list,
                   [&](uint32_t kind, size_t index, uint64_t bits, Input bytes) {
                     if (kind == wanted && index < count) visit(first + index, bits, bytes);
                   });
  }
}

inline void read_feature_numbers(Input data, Numbers starts, Numbers ends, uint32_t kind,
                                 Numbers rows, Output out) {
  size_t size = kind == kFloatList ? 4 : 8;
  for_each_located_value(data, starts, ends, kind, rows, out.size / size,
                         [&](size_t at, uint64_t bits, Input) { store(&out[at * size], bits, size); });
}

inline void locate_feature_strings(Input data, Numbers starts, Numbers ends, Numbers rows,
                                   OutputNumbers string_starts, OutputNumbers string_ends) {
  require(string_starts.size == string_ends.size);
  for_each_located_value(data, starts, ends, kBytesList, rows, string_starts.size,
                         [&](size_t at, uint64_t, Input bytes) {
                           string_starts[at] = bytes.begin() - data.begin();
                           string_ends[at] = bytes.end() - data.begin();
                         });
}

// Where each distinct key first appears, for up to `most` of them.
inline std::vector<std::pair<int64_t, int64_t>> find_feature_names(Input data, Numbers starts,
                                                                   Numbers ends, size_t most) {
  require(ends.size == starts.size);
  std::unordered_set<std::string_view> seen;
  std::vector<std::pair<int64_t, int64_t>> found;
  for (size_t i = 0; i < starts.size; ++i) {
    for_each_entry(slice(data, starts[i], ends[i]), [&](Input key, Input) {
      if (found.size() < most && seen.insert(as_text(key)).second) {
        found.emplace_back(key.begin() - data.begin(), key.end() - data.begin());
      }
      return true;
    });
  }
  return found;
}

}  // namespace shapewire
