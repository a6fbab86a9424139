// TFRecord files, Examples and SequenceExamples, through the record pass.
#pragma once

#include <filesystem>

#include "example_survey.h"
#include "harness.h"
#include "record_pass.h"
#include "stand_ins.h"

namespace shapewire::fuzz {

constexpr size_t kAmpleRoom = 64 << 20;
inline const RecordFinder kFinder(kEasyCrc);

struct Columns {
  RecordFault fault;
  size_t record;
  std::vector<Bytes> buffers;

  bool operator==(const Columns& other) const {
    return fault == other.fault && record == other.record && buffers == other.buffers;
  }
};

inline Columns run(const RecordPass& pass, const RecordRange& split, size_t room = kAmpleRoom) {
  PassResult result = pass.run({split}, room);
  Columns columns{result.fault, result.record, {}};
  size_t written = 0;
  for (Buffer& buffer : result.buffers) {
    const size_t size = buffer.size();
    uint8_t* data = buffer.release();
    columns.buffers.push_back(copy_of({data, size}));
    std::free(data);
    written += size;
  }
  CHECK(written <= room);
  return columns;
}

inline ColumnPlan plan_of(Form form, size_t item_size) {
  ColumnPlan plan{};
  plan.form = form;
  plan.item_size = item_size;
  plan.takes_context = true;
  return plan;
}

// Each input overwrites it.
class ScratchFile {
 public:
  ~ScratchFile() { unlink(path.c_str()); }

  OpenFile with(Input content) const {
    CHECK(pwrite(descriptor_, content.data, content.size, 0) == ssize_t(content.size));
    CHECK(ftruncate(descriptor_, off_t(content.size)) == 0);
    return OpenFile(dup(descriptor_));
  }

  std::string path = std::filesystem::temp_directory_path() / "fuzzed-XXXXXX";

 private:
  const int descriptor_ = mkstemp(path.data());
};

// The same records must be found and read in memory, in an open file and in a closed one.
inline void tfrecord(Choices choices, Input data) {
  const size_t most = 1 + choices.below(32);
  Integers starts(most), ends(most), file_starts(most), file_ends(most);
  auto [count, size, is_damaged] = kFinder.scan(data, out(starts), out(ends));
  static ScratchFile scratch;
  const OpenFile file = scratch.with(data);
  const ClosedFile closed(file, scratch.path, scratch.path);
  auto hops = kFinder.scan_file(file, 0, file.size(), data.size, out(file_starts), out(file_ends));
  CHECK(hops == count && starts == file_starts && ends == file_ends);
  int64_t next_header = kFinder.find_header(slice(data, int64_t(size), file.size()));
  CHECK(!is_damaged || next_header != 0);
  if (!count) return;

  static const RecordPass pass(kFinder, kEasyDeflate, {}, {plan_of(Form::kStrings, 8)});
  starts.resize(count);
  ends.resize(count);
  if (choices.flag()) {
    std::reverse(starts.begin(), starts.end());
    std::reverse(ends.begin(), ends.end());
  }
  Integers which(count);
  Bytes wanted;
  for (size_t i = 0; i < count; ++i) {
    which[i] = data[size_t(starts[i])] % 3;
    append(wanted, slice(data, starts[i], ends[i]));
  }
  const Holders memory{{data}, true}, mixture{{data, &file, &closed}, true};
  const Columns columns = run(pass, {&memory, {}, in(starts), in(ends)});
  const RecordRange mixed{&mixture, in(which), in(starts), in(ends)};
  CHECK(columns == run(pass, mixed));
  if (columns.fault == RecordFault::kChecksum) return;
  CHECK(columns.buffers.at(1) == wanted);

  // A file that has shrunk since must be noticed, even if the records themselves are still there.
  if (choices.below(8) || *std::max_element(which.begin(), which.end()) == 0) return;
  scratch.with({data.data, choices.below(256) % data.size});
  CHECK(run(pass, mixed).fault == RecordFault::kUnreadable);
}

// The fields of this number that are delimited, joined. To join messages is to merge them.
inline Bytes merged(Input message, uint32_t number) {
  Bytes joined;
  for_each_field(message, [&](const Field& field) {
    if (field.is(number, kDelimited)) append(joined, field.payload);
    return true;
  });
  return joined;
}

// The values of a Feature, by protobuf's own rules and with none of the short cuts.
inline void append_values(Bytes& values, Input feature) {
  uint32_t kind = kNoList;
  std::vector<Input> lists;
  for_each_field(feature, [&](const Field& member) {
    if (member.type != kDelimited || member.number > kInt64List) return true;
    if (std::exchange(kind, member.number) != member.number) lists.clear();
    lists.push_back(member.payload);
    return true;
  });
  auto take = [&](uint64_t bits) {
    append(values, {reinterpret_cast<Cursor>(&bits), size_t(kind == kFloatList ? 4 : 8)});
  };
  for (Input list : lists) {
    for_each_field(list, [&](const Field& field) {
      if (kind == kBytesList && field.is(1, kDelimited)) append(values, field.payload);
      if (kind == kFloatList && field.number == 1) for_each_number(field, kFixed32, take);
      if (kind == kInt64List && field.number == 1) for_each_number(field, kVarint, take);
      return true;
    });
  }
}

// What a column that is neither cast nor decoded must hold.
inline Bytes plain_values(Input record, const std::string& name, bool takes_context) {
  auto last_entry = [&](MapField map) {
    std::optional<Input> found;
    for_each_entry(record, map, [&](Input key, Input entry) {
      if (as_text(key) == name) found = entry;
      return true;
    });
    return found;
  };
  Bytes values;
  if (auto entry = last_entry(kFeatures); entry && takes_context) {
    append_values(values, in(merged(*entry, 2)));
  } else if (auto steps = last_entry(kFeatureLists)) {
    for_each_field(in(merged(*steps, 2)), [&](const Field& step) {
      if (step.is(1, kDelimited)) append_values(values, step.payload);
      return true;
    });
  }
  return values;
}

// Any plan that formats/records/plans.py could make.
inline ColumnPlan any_plan(Choices& choices) {
  auto form = Form(choices.below(5));
  const bool is_encoded = form == Form::kRaw || form == Form::kTensorProto;
  ColumnPlan plan = plan_of(form, is_encoded || form == Form::kFloats ? 4 : 8);
  const size_t flags = choices.below(256);
  if (flags & 1 && form == Form::kInt64s) plan.cast = any_integer(choices);
  if (flags & 1 && form == Form::kFloats) plan.cast = any_float(choices);
  if (plan.cast) plan.item_size = plan.cast->size();
  plan.takes_context = !(flags & 2);
  plan.is_ragged = flags & 4;
  plan.is_deferred = plan.is_ragged && !is_encoded && flags & 8;
  if (plan.is_deferred) return plan;
  plan.takes_zlib = flags & 16 && (is_encoded || form == Form::kStrings);
  plan.takes_gzip = flags & 32 && (is_encoded || form == Form::kStrings);
  plan.dtypes = {1};
  size_t count = 1;
  for (size_t rank = choices.below(3); rank--; count *= size_t(plan.sizes.back())) {
    plan.sizes.push_back(choices.among({1, 2, 3, 4, 100, plan.is_ragged ? 1 : 0}));
  }
  if (flags & 64 && form == Form::kStrings) plan.default_blocks.emplace(count, "");
  else if (flags & 64) plan.default_blocks.emplace(1, std::string(count * plan.item_size, 0));
  return plan;
}

// The names of up to `most` features in each of the two maps.
inline std::vector<std::string> names_in(Input record, size_t most) {
  const Integers starts{0}, ends{int64_t(record.size)};
  std::vector<std::string> names;
  for (MapField map : {kFeatures, kFeatureLists}) {
    for (auto [start, end] : find_feature_names(record, in(starts), in(ends), map, most)) {
      names.emplace_back(as_text(slice(record, start, end)));
    }
  }
  return names;
}

inline void example(Choices choices, Input data) {
  std::vector<std::string> names = names_in(data, 16);
  names.emplace_back("a name that it may well lack");
  const std::string name = names[choices.below(names.size())];
  const ColumnPlan plan = any_plan(choices);
  const RecordPass pass(kFinder, kEasyDeflate, {name}, {plan});
  const Holders memory{{data}, false};
  const Integers starts(2), ends(2, int64_t(data.size));
  const RecordRange twice{&memory, {}, in(starts), in(ends)};
  const Columns columns = run(pass, twice);
  if (columns.fault != RecordFault::kNone) {
    CHECK(columns.fault == RecordFault::kNotAsPlanned && columns.record == 0);
    return;
  }
  // Too little room may stop it, but never changes what it gives.
  const Columns cramped = run(pass, twice, 8 * choices.below(256));
  CHECK(cramped.fault != RecordFault::kNone || cramped == columns);

  const bool has_offsets = plan.form == Form::kStrings;
  const Bytes& values = columns.buffers[has_offsets ? 1 : 0];
  const Bytes first(values.begin(), values.begin() + values.size() / 2);
  CHECK(first == Bytes(values.begin() + first.size(), values.end()));
  size_t row_bytes = plan.item_size;
  for (int64_t size : plan.sizes) row_bytes *= size_t(size);
  if (!plan.is_ragged) CHECK(columns.buffers[0].size() == 2 * row_bytes + (has_offsets ? 8 : 0));
  bool is_plain = !plan.cast && !plan.takes_zlib && !plan.takes_gzip && !plan.default_blocks;
  if (is_plain && plan.form != Form::kTensorProto) {
    CHECK(first == plain_values(data, name, plan.takes_context));
  }
}

// Python sizes each table by the counts in the one before.
inline void example_survey(Choices choices, Input data) {
  const std::vector<std::string> names = names_in(data, 4);
  const auto map = choices.among({kFeatures, kFeatureLists});
  const Integers starts{0}, ends{int64_t(data.size)};
  Integers table(4 * names.size());
  if (locate_features(data, in(starts), in(ends), map, names, out(table)) >= 0) return;
  // A table has a start, an end, a kind and a count for each list, `stride` apart.
  auto check_strings = [&](const int64_t* list, size_t stride, bool is_step) {
    if (list[2 * stride] != kBytesList) return;
    const auto count = size_t(list[3 * stride]);
    Integers strings(2 * count, -1);
    locate_strings(data, {list, 1}, {list + stride, 1}, is_step, out(strings));
    for (size_t i = 0; i < count; ++i) slice(data, strings[i], strings[count + i]);
  };
  for (const int64_t* entry = table.data(); entry != table.data() + table.size(); entry += 4) {
    check_strings(entry, 1, false);
    if (entry[2] != kSteps) continue;
    const auto count = size_t(entry[3]);
    Integers steps(4 * count);
    if (!locate_steps(data, {entry, 1}, {entry + 1, 1}, out(steps))) continue;
    for (size_t step = 0; step < count; ++step) {
      CHECK(steps[2 * count + step] != kNoList);
      check_strings(&steps[step], count, true);
    }
  }
}

}  // namespace shapewire::fuzz
