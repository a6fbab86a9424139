// The structure of a tf.train.Example record.
//
//   Example  { Features features = 1 }
//   Features { repeated Entry feature = 1 }      Entry { string key = 1; Feature value = 2 }
//   Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3 } }    each: repeated value = 1
//
// A SequenceExample is the same with a second map, in field 2, whose values are lists of Features.
// As protobuf has it, repeated messages merge, and the last key and the last oneof member win.
#pragma once

#include "protobuf.h"

namespace shapewire {

enum ListKind : uint32_t { kNoList, kBytesList, kFloatList, kInt64List };
enum MapField : uint32_t { kFeatures = 1, kFeatureLists = 2 };

// Finds an entry's key. `rest` becomes the bytes of the entry that hold all of its value.
inline bool split_entry(Input entry, Input& key, Input& rest) {
  Input value, after = entry;
  if (take_delimited(after, 1, key)) {
    rest = after;
    if (take_delimited(after, 2, value) && !after.size) return true;
  }
  key = {entry.data, 0};
  rest = entry;
  bool has_value = false;
  bool is_valid = for_each_field(entry, [&](const Field& part) {
    if (part.is(1, kDelimited)) key = part.payload;
    has_value |= part.is(2, kDelimited);
    return true;
  });
  // A list of Examples nests one level deeper, so that its "keys" are whole entries.
  Input inner = key;
  bool is_nested =
      take_delimited(inner, 1, value) && take_delimited(inner, 2, value) && !inner.size;
  return is_valid && (has_value || !is_nested);
}

// Whether a message is a map of named entries, in the encoding that writers use.
inline bool is_map(Input message) {
  Input entry, key, value;
  while (take_delimited(message, 1, entry)) {
    if (!split_entry(entry, key, value) || !key.size) return false;
  }
  return !message.size;
}

// Calls visit(key, entry) for one of the record's maps. False if the record is neither an Example
// nor a SequenceExample, or if `visit` returns false.
template <class Visit>
bool for_each_entry(Input record, MapField map, Visit visit) {
  bool has_map = false;
  bool is_valid = for_each_field(record, [&](const Field& field) {
    bool is_known = field.is(kFeatures, kDelimited) ||
                    (field.is(kFeatureLists, kDelimited) && is_map(field.payload));
    has_map |= is_known;
    if (!is_known || field.number != map) return true;
    return for_each_delimited(field.payload, 1, [&](Input entry) {
      Input key, rest;
      return split_entry(entry, key, rest) && visit(key, rest);
    });
  });
  return is_valid && (has_map || !record.size);
}

// Finds the kind that wins, and calls `visit` on each list that is merged into it. The Feature is
// in the parts that `for_each_part` gives.
template <class Parts, class Visit>
bool for_each_merged_list(Parts for_each_part, uint32_t& kind, Visit visit) {
  auto for_each_member = [&](auto take) {
    return for_each_part([&](Input feature) {
      return for_each_field(feature, [&](const Field& member) {
        return member.type != kDelimited || member.number > kInt64List || take(member);
      });
    });
  };
  const uint8_t* first = nullptr;
  kind = kNoList;
  bool is_valid = for_each_member([&](const Field& member) {
    if (member.number != kind) first = member.payload.data;
    kind = member.number;
    return true;
  });
  return is_valid && for_each_member([&](const Field& member) {
    return member.payload.data < first || visit(member.payload);
  });
}

// Takes the list of a Feature that has only one, in the encoding that writers use. Else false.
[[gnu::always_inline]] inline bool take_only_list(Input feature, uint32_t& kind, Input& list) {
  kind = feature.size ? feature[0] >> 3 : 0;
  bool is_member = kind >= kBytesList && kind <= kInt64List;
  return is_member && take_delimited(feature, kind, list) && !feature.size;
}

// Does the same for the Feature in an entry of the first map.
template <class Visit>
[[gnu::always_inline]] inline bool for_each_list(Input entry, uint32_t& kind, Visit visit) {
  Input rest = entry, feature, list;
  if (take_delimited(rest, 2, feature) && !rest.size && take_only_list(feature, kind, list)) {
    return visit(list);
  }
  auto parts = [&](auto take) { return for_each_delimited(entry, 2, take); };
  return for_each_merged_list(parts, kind, visit);
}

// Calls `visit` on each step of a feature list's entry.
template <class Visit>
bool for_each_step(Input entry, Visit visit) {
  auto visit_all = [&](Input steps) { return for_each_delimited(steps, 1, visit); };
  return for_each_delimited(entry, 2, visit_all);
}

template <class Visit>
bool for_each_list_of_step(Input step, uint32_t& kind, Visit visit) {
  if (Input list; take_only_list(step, kind, list)) return visit(list);
  return for_each_merged_list([&](auto take) { return take(step); }, kind, visit);
}

// Calls `visit` on each stretch of numbers in a list. Packed or not, their bytes are alike.
template <class Visit>
[[gnu::always_inline]] inline bool for_each_stretch(Input list, WireType type, Visit visit) {
  return for_each_payload(list, 1, type, visit);
}

}  // namespace shapewire
