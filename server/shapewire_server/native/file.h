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
#include <utility>

#include "crc32c.h"
#include "span.h"

namespace shapewire {

// What a file was like when it was opened. `_wire/file_versions.py` explains the rule.
struct FileVersion {
  struct stat status;
  uint64_t ends_checksum;
};

// Reads a file, and notices if it changes. The methods throw std::system_error.
class OpenFile {
 public:
  // Takes over the descriptor.
  explicit OpenFile(int descriptor) : OpenFile(descriptor, FileVersion{}) {
    version_.status = status();
    version_.ends_checksum = checksum_ends();
  }
  // For a file that should be of this version, which `is_unchanged` checks.
  OpenFile(int descriptor, const FileVersion& version) : descriptor_(descriptor), version_(version) {}
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  const FileVersion& version() const { return version_; }
  int64_t size() const { return version_.status.st_size; }
  int64_t size_now() const { return status().st_size; }
  uint64_t ends_checksum() const { return version_.ends_checksum; }

  // Fills `out` from `offset`. False if the file ends too soon.
  bool read(int64_t offset, Output out) const {
    for (size_t done = 0; done < out.size;) {
      ssize_t count = pread(descriptor_, &out[done], out.size - done, offset + int64_t(done));
      if (count == 0) return false;
      if (count > 0) done += size_t(count);
      else if (errno != EINTR) throw std::system_error(errno, std::generic_category());
    }
    return true;
  }

  // Whether the file is still of its version, so that all that has been read so far is valid.
  bool is_unchanged() const {
    const struct stat now = status(), &then = version_.status;
    if (now.st_ino != then.st_ino || now.st_size != then.st_size) return false;
    if (times(now).modified != times(then).modified) return false;
    if (times(now).changed == times(then).changed) return true;
    bool has_new_attributes = now.st_mode != then.st_mode || now.st_uid != then.st_uid ||
                              now.st_gid != then.st_gid || now.st_nlink != then.st_nlink;
    return has_new_attributes && checksum_ends() == ends_checksum();
  }

  bool read_whole(int64_t offset, Output out) const { return read(offset, out) && is_unchanged(); }

  // Does as `read_whole`, and takes the CRC of each chunk while that is still in the CPU's cache.
  std::optional<uint32_t> read_with_crc(int64_t offset, Output out, const Crc32c& crc32c) const {
    uint32_t crc = 0;
    for (size_t done = 0; done < out.size; done += kCachedBytes) {
      Output part{&out[done], std::min(kCachedBytes, out.size - done)};
      if (!read(offset + int64_t(done), part)) return std::nullopt;
      crc = crc32c.extend(crc, {part.data, part.size});
    }
    return is_unchanged() ? std::optional(crc) : std::nullopt;
  }

  // Asks the kernel to prefetch, since small reads that hop forward would each wait for the disk.
  void read_ahead([[maybe_unused]] int64_t offset, [[maybe_unused]] int64_t size) const {
#ifdef POSIX_FADV_WILLNEED
    posix_fadvise(descriptor_, offset, size, POSIX_FADV_WILLNEED);
#endif
  }

 private:
  static constexpr size_t kCachedBytes = 256 << 10;
  static constexpr int64_t kEndBytes = 4 << 10;

  struct Times {
    std::pair<int64_t, int64_t> modified, changed;
  };

  struct stat status() const {
    struct stat found;
    if (fstat(descriptor_, &found) != 0) throw std::system_error(errno, std::generic_category());
    return found;
  }

  static Times times(const struct stat& status) {
#ifdef __APPLE__
    timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
    timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
    return {{modified.tv_sec, modified.tv_nsec}, {changed.tv_sec, changed.tv_nsec}};
  }

  // FNV-1a over words, with a shift so that their high bits count too. It reads the ends because
  // TFRecord, gzip and zip files keep checksums there.
  uint64_t checksum_ends() const {
    int64_t count = std::min(kEndBytes, size());
    uint64_t checksum = 0xcbf29ce484222325;
    for (int64_t offset : {int64_t(0), size() - count}) {
      uint64_t words[kEndBytes / 8] = {};
      read(offset, {reinterpret_cast<uint8_t*>(words), size_t(count)});  // Its size shows a cut.
      for (uint64_t word : words) {
        checksum = (checksum ^ word) * 0x100000001b3;
        checksum ^= checksum >> 32;
      }
    }
    return checksum;
  }

  const int descriptor_;
  FileVersion version_;
};

// Remembers a file, to open it again. A shuffled read takes records from more files than a process
// may keep open.
class ClosedFile {
 public:
  // `path` is the file's name as it was given, and `real_path` is that with its links resolved.
  ClosedFile(const OpenFile& file, std::string real_path, std::string path)
      : real_path_(std::move(real_path)), path_(std::move(path)), version_(file.version()) {}

  // Opens the file again. Null if neither path leads to this version.
  std::unique_ptr<OpenFile> reopen() const {
    if (auto file = open_at(real_path_, O_NOFOLLOW)) return file;
    // Its folder may have moved, and a link with it. Looking first opens nothing but this file.
    struct stat found;
    bool is_there = stat(path_.c_str(), &found) == 0 && S_ISREG(found.st_mode) &&
                    found.st_ino == version_.status.st_ino;
    return is_there ? open_at(path_, 0) : nullptr;
  }

 private:
  std::unique_ptr<OpenFile> open_at(const std::string& path, int flags) const {
    int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags);
    if (descriptor < 0) {
      if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return nullptr;
      throw std::system_error(errno, std::generic_category());
    }
    auto file = std::make_unique<OpenFile>(descriptor, version_);
    return file->is_unchanged() ? std::move(file) : nullptr;
  }

  std::string real_path_, path_;
  FileVersion version_;
};

}  // namespace shapewire
