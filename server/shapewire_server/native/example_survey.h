// Finds what Example records hold, for `inspect` and for error messages. No value is decoded.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "example.h"

namespace shapewire {

// Further kinds, after those of ListKind. A table of zeros says that every feature is missing.
constexpr int64_t kNull = 4, kSteps = 5;

// A visitor that only counts.
inline auto counting(int64_t& count) {
  return [&count](auto) {
    ++count;
    return true;
  };
}

inline bool count_values(uint32_t kind, Input list, int64_t& count) {
  if (kind == kBytesList) return for_each_delimited(list, 1, counting(count));
  WireType type = kind == kFloatList ? kFixed32 : kVarint;
  return for_each_stretch(list, type, [&](Input numbers) {
    return for_each_number({1, kDelimited, 0, numbers}, type, counting(count));
  });
}

// Gives the entry's kind, and counts its values or steps.
inline bool measure_entry(Input entry, MapField map, int64_t& kind, int64_t& count) {
  count = 0;
  kind = kSteps;
  if (map == kFeatureLists) return for_each_step(entry, counting(count));
  uint32_t found;
  auto count_list = [&](Input list) { return count_values(found, list, count); };
  bool is_valid = for_each_list(entry, found, count_list);
  kind = found == kNoList ? kNull : found;
  return is_valid;
}

// Fills a zeroed table of shape [names][4][records] with each feature's entry (start and end),
// kind and length. Returns the first record that is not an Example, or -1.
inline int64_t locate_features(Input data, Numbers starts, Numbers ends, uint32_t map,
                               const std::vector<std::string>& names, OutputNumbers table) {
  const size_t records = starts.size;
  require(ends.size == records && table.size == names.size() * 4 * records);
  std::unordered_map<std::string_view, size_t> columns;
  for (size_t column = 0; column < names.size(); ++column) columns[names[column]] = column;
  for (size_t i = 0; i < records; ++i) {
    auto note = [&](Input key, Input entry) {
      auto found = columns.find(as_text(key));
      if (found == columns.end()) return true;
      int64_t* cell = &table[found->second * 4 * records + i];
      cell[0] = entry.begin() - data.begin();
      cell[records] = entry.end() - data.begin();
      return measure_entry(entry, MapField(map), cell[2 * records], cell[3 * records]);
    };
    if (!for_each_entry(slice(data, starts[i], ends[i]), MapField(map), note)) return int64_t(i);
  }
  return -1;
}

// Fills a table of shape [4][steps] as above, for all the steps of these feature lists. False if
// one is malformed.
inline bool locate_steps(Input data, Numbers starts, Numbers ends, OutputNumbers table) {
  require(ends.size == starts.size);
  const size_t steps = table.size / 4;
  size_t at = 0;
  auto note = [&](Input step) {
    require(at < steps);
    int64_t* cell = &table[at++];
    int64_t count = 0;
    uint32_t kind;
    auto count_list = [&](Input list) { return count_values(kind, list, count); };
    if (!for_each_list_of_step(step, kind, count_list)) return false;
    cell[0] = step.begin() - data.begin();
    cell[steps] = step.end() - data.begin();
    cell[2 * steps] = kind == kNoList ? kNull : kind;
    cell[3 * steps] = count;
    return true;
  };
  for (size_t i = 0; i < starts.size; ++i) {
    if (!for_each_step(slice(data, starts[i], ends[i]), note)) return false;
  }
  return true;
}

// Fills a table of shape [2][values] with the start and end of each bytes value in these entries,
// or in these steps.
inline void locate_strings(Input data, Numbers starts, Numbers ends, bool are_steps,
                           OutputNumbers table) {
  require(ends.size == starts.size);
  const size_t values = table.size / 2;
  size_t at = 0;
  auto note = [&](Input list) {
    return for_each_delimited(list, 1, [&](Input value) {
      require(at < values);
      table[at] = value.begin() - data.begin();
      table[values + at++] = value.end() - data.begin();
      return true;
    });
  };
  for (size_t i = 0; i < starts.size; ++i) {
    uint32_t kind;
    Input holder = slice(data, starts[i], ends[i]);
    if (are_steps) for_each_list_of_step(holder, kind, note);
    else for_each_list(holder, kind, note);
  }
}

// Finds where each distinct key first appears, for up to `most` keys.
inline std::vector<std::pair<int64_t, int64_t>> find_feature_names(Input data, Numbers starts,
                                                                   Numbers ends, uint32_t map,
                                                                   size_t most) {
  require(ends.size == starts.size);
  std::unordered_set<std::string_view> seen;
  std::vector<std::pair<int64_t, int64_t>> found;
  for (size_t i = 0; i < starts.size; ++i) {
    for_each_entry(slice(data, starts[i], ends[i]), MapField(map), [&](Input key, Input) {
      if (found.size() < most && seen.insert(as_text(key)).second) {
        found.emplace_back(key.begin() - data.begin(), key.end() - data.begin());
      }
      return true;
    });
  }
  return found;
}

}  // namespace shapewire
