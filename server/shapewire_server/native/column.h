// One feature of a run of records, written where the user's batch will have it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "buffer.h"
#include "casts.h"
#include "example.h"
#include "inflate.h"
#include "tensor_proto.h"
#include "varints.h"

namespace shapewire {

// What a feature's values are, and so what its column holds.
enum class Form {
  kInt64s,
  kFloats,
  kStrings,
  kRaw,          // Bytes values with the elements.
  kTensorProto,  // Bytes values with a TensorProto each, which has them in tensor_content.
};

// Of a deferred column, for each record.
enum Presence : uint8_t { kIsMissing, kIsNull, kHasList, kHasSteps };

struct ColumnPlan {
  Form form;
  size_t item_size;            // Of one element. For strings, of an offset.
  std::vector<int64_t> sizes;  // Of a record, or of one row if it is ragged.
  bool is_ragged;
  // A deferred column takes any amount, and notes what it took, for Python to decode and to shape.
  // It keeps each list apart: a record's one list, or each step of its feature list.
  bool is_deferred;
  bool takes_context;           // If not, only a feature list will do.
  bool takes_zlib, takes_gzip;  // With neither, the values are not compressed.
  std::optional<NumberFormat> cast;
  std::vector<int64_t> dtypes;  // TensorFlow's numbers for the element type.
  // One block of elements, or one for each string.
  std::optional<std::vector<std::string>> default_blocks;
};

// What is known of why a record was refused.
struct Misfit {
  int64_t column = -1, step = -1;
  uint32_t kind = kNoList;          // Of a list that is not of the wanted kind.
  std::optional<int64_t> integer;   // One that the cast refused.
  std::optional<float> real;
};

// What the columns of one run share.
struct RunState {
  struct NoRoom {};

  size_t records = 0;
  size_t room = 0;      // The bytes that may yet be written.
  double progress = 1;  // The share of the input that has been reached.
  std::optional<Inflater> inflater;
  Buffer inflated;
  Misfit misfit;

  void claim(size_t size) {
    if (size > room) throw NoRoom{};
    room -= size;
  }
  // Returns their product.
  size_t claim(size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) throw NoRoom{};
    claim(total);
    return total;
  }
};

// Its methods return false if the record does not plainly fit the plan. Python then finds out why.
class Column {
 public:
  Column(const ColumnPlan& plan, RunState& run)
      : plan_(plan),
        run_(run),
        holds_strings_(plan.form == Form::kStrings),
        is_encoded_(plan.form == Form::kRaw || plan.form == Form::kTensorProto),
        is_ragged_(plan.is_ragged),
        is_scalar_(!is_ragged_ && plan.sizes.empty()),
        row_bytes_(plan.item_size),
        step_bytes_(plan.item_size) {
    for (size_t axis = 0; axis < plan.sizes.size(); ++axis) {
      row_bytes_ *= size_t(plan.sizes[axis]);
      if (axis || is_ragged_) step_bytes_ *= size_t(plan.sizes[axis]);
    }
    require(is_ragged_ ? row_bytes_ > 0 : !plan.is_deferred);
    if (holds_strings_) put(offsets_, 0);
    if (is_ragged_) put(row_splits_, 0);
    else items().reserve(items().size() + run.claim(run.records, row_bytes_));
    if (plan.is_deferred) {
      put(list_splits_, 0);
      presence_.reserve(run.claim(run.records, 1));
    }
  }

  [[gnu::always_inline]] bool add(Input entry) {
    start_record();
    uint32_t kind;
    auto take = [&](Input list) { return is_wanted(kind) && add_list(list); };
    if (!for_each_list(entry, kind, take)) return false;
    if (kind == kNoList) return is_ragged_ ? end_record(kIsNull) : add_missing();
    if (plan_.is_deferred) end_list();
    return end_record(kHasList);
  }

  bool add_steps(Input entry) {
    start_record();
    in_steps_ = true;
    int64_t count = 0;
    bool fits = !is_scalar_ && for_each_step(entry, [&](Input step) {
      if (!add_step(step)) {
        run_.misfit.step = count;
        return false;
      }
      ++count;
      return true;
    });
    in_steps_ = false;
    return fits && (is_ragged_ || count == plan_.sizes[0]) && end_record(kHasSteps);
  }

  bool add_missing() {
    start_record();
    if (plan_.is_deferred) return end_record(kIsMissing);
    if (!plan_.default_blocks) return false;
    for (const std::string& block : *plan_.default_blocks) {
      if (!add_block(as_bytes(block))) return false;
    }
    return end_record(kIsMissing);
  }

  bool add_whole_record(Input record) {
    start_record();
    return add_block(record) && end_record(kHasList);
  }

  // In the order in which a stream has them. A deferred column's row splits count its lists.
  void move_buffers_to(std::vector<Buffer>& buffers) {
    if (holds_strings_) buffers.push_back(std::move(offsets_));
    buffers.push_back(std::move(data_));
    if (is_ragged_) buffers.push_back(std::move(row_splits_));
    if (!plan_.is_deferred) return;
    buffers.push_back(std::move(list_splits_));
    buffers.push_back(std::move(presence_));
  }

 private:
  static constexpr size_t kCastAtOnce = 512;

  // The buffer that has `item_size` bytes for each element.
  Buffer& items() { return holds_strings_ ? offsets_ : data_; }

  bool is_wanted(uint32_t kind) {
    uint32_t wanted = kBytesList;
    if (plan_.form == Form::kInt64s) wanted = kInt64List;
    if (plan_.form == Form::kFloats) wanted = kFloatList;
    if (kind != wanted) run_.misfit.kind = kind;
    return kind == wanted;
  }

  void start_record() {
    record_start_ = items().size();
    values_ = 0;
  }

  // Of the record, in a column that is not ragged.
  size_t unfilled() { return record_start_ + row_bytes_ - items().size(); }

  bool add_step(Input step) {
    size_t start = items().size();
    uint32_t kind;
    values_ = 0;
    auto take = [&](Input list) { return is_wanted(kind) && add_list(list); };
    if (!for_each_list_of_step(step, kind, take)) return false;
    if (plan_.is_deferred) {
      end_list();
      return true;
    }
    return items().size() - start == step_bytes_ && (!is_encoded_ || values_ == 1);
  }

  void end_list() {
    put(list_splits_, holds_strings_ ? offsets_.size() / 8 - 1 : data_.size() / plan_.item_size);
    ++rows_;
  }

  [[gnu::always_inline]] bool end_record(Presence presence) {
    if (!is_ragged_) return unfilled() == 0;
    if (plan_.is_deferred) {
      *presence_.end() = presence;
      presence_.advance(1);
    } else {
      size_t size = items().size() - record_start_;
      if (size % row_bytes_) return false;
      rows_ += size / row_bytes_;
    }
    put(row_splits_, rows_);
    return true;
  }

  [[gnu::always_inline]] bool add_list(Input list) {
    if (plan_.form == Form::kInt64s) {
      return for_each_stretch(list, kVarint, [&](Input varints) {
        return plan_.cast ? add_cast_varints(varints) : add_varints(varints);
      });
    }
    if (plan_.form == Form::kFloats) {
      return for_each_stretch(list, kFixed32, [&](Input floats) {
        if (floats.size % 4) return false;
        return plan_.cast ? add_cast_floats(floats) : add_elements(floats);
      });
    }
    return for_each_delimited(list, 1, [&](Input value) { return add_value(value); });
  }

  [[gnu::always_inline]] bool add_varints(Input varints) {
    size_t most = is_ragged_ ? 8 * std::min(varints.size, run_.room / 8) : unfilled();
    if (is_ragged_) make_room(data_, most);
    const uint8_t* p = varints.begin();
    uint8_t* out = data_.end();
    if (!read_varints(p, varints.end(), out, out + most)) return false;
    size_t size = size_t(out - data_.end());
    if (is_ragged_ && p != varints.end()) throw RunState::NoRoom{};
    if (is_ragged_) run_.claim(size);
    data_.advance(size);
    return p == varints.end();
  }

  bool add_cast_varints(Input varints) {
    int64_t wide[kCastAtOnce];
    uint8_t cast[8 * kCastAtOnce];
    auto* const start = reinterpret_cast<uint8_t*>(wide);
    for (const uint8_t* p = varints.begin(); p != varints.end();) {
      uint8_t* end = start;
      if (!read_varints(p, varints.end(), end, start + sizeof wide)) return false;
      size_t count = size_t(end - start) / 8;
      size_t fitting = cast_integers({wide, count}, *plan_.cast, {cast, sizeof cast});
      if (fitting < count) {
        run_.misfit.integer = wide[fitting];
        return false;
      }
      if (!add_elements({cast, count * plan_.item_size})) return false;
    }
    return true;
  }

  bool add_cast_floats(Input floats) {
    uint8_t cast[8 * kCastAtOnce];
    for (size_t at = 0; at < floats.size; at += 4 * kCastAtOnce) {
      Input some{&floats[at], std::min(4 * kCastAtOnce, floats.size - at)};
      size_t fitting = cast_floats(some, *plan_.cast, {cast, sizeof cast});
      if (4 * fitting < some.size) {
        run_.misfit.real = load<float>(&some[4 * fitting]);
        return false;
      }
      if (!add_elements({cast, fitting * plan_.item_size})) return false;
    }
    return true;
  }

  // An encoded value is whole rows, or all of a scalar.
  bool add_value(Input value) {
    size_t start = data_.size();
    if ((++values_ > 1 && is_encoded_ && is_scalar_) || !add_decoded(value)) return false;
    return !is_encoded_ || !step_bytes_ || (data_.size() - start) % step_bytes_ == 0;
  }

  bool add_decoded(Input value) {
    if (plan_.takes_zlib || plan_.takes_gzip) {
      bool is_in_place = plan_.form == Form::kRaw && !is_ragged_;
      Output room = is_in_place ? Output{data_.end(), unfilled()} : room_to_inflate(value);
      auto [outcome, size] =
          run_.inflater->inflate(value, plan_.takes_zlib, plan_.takes_gzip, room);
      if (outcome != Inflater::kWhole) return false;
      if (is_in_place) {
        data_.advance(size);
        return true;
      }
      value = {room.data, size};
    }
    return plan_.form == Form::kTensorProto ? add_tensor(value) : add_block(value);
  }

  // Enough for most data. What packs better than this is left to Python.
  Output room_to_inflate(Input value) {
    size_t size = std::min(run_.room, row_bytes_ + 16 * value.size + (256 << 10));
    run_.inflated.reserve(size);
    return {run_.inflated.data(), size};
  }

  // It takes a tensor of the feature's own rank, or one row.
  bool add_tensor(Input message) {
    size_t rank = plan_.sizes.size() + (is_ragged_ ? 1 : 0);
    found_sizes_.assign(rank, 0);
    TensorRow row = scan_tensor(message, message, {found_sizes_.data(), rank});
    bool is_row = rank && row.rank == int64_t(rank - 1);
    if (is_row) {
      found_sizes_.pop_back();
      found_sizes_.insert(found_sizes_.begin(), 1);
    }
    Input content = slice(message, row.content_start, row.content_end);
    bool is_alike = row.is_valid && (is_row || (row.rank == int64_t(rank) && !in_steps_)) &&
                    !row.value_fields && step_bytes_ &&
                    std::count(plan_.dtypes.begin(), plan_.dtypes.end(), row.dtype);
    if (!is_alike) return false;
    if (is_scalar_) return content.size == row_bytes_ && add_elements(content);
    return std::equal(found_sizes_.rbegin(), found_sizes_.rend() - 1, plan_.sizes.rbegin()) &&
           content.size / step_bytes_ == uint64_t(found_sizes_[0]) && add_elements(content);
  }

  bool add_block(Input block) {
    if (!holds_strings_) return add_elements(block);
    if (!is_ragged_ && !unfilled()) return false;
    append(data_, block);
    if (is_ragged_) {
      put(offsets_, data_.size());
    } else {  // Its room was claimed at the start.
      store(offsets_.end(), data_.size(), 8);
      offsets_.advance(8);
    }
    return true;
  }

  [[gnu::always_inline]] bool add_elements(Input elements) {
    if (is_ragged_) {
      append(data_, elements);
      return true;
    }
    if (elements.size > unfilled()) return false;
    if (elements.size == 4) std::memcpy(data_.end(), elements.data, 4);  // Spares a call.
    else std::memcpy(data_.end(), elements.data, elements.size);
    data_.advance(elements.size);
    return true;
  }

  void append(Buffer& buffer, Input bytes) {
    run_.claim(bytes.size);
    make_room(buffer, bytes.size);
    std::memcpy(buffer.end(), bytes.data, bytes.size);
    buffer.advance(bytes.size);
  }

  void put(Buffer& buffer, uint64_t number) {
    append(buffer, {reinterpret_cast<const uint8_t*>(&number), sizeof number});
  }

  // It guesses that the rest of the input is like the part so far, so as seldom to grow twice.
  void make_room(Buffer& buffer, size_t size) {
    if (buffer.data() && size <= buffer.spare()) return;
    size_t needed = buffer.size() + size;
    double guess = std::max(1.125 * double(needed) / run_.progress, 1.5 * double(buffer.size()));
    buffer.reserve(needed + size_t(std::min(guess - double(needed), double(run_.room))));
  }

  const ColumnPlan& plan_;
  RunState& run_;
  const bool holds_strings_, is_encoded_, is_ragged_, is_scalar_;
  bool in_steps_ = false;
  size_t row_bytes_, step_bytes_;  // A step is one place along the feature's first dimension.
  size_t record_start_ = 0;        // In `items()`.
  size_t values_ = 0;              // The bytes values of this record, or of this step.
  size_t rows_ = 0;                // Of all records so far. If it is deferred, their lists.
  Buffer data_, offsets_, row_splits_, list_splits_, presence_;
  std::vector<int64_t> found_sizes_;
};

}  // namespace shapewire
