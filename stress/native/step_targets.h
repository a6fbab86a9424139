// The index of an episode's steps, and the small records that are made by it.
#pragma once

#include <numeric>

#include "harness.h"
#include "record_targets.h"
#include "stand_ins.h"
#include "steps.h"

namespace shapewire::fuzz {

// Returns the values of a plain list as they are stored, end to end.
inline Bytes stored_values(Input record, const std::string& name) {
  Input last;
  CHECK(for_each_entry(record, kFeatures, [&](Input key, Input entry) {
    if (as_text(key) == name) last = entry;
    return true;
  }));
  Bytes values;
  uint32_t kind;
  auto take = [&](Input some) { return append(values, some), true; };
  CHECK(for_each_list(last, kind, [&](Input list) {
    if (kind == kBytesList) return for_each_delimited(list, 1, take);
    return for_each_stretch(list, kind == kFloatList ? kFixed32 : kVarint, take);
  }));
  return values;
}

// Returns the record of each step of one episode, or none if the index is found to be damaged.
inline std::vector<Bytes> steps_of(Input episode, const Bytes& index, int64_t entry_bytes,
                                   const KeyWindow& window, int64_t length) {
  const Integers table{0, entry_bytes, int64_t(index.size()), 0}, first_steps{0, length};
  const EpisodeFile file{in(index), nullptr, in(table), in(first_steps)};
  const StepWindows windows(kEasyCrc, {window}, "episode", "step");
  StepPortion portion(windows, {&file}, {0});
  Integers which(length), numbers(length), bounds(length + 1), faults(length);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (portion.plan(in(which), in(numbers), SIZE_MAX) >= 0) return {};

  Bytes fetched;
  for (auto [_, start, size] : portion.extents()) {
    if (size_t(start + size) > episode.size) return {};
    append(fetched, slice(episode, start, start + size));
  }
  CHECK(fetched.size() == portion.stored_bytes());
  Buffer records;
  CHECK(portion.assemble(in(copy_of(in(fetched))), records, out(bounds), out(faults)) < 0);
  const Input all{records.data(), records.size()};
  std::vector<Bytes> each;
  for (int64_t at = 0; at < length; ++at) {
    each.push_back(copy_of(slice(all, bounds[at], bounds[at + 1])));
  }
  return each;
}

// The steps' values, end to end, must be the episode's. A damaged index must do no harm.
inline void steps(Choices choices, Input data) {
  const Bytes episode = copy_of(data);
  const Holders memory{{in(episode)}, false};
  const Integers start{0}, end{int64_t(episode.size())};
  Buffer built;
  Integers sizes(2);
  const RecordRange range{&memory, {}, in(start), in(end)};
  if (StepIndexer(kFinder, kEasyCrc).index(range, built, out(sizes)).first != RecordFault::kNone) {
    return;
  }
  const std::vector<std::string> names = names_in(data, 16);
  if (names.empty()) return;
  KeyWindow window{names[choices.below(names.size())], true, 1 + choices.below(3), {0}, false, ""};
  if (window.name.empty() || window.name == "episode" || window.name == "step") return;

  Bytes index = copy_of({built.data(), built.size()});
  const Integers table{0, sizes[0], int64_t(index.size()), 0};
  Integers found(2);
  CHECK(count_stored_values({in(index), nullptr, in(table), {}}, {window}, out(found)));
  const bool is_list = found[0] <= kInt64List;
  if (is_list && found[1] % window.width) window.width = 1;
  const int64_t length = is_list ? found[1] / int64_t(window.width) : found[1];
  if (!length || length > 600) return;

  const std::vector<Bytes> records = steps_of(in(episode), index, sizes[0], window, length);
  CHECK(int64_t(records.size()) == length);
  if (is_list) {
    Bytes joined;
    for (const Bytes& record : records) append(joined, in(stored_values(in(record), window.name)));
    CHECK(joined == stored_values(in(episode), window.name));
  }

  window.offsets = choices.among<Integers>({{}, {-1, 0}, {300, 0, 0, -300}});
  window.gives_feature_list = choices.flag();
  window.mask_name = "is_pad";
  for (int changes = 0; changes < 2; ++changes) {
    const size_t high = choices.below(256), at = (high << 8 | choices.below(256)) % index.size();
    index[at] ^= uint8_t(choices.below(256));
  }
  steps_of(in(episode), index, sizes[0], window, std::min<int64_t>(length, 8));
}

}  // namespace shapewire::fuzz
