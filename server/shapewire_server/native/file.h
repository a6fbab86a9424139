// An open file, which the loops read with no Python between.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <system_error>

#include "crc32c.h"
#include "span.h"

namespace shapewire {

// Its methods throw std::system_error.
class OpenFile {
 public:
  // Takes over the descriptor.
  explicit OpenFile(int descriptor) : descriptor_(descriptor) {
    try {
      opened_ = status();
    } catch (...) {
      close(descriptor);
      throw;
    }
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int64_t size() const { return opened_.st_size; }
  int64_t size_now() const { return status().st_size; }
  int64_t modified() const { return nanoseconds(opened_); }

  // False if the file ends too soon.
  bool read(int64_t offset, Output out) const {
    for (size_t done = 0; done < out.size;) {
      ssize_t count = pread(descriptor_, &out[done], out.size - done, offset + int64_t(done));
      if (count == 0) return false;
      if (count > 0) done += size_t(count);
      else if (errno != EINTR) throw std::system_error(errno, std::generic_category());
    }
    return true;
  }

  bool is_same_as(const struct stat& other) const {
    return other.st_dev == opened_.st_dev && other.st_ino == opened_.st_ino &&
           other.st_size == size() && nanoseconds(other) == modified();
  }
  const struct stat& opened() const { return opened_; }

  // Vouches for all that has been read so far.
  bool is_unchanged() const { return is_same_as(status()); }

  bool read_whole(int64_t offset, Output out) const { return read(offset, out) && is_unchanged(); }

  // `read_whole`, which takes the CRC of each part while that is still in the cache.
  std::optional<uint32_t> read_with_crc(int64_t offset, Output out, const Crc32c& crc32c) const {
    uint32_t crc = 0;
    for (size_t done = 0; done < out.size; done += kCachedBytes) {
      Output part{&out[done], std::min(kCachedBytes, out.size - done)};
      if (!read(offset + int64_t(done), part)) return std::nullopt;
      crc = crc32c.extend(crc, {part.data, part.size});
    }
    return is_unchanged() ? std::optional(crc) : std::nullopt;
  }

  // Small reads that hop forward would each wait for the disk.
  void read_ahead([[maybe_unused]] int64_t offset, [[maybe_unused]] int64_t size) const {
#ifdef POSIX_FADV_WILLNEED
    posix_fadvise(descriptor_, offset, size, POSIX_FADV_WILLNEED);
#endif
  }

 private:
  static constexpr size_t kCachedBytes = 256 << 10;

  struct stat status() const {
    struct stat found;
    if (fstat(descriptor_, &found) != 0) throw std::system_error(errno, std::generic_category());
    return found;
  }

  static int64_t nanoseconds(const struct stat& status) {
#ifdef __APPLE__
    timespec time = status.st_mtimespec;
#else
    timespec time = status.st_mtim;
#endif
    return int64_t(uint64_t(time.tv_sec) * 1'000'000'000 + uint64_t(time.tv_nsec));
  }

  const int descriptor_;
  struct stat opened_;
};

// The way back to a file that was open. A shuffled read takes records from more files than a process
// may keep open.
class ClosedFile {
 public:
  ClosedFile(const OpenFile& file, std::string path) : path_(std::move(path)), opened_(file.opened()) {}

  // Null if the path now leads to another file, or to another version.
  std::unique_ptr<OpenFile> reopen() const {
    int descriptor = open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0) throw std::system_error(errno, std::generic_category());
    auto file = std::make_unique<OpenFile>(descriptor);
    return file->is_same_as(opened_) ? std::move(file) : nullptr;
  }

 private:
  std::string path_;
  struct stat opened_;
};

}  // namespace shapewire
