// What the encoder writes must be whole records, with the numbers that it was given.
#pragma once

#include "example_encoder.h"
#include "harness.h"
#include "stand_ins.h"

namespace shapewire::fuzz {

inline void example_encoder(Choices choices, Input data) {
  const Bytes values = copy_of({data.data, data.size / 8 * 8});
  Bytes quick(values.size() / 8 * 10), plain(quick.size());
  uint8_t* end = plain.data();
  for (size_t at = 0; at < values.size(); at += 8) {
    end = write_varint(load<uint64_t>(&values[at]), end);
  }
  CHECK(std::equal(plain.data(), end, quick.data(), write_varints(in(values), quick.data())));

  const auto count = int64_t(values.size() / 8), cut = int64_t(choices.below(256)) % (count + 1);
  const Integers splits{0, cut, count}, bounds{0, cut, cut, int64_t(values.size())};
  const Integers halves{0, 1, 3};
  const RecordFinder finder(kEasyCrc);
  const ExampleEncoder encoder(finder, {"n", "", "s", "x"},
                               {kInt64List, kFloatList, kBytesList, kFloatList});
  Integers ends(2), found_starts(3), found_ends(3);
  const Buffer records = encoder.encode({EncodedLists{in(values), {}, in(splits)},
                                         EncodedLists{in(values), {}, {}},
                                         EncodedLists{in(values), in(bounds), in(halves)},
                                         std::nullopt},
                                        out(ends));
  const Input all{records.data(), records.size()};
  CHECK(finder.scan(all, out(found_starts), out(found_ends)) == std::tuple(2, all.size, false));
  for (size_t at = 0; at < 2; ++at) {
    const Input record = slice(all, found_starts[at], found_ends[at]);
    size_t keys = 0;
    CHECK(finder.is_checked(record.data, record.size) && ends[at] == found_ends[at] + 4);
    CHECK(for_each_entry(record, kFeatures, [&](Input, Input) { return ++keys; }) && keys == 3);
  }
}

}  // namespace shapewire::fuzz
