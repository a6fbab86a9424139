// The 64-bit HighwayHash, with the key that Riegeli files use.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "span.h"

namespace shapewire {

class HighwayHash {
 public:
  // Without `may_use_avx2`, the loop is the one that other processors run.
  static uint64_t of(Input data, [[maybe_unused]] bool may_use_avx2 = true) {
    HighwayHash hash;
    const size_t whole = data.size - data.size % kPacketBytes;
    size_t at = 0;
#if defined(__x86_64__)
    if (may_use_avx2 && __builtin_cpu_supports("avx2")) hash.add_with_avx2({data.data, at = whole});
#endif
    for (; at < whole; at += kPacketBytes) hash.add(&data[at]);
    if (whole < data.size) hash.add_remainder({&data[whole], data.size - whole});
    return hash.finish();
  }

 private:
  static constexpr size_t kPacketBytes = 32;

  HighwayHash() {
    const Input key = as_bytes("Riegeli/records\nRiegeli/records\n");
    for (int lane = 0; lane < 4; ++lane) {
      const auto word = load<uint64_t>(&key[8 * lane]);
      v0_[lane] = m0_[lane] ^ word;
      v1_[lane] = m1_[lane] ^ swap_halves(word);
    }
  }

  static uint64_t swap_halves(uint64_t word) { return word << 32 | word >> 32; }

  // Adds the 16 bytes of `from` to `to`, in the order of `kZipper`.
  static void add_zipped(const uint64_t* from, uint64_t* to) {
    uint64_t zipped[2] = {};
#pragma GCC unroll 16
    for (int at = 0; at < 16; ++at) {
      zipped[at / 8] |= (from[kZipper[at] / 8] >> kZipper[at] % 8 * 8 & 0xff) << at % 8 * 8;
    }
    to[0] += zipped[0];
    to[1] += zipped[1];
  }

  void add(const uint8_t* packet) {
    for (int lane = 0; lane < 4; ++lane) {
      v1_[lane] += m0_[lane] + load<uint64_t>(packet + 8 * lane);
      m0_[lane] ^= (v1_[lane] & 0xffffffff) * (v0_[lane] >> 32);
      v0_[lane] += m1_[lane];
      m1_[lane] ^= (v0_[lane] & 0xffffffff) * (v1_[lane] >> 32);
    }
    for (int half : {0, 2}) add_zipped(v1_ + half, v0_ + half);
    for (int half : {0, 2}) add_zipped(v0_ + half, v1_ + half);
  }

#if defined(__x86_64__)
  // Does as `add` for each packet, with all four lanes in one register.
  [[gnu::target("avx2")]] void add_with_avx2(Input packets) {
    const __m256i zipper =
        _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(kZipper)));
    __m256i v0 = load_lanes(v0_), v1 = load_lanes(v1_), m0 = load_lanes(m0_), m1 = load_lanes(m1_);
    for (size_t at = 0; at < packets.size; at += kPacketBytes) {
      v1 = _mm256_add_epi64(v1, _mm256_add_epi64(m0, load_lanes(&packets[at])));
      m0 = _mm256_xor_si256(m0, _mm256_mul_epu32(v1, _mm256_srli_epi64(v0, 32)));
      v0 = _mm256_add_epi64(v0, m1);
      m1 = _mm256_xor_si256(m1, _mm256_mul_epu32(v0, _mm256_srli_epi64(v1, 32)));
      v0 = _mm256_add_epi64(v0, _mm256_shuffle_epi8(v1, zipper));
      v1 = _mm256_add_epi64(v1, _mm256_shuffle_epi8(v0, zipper));
    }
    store_lanes(v0_, v0);
    store_lanes(v1_, v1);
    store_lanes(m0_, m0);
    store_lanes(m1_, m1);
  }

  [[gnu::target("avx2")]] static __m256i load_lanes(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
  }

  [[gnu::target("avx2")]] static void store_lanes(void* to, __m256i lanes) {
    _mm256_storeu_si256(static_cast<__m256i*>(to), lanes);
  }
#endif

  // Takes the last 1 to 31 bytes.
  void add_remainder(Input rest) {
    const size_t size = rest.size, words = size & ~size_t(3), odd = size & 3;
    auto rotate = [size](uint32_t half) { return uint64_t(half << size | half >> (32 - size)); };
    for (int lane = 0; lane < 4; ++lane) {
      v0_[lane] += (uint64_t(size) << 32) + size;
      v1_[lane] = rotate(uint32_t(v1_[lane] >> 32)) << 32 | rotate(uint32_t(v1_[lane]));
    }
    uint8_t packet[kPacketBytes] = {};
    std::memcpy(packet, rest.data, words);
    if (size >= 16) {
      std::memcpy(packet + 28, rest.end() - 4, 4);
    } else if (odd) {
      packet[16] = rest[words];
      packet[17] = rest[words + odd / 2];
      packet[18] = rest[size - 1];
    }
    add(packet);
  }

  uint64_t finish() {
    for (int round = 0; round < 4; ++round) {
      uint64_t packet[4];
      for (int lane = 0; lane < 4; ++lane) packet[lane] = swap_halves(v0_[lane ^ 2]);
      add(reinterpret_cast<const uint8_t*>(packet));
    }
    return v0_[0] + v1_[0] + m0_[0] + m1_[0];
  }

  static constexpr uint8_t kZipper[16] = {3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7};

  uint64_t v0_[4], v1_[4];
  uint64_t m0_[4] = {0xdbe6d5d5fe4cce2f, 0xa4093822299f31d0, 0x13198a2e03707344,
                     0x243f6a8885a308d3};
  uint64_t m1_[4] = {0x3bd39e10cb0ef593, 0xc0acf169b5f18a8c, 0xbe5466cf34e90c6c,
                     0x452821e638d01377};
};

}  // namespace shapewire
