// Looks an episode's keys and cells up in the index that step_index.h builds.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>

#include "step_index.h"

namespace shapewire {

// Thrown if a file's index has gone from the cache, or is not as it was.
struct IndexLost {
  size_t file;
};

// One key, and which of its rows each step takes.
struct KeyWindow {
  std::string name;
  bool takes_context;            // If not, only a feature list will do.
  uint64_t width;                // The values or numbers in a row of a plain list.
  std::vector<int64_t> offsets;  // With none, it takes the whole entry.
  bool gives_feature_list;       // If not, the rows are joined in one list.
  std::string mask_name;         // Of the key that says which rows are padding, if it has one.
};

// The episodes of one file.
struct EpisodeFile {
  static constexpr size_t kColumns = 4;

  std::variant<const ClosedFile*, Input> index;
  const ClosedFile* data;  // Null unless it is local.
  // For each episode: where its entries start in the index, where its cells start and end, and
  // where its record starts in the file.
  Numbers table;
  Numbers first_steps;  // Of each episode, and then the count of all.
};

// Keeps a few files open.
class OpenFiles {
 public:
  // False if the file is not as it was.
  bool read(const ClosedFile& closed, int64_t offset, Output out) {
    try {
      if (open_.size() >= kMost && !open_.count(&closed)) open_.clear();
      std::unique_ptr<OpenFile>& file = open_[&closed];
      if (!file) file = closed.reopen();
      return file && file->read(offset, out);
    } catch (const std::system_error&) {
      return false;
    }
  }

 private:
  static constexpr size_t kMost = 16;
  std::unordered_map<const ClosedFile*, std::unique_ptr<OpenFile>> open_;
};

// Reads the index of one episode at a time.
class EpisodeIndex {
 public:
  void move_to(const EpisodeFile& file, size_t file_number, size_t episode) {
    require(episode < file.table.size / EpisodeFile::kColumns);
    const int64_t* row = &file.table[EpisodeFile::kColumns * episode];
    if (row == row_) return;
    file_ = &file, file_number_ = file_number, row_ = row;
    read(row[0], size_t(row[1] - row[0]) / sizeof(KeyEntry), entries_);
  }

  int64_t record_start() const { return row_[3]; }

  // As in the pass, the last of two alike wins, and the context comes before a feature list.
  const KeyEntry* find(uint64_t name, bool takes_context) const {
    const KeyEntry *list = nullptr, *steps = nullptr;
    for (const KeyEntry& entry : entries_) {
      if (entry.name == name) (entry.layout == CellLayout::kSteps ? steps : list) = &entry;
    }
    return list && takes_context ? list : steps;
  }

  const std::vector<Cell>& cells(const KeyEntry& key, uint64_t first, uint64_t stop) {
    check(first <= stop && key.first_cell + stop <= size_t(row_[2] - row_[1]) / sizeof(Cell));
    read(row_[1] + int64_t((key.first_cell + first) * sizeof(Cell)), stop - first, cells_);
    return cells_;
  }

  void check(bool is_sound) const {
    if (!is_sound) throw IndexLost{file_number_};
  }

 private:
  template <class T>
  void read(int64_t offset, size_t count, std::vector<T>& items) {
    items.resize(count);
    Output out{reinterpret_cast<uint8_t*>(items.data()), count * sizeof(T)};
    if (auto* memory = std::get_if<Input>(&file_->index)) {
      Input bytes = slice(*memory, offset, offset + int64_t(out.size));
      std::copy(bytes.begin(), bytes.end(), out.begin());
    } else {
      check(files_.read(*std::get<const ClosedFile*>(file_->index), offset, out));
    }
  }

  OpenFiles files_;
  const EpisodeFile* file_ = nullptr;
  size_t file_number_ = 0;
  const int64_t* row_ = nullptr;
  std::vector<KeyEntry> entries_;
  std::vector<Cell> cells_;
};

// Writes each key's kind and count in each episode. The kind of a feature list is 5, and that of
// a missing key -1. False if the index is lost.
inline bool count_stored_values(const EpisodeFile& file, const std::vector<KeyWindow>& keys,
                                OutputNumbers out) {
  const size_t episodes = file.table.size / EpisodeFile::kColumns;
  require(out.size == 2 * keys.size() * episodes);
  EpisodeIndex index;
  try {
    for (size_t episode = 0; episode < episodes; ++episode) {
      index.move_to(file, 0, episode);
      for (size_t at = 0; at < keys.size(); ++at) {
        const KeyEntry* key =
            index.find(HighwayHash::of(as_bytes(keys[at].name)), keys[at].takes_context);
        index.check(!key || key->kind <= kInt64List);
        int64_t* own = &out[2 * (at * episodes + episode)];
        own[0] = !key ? -1 : key->layout == CellLayout::kSteps ? 5 : int64_t(key->kind);
        own[1] = key ? key->count : 0;
      }
    }
  } catch (const IndexLost&) {
    return false;
  }
  return true;
}

}  // namespace shapewire
