// Memory that a loop grows without the GIL, and that then becomes a NumPy array as it is.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "span.h"

namespace shapewire {

class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~Buffer() { std::free(data_); }

  uint8_t* data() const { return data_; }
  uint8_t* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t spare() const { return capacity_ - size_; }
  void advance(size_t count) { size_ += count; }

  // Pages that are never filled cost nothing.
  void reserve(size_t capacity) {
    if (data_ && capacity <= capacity_) return;
    void* grown = std::realloc(data_, std::max<size_t>(capacity, 1));
    if (!grown) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    // Faulting small pages in would cost more than filling them.
    if (!data_ && capacity >= 2 * kHugePage) {
      size_t gap = -reinterpret_cast<uintptr_t>(grown) % kHugePage;
      madvise(static_cast<uint8_t*>(grown) + gap, capacity - gap, MADV_HUGEPAGE);
    }
#endif
    data_ = static_cast<uint8_t*>(grown);
    capacity_ = capacity;
  }

  // Hands the memory over. The result is never null, and the caller must free() it.
  uint8_t* release() {
    reserve(size_);
    if (spare() > size_ + kSlack) {
      if (void* fitted = std::realloc(data_, size_ + 1)) data_ = static_cast<uint8_t*>(fitted);
    }
    size_ = capacity_ = 0;
    return std::exchange(data_, nullptr);
  }

 private:
  static constexpr size_t kHugePage = 2 << 20, kSlack = 256;

  uint8_t* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace shapewire
