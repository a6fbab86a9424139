// The chunks of ArrayRecord files, and their hash.
#pragma once

#include "harness.h"
#include "highway_hash.h"
#include "riegeli.h"

namespace shapewire::fuzz {

inline void highway_hash(Choices, Input data) {
  const Bytes exact = copy_of(data);
  CHECK(HighwayHash::of(in(exact), true) == HighwayHash::of(in(exact), false));
}

// Reads every byte, so that ASan sees them, but lets any change pass.
inline uint64_t zero_hash(Input data) {
  const Bytes copy = copy_of(data);
  return copy.size() - data.size;
}

// A chunk must read the same wherever in it a block header falls.
inline void riegeli(Choices choices, Input data) {
  constexpr auto kBlock = int64_t(ChunkChecker::kBlockBytes);
  auto table_of = [](Bytes& stored, int64_t offset) {
    Integers table(kChunkFacts), bounds{0, int64_t(stored.size())}, offsets{offset};
    ChunkChecker(zero_hash).check(out(stored), in(bounds), in(offsets), {}, {}, out(table));
    return table;
  };
  Bytes plain = copy_of(data), anywhere = plain, interrupted = plain;
  table_of(anywhere, kBlock - 128 + int64_t(choices.below(256)));
  const Integers table = table_of(plain, 64);
  if (data.size) {
    const auto cut = int64_t(choices.below(std::min<size_t>(data.size, 256)));
    interrupted.insert(interrupted.begin() + cut, ChunkChecker::kBlockHeaderBytes, 0);
    // The header counts towards the length that a chunk of many records must have.
    if (table[kRecordCount] <= int64_t(ChunkChecker::kHeaderBytes)) {
      CHECK(table_of(interrupted, kBlock - cut) == table);
    }
  }
  if (table[kFault] || table[kCompression]) return;

  const Input sizes = slice(in(plain), table[kSizesStart], table[kSizesEnd]);
  const Input values = slice(in(plain), table[kValuesStart], table[kValuesEnd]);
  auto fact = [&](ChunkFact which) { return Numbers{&table[which], 1}; };
  Integers bounds(size_t(table[kRecordCount]) + 1), entries(3 * (bounds.size() - 1));
  if (bound_records(sizes, fact(kSizesBytes), fact(kRecordCount), fact(kValuesBytes),
                    out(bounds))) {
    CHECK(std::is_sorted(bounds.begin(), bounds.end()) && size_t(bounds.back()) == values.size);
    read_footer_entries(values, in(bounds), out(entries));
  }
}

}  // namespace shapewire::fuzz
