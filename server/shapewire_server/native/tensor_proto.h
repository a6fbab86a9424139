// TensorProto messages, many at a time. Python checks what scan_tensors finds before reading.
#pragma once

#include <algorithm>
#include <tuple>

#include "protobuf.h"
#include "string_list.h"

namespace shapewire {

// The numbers of TensorProto's fields.
enum TensorField : uint32_t {
  kDtypeField = 1,
  kShapeField = 2,
  kContentField = 4,
  kFloatField = 5,
  kDoubleField = 6,
  kIntField = 7,
  kStringField = 8,
  kComplexField = 9,
  kBoolField = 11,
  kDoubleComplexField = 12,
  kHalfField = 13,
  kUint32Field = 16,
  kFloat8Field = 18,
};

// The two fields between these ranges hold resources and variants.
inline bool is_value_field(uint32_t number) {
  return (number >= kFloatField && number <= kHalfField) ||
         (number >= kUint32Field && number <= kFloat8Field);
}

inline WireType value_type(uint32_t number) {
  if (number == kFloatField || number == kComplexField) return kFixed32;
  return number == kDoubleField || number == kDoubleComplexField ? kFixed64 : kVarint;
}

// One row of scan_tensors' table. As many sizes as there is room for follow it.
struct TensorRow {
  int64_t is_valid, dtype, rank;  // The rank is -1 if unknown.
  int64_t content_start, content_end;
  int64_t value_fields, value_count;  // A bit for each field that has values, and their number.
};
constexpr size_t kTensorRowNumbers = sizeof(TensorRow) / sizeof(int64_t);

// TensorShapeProto { repeated Dim dim = 2; bool unknown_rank = 3 }    Dim { int64 size = 1 }
inline bool scan_shape(Input shape, TensorRow& row, bool& is_unknown, OutputNumbers sizes) {
  return for_each_field(shape, [&](const Field& field) {
    if (field.is(3, kVarint)) is_unknown = field.value;
    if (!field.is(2, kDelimited)) return true;
    size_t axis = size_t(row.rank++);
    return for_each_field(field.payload, [&](const Field& part) {
      if (part.is(1, kVarint) && axis < sizes.size) sizes[axis] = int64_t(part.value);
      return true;
    });
  });
}

inline TensorRow scan_tensor(Input data, Input message, OutputNumbers sizes) {
  TensorRow row{};
  bool is_unknown = false;
  int64_t float8_count = 0;
  row.is_valid = for_each_field(message, [&](const Field& field) {
    if (field.is(kDtypeField, kVarint)) row.dtype = int32_t(field.value);
    if (field.is(kShapeField, kDelimited)) return scan_shape(field.payload, row, is_unknown, sizes);
    if (field.is(kContentField, kDelimited)) {
      row.content_start = field.payload.begin() - data.begin();
      row.content_end = field.payload.end() - data.begin();
    }
    if (!is_value_field(field.number)) return true;
    auto count = [&](uint64_t) {
      ++row.value_count;
      row.value_fields |= 1 << field.number;
    };
    if (field.is(kFloat8Field, kDelimited)) float8_count = int64_t(field.payload.size);
    if (field.is(kStringField, kDelimited)) count(0);
    return field.number == kFloat8Field || field.number == kStringField ||
           for_each_number(field, value_type(field.number), count);
  });
  row.value_count += float8_count;
  if (float8_count) row.value_fields |= 1 << kFloat8Field;
  if (is_unknown) row.rank = -1;
  return row;
}

// Fills one zeroed row of `table` for each message.
inline void scan_tensors(Input data, Numbers starts, Numbers ends, size_t max_rank,
                         OutputNumbers table) {
  size_t width = kTensorRowNumbers + max_rank;
  require(ends.size == starts.size && table.size == width * starts.size);
  for (size_t i = 0; i < starts.size; ++i) {
    OutputNumbers sizes{&table[i * width] + kTensorRowNumbers, max_rank};
    TensorRow row = scan_tensor(data, slice(data, starts[i], ends[i]), sizes);
    std::memcpy(&table[i * width], &row, sizeof row);
  }
}

// Repeats the last `unit` bytes before `filled` to the end of `out`, or writes zeros if none are.
inline void repeat_last(Output out, size_t filled, size_t unit) {
  if (filled == out.size) return;
  if (!filled) {
    std::memset(out.data, 0, out.size);
    return;
  }
  require(unit <= filled);
  for (size_t from = filled - unit, count; filled < out.size; filled += count) {
    count = std::min(filled - from, out.size - filled);
    std::memcpy(&out[filled], &out[from], count);
  }
}

// Writes message i's values from field `number` to out[targets[i]:limits[i]], `size` bytes each.
// `parts` values make one element. If least <= most, each must lie in that range; the result is
// the first message where one does not, and that value, or else -1.
inline std::tuple<int64_t, int64_t> read_tensor_values(
    Input data, Numbers starts, Numbers ends, uint32_t number, size_t size, size_t parts,
    int64_t least, int64_t most, Output out, Numbers targets, Numbers limits) {
  require(ends.size == starts.size && targets.size == starts.size && limits.size == starts.size);
  for (size_t i = 0; i < starts.size; ++i) {
    Output target = slice(out, targets[i], limits[i]);
    size_t filled = 0;
    std::tuple<int64_t, int64_t> stray{-1, 0};
    auto put = [&](uint64_t bits) {
      // int_val and half_val are int32: a writer may leave out the sign's extension.
      int64_t value = number == kIntField || number == kHalfField ? int32_t(bits) : int64_t(bits);
      if (number == kBoolField) value = value != 0;
      if (least <= most && (value < least || value > most)) stray = {i, value};
      require(filled + size <= target.size);
      store(&target[filled], uint64_t(value), size);
      filled += size;
    };
    Input float8s;
    for_each_field(slice(data, starts[i], ends[i]), [&](const Field& field) {
      if (field.number != number) return true;
      if (field.is(kFloat8Field, kDelimited)) float8s = field.payload;
      return number == kFloat8Field || for_each_number(field, value_type(number), put);
    });
    for (uint8_t byte : float8s) put(byte);
    if (std::get<0>(stray) >= 0) return stray;
    repeat_last(target, filled, size * parts);
  }
  return {-1, 0};
}

// Finds the strings of a string list. False unless it holds exactly that many.
inline bool locate_listed(Input data, Input list, OutputNumbers starts, OutputNumbers ends) {
  const uint8_t* p = list.begin();
  for (int64_t& length : ends) {
    if ((length = read_length(p, list.end())) < 0) return false;
  }
  for (size_t i = 0; i < starts.size; ++i) {
    if (ends[i] > list.end() - p) return false;
    starts[i] = p - data.begin();
    p += ends[i];
    ends[i] += starts[i];
  }
  return p == list.end();
}

// Finds strings rows[i] to rows[i + 1] in message i. Returns the first message whose content is
// not a string list of that many, or else -1.
inline int64_t locate_tensor_strings(Input data, Numbers starts, Numbers ends, Numbers rows,
                                     OutputNumbers string_starts, OutputNumbers string_ends) {
  require(ends.size == starts.size && rows.size == starts.size + 1);
  for (size_t i = 0; i < starts.size; ++i) {
    OutputNumbers from = slice(string_starts, rows[i], rows[i + 1]);
    OutputNumbers to = slice(string_ends, rows[i], rows[i + 1]);
    Input content;
    size_t count = 0;
    for_each_field(slice(data, starts[i], ends[i]), [&](const Field& field) {
      if (field.is(kContentField, kDelimited)) content = field.payload;
      if (field.is(kStringField, kDelimited) && count < from.size) {
        from[count] = field.payload.begin() - data.begin();
        to[count++] = field.payload.end() - data.begin();
      }
      return true;
    });
    if (content.size) {
      if (!locate_listed(data, content, from, to)) return int64_t(i);
    } else {
      std::fill(from.begin() + count, from.end(), count ? from[count - 1] : 0);
      std::fill(to.begin() + count, to.end(), count ? to[count - 1] : 0);
    }
  }
  return -1;
}

}  // namespace shapewire
