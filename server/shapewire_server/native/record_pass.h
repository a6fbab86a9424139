// One pass from records, in a file or in memory, to all of their columns.
#pragma once

#include <string>
#include <vector>

#include "column.h"
#include "name_table.h"
#include "record_range.h"

namespace shapewire {

enum class RecordFault { kNone, kNoRoom, kUnreadable, kChecksum, kNotAsPlanned };

struct PassResult {
  RecordFault fault = RecordFault::kNone;
  size_t record = 0;  // At fault, counted over all the ranges.
  Misfit misfit;
  std::vector<Buffer> buffers;
};

// Any number of threads may run it at once.
class RecordPass {
 public:
  // With no names, the one column is the records themselves.
  RecordPass(const RecordFinder& finder, const Libdeflate& libdeflate,
             std::vector<std::string> names, std::vector<ColumnPlan> plans)
      : finder_(finder),
        libdeflate_(libdeflate),
        gives_records_(names.empty()),
        plans_(std::move(plans)),
        names_(names) {
    require(plans_.size() == std::max<size_t>(1, names.size()));
  }

  // It writes at most `room` bytes.
  PassResult run(const std::vector<RecordRange>& ranges, size_t room) const {
    PassResult result;
    try {
      result.fault = fill(ranges, room, result);
    } catch (const RunState::NoRoom&) {
      result.fault = RecordFault::kNoRoom;
    } catch (const std::system_error&) {
      result.fault = RecordFault::kUnreadable;
    }
    return result;
  }

 private:
  // What a record has under a wanted name, in each of its two maps.
  struct Entry {
    Input list, steps;
  };

  RecordFault fill(const std::vector<RecordRange>& ranges, size_t room, PassResult& result) const {
    RunState run;
    run.room = room;
    double total = 0, reached = 0;  // Each record counts a byte more, so that neither stays zero.
    for (const RecordRange& range : ranges) {
      require(range.starts.size == range.ends.size);
      run.records += range.starts.size;
      for (size_t i = 0; i < range.starts.size; ++i) {
        total += double(range.framed_end(i) - range.starts[i] + 1);
      }
    }
    std::vector<Column> columns;
    columns.reserve(plans_.size());
    for (const ColumnPlan& plan : plans_) {
      columns.emplace_back(plan, run);
      if ((plan.takes_zlib || plan.takes_gzip) && !run.inflater) run.inflater.emplace(libdeflate_);
    }
    std::vector<Entry> entries(columns.size());
    for (const RecordRange& range : ranges) {
      const size_t first = result.record;
      try {
        RangeReader reader(range);
        for (size_t i = 0; i < range.starts.size; ++i, ++result.record) {
          Input record = reader.record(i);
          reached += double(record.size + 1);
          run.progress = reached / total;
          record.size -= range.footer_bytes();
          if (range.footer_bytes() && !finder_.is_checked(record.data, record.size)) {
            return RecordFault::kChecksum;
          }
          bool fits = gives_records_ ? columns[0].add_whole_record(record)
                                     : add(record, entries, columns, run);
          if (!fits) {
            result.misfit = run.misfit;
            return RecordFault::kNotAsPlanned;
          }
        }
        --result.record;  // It names a record of this range, should the check itself fail.
        reader.finish();
        ++result.record;
      } catch (const RangeReader::Unreadable& failure) {
        result.record = first + failure.index;
        return RecordFault::kUnreadable;
      }
    }
    for (Column& column : columns) column.move_buffers_to(result.buffers);
    return RecordFault::kNone;
  }

  // All keys are found before any value is read, since the last of two alike wins. `entries` is
  // blank before, and again after a record that fits.
  bool add(Input record, std::vector<Entry>& entries, std::vector<Column>& columns,
           RunState& run) const {
    auto note_list = [&](Input key, Input entry) {
      size_t index = names_.find(key);
      if (index != NameTable::kAbsent) entries[index].list = entry;
      return true;
    };
    auto note_steps = [&](Input key, Input entry) {
      size_t index = names_.find(key);
      if (index != NameTable::kAbsent) entries[index].steps = entry;
      return true;
    };
    if (!for_each_entry(record, kFeatures, note_list)) return false;
    if (!for_each_entry(record, kFeatureLists, note_steps)) return false;
    for (size_t index = 0; index < columns.size(); ++index) {
      auto [list, steps] = std::exchange(entries[index], {});
      bool fits;
      if (list.data && plans_[index].takes_context) fits = columns[index].add(list);
      else fits = steps.data ? columns[index].add_steps(steps) : columns[index].add_missing();
      if (!fits) {
        run.misfit.column = int64_t(index);
        return false;
      }
    }
    return true;
  }

  const RecordFinder finder_;
  const Libdeflate libdeflate_;
  const bool gives_records_;
  const std::vector<ColumnPlan> plans_;
  const NameTable names_;
};

}  // namespace shapewire
