#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>

#include "client/lib/sample_index.h"
#include "client/lib/shared.h"

#include "bigdir/dataset.h"

namespace bigdir {

// What it takes to read one sample.
struct SampleRecord {
  absl::InlinedVector<Locator, 1> pages;  // All or none. Without them the tree is asked.
  Ino ino = kNoIno;  // kNoIno unless it is, or leads to, a regular file of under 4 GiB.
  std::string_view name;
  uint32_t directory = 0;
  uint32_t size = 0;
};

// The records of consecutive samples, with their names.
struct SampleList {
  std::vector<SampleRecord> records;
  std::vector<char> names;
};

// Remembers the records that reads by index have needed, a group at a time, since the tree gives a
// group for the price of a few. It never evicts, which is optimal for repeated passes. It takes no
// locks, so a child of fork goes on with it.
class SampleCache {
 public:
  static constexpr uint64_t kGroupSamples = 64;

  SampleCache(uint64_t samples, uint64_t budget_bytes);

  // Null if it is not known.
  const SampleRecord* find(uint64_t index) const;
  bool has_room_for(uint64_t index) const;
  // `group` is the one that holds `index`.
  const SampleRecord& add(uint64_t index, std::unique_ptr<SampleList> group);

 private:
  struct Slot {
    std::atomic<const SampleRecord*> records = nullptr;
    std::unique_ptr<SampleList> owner;  // Set by the thread that has set `records`.
  };

  std::vector<Slot> slots_;
  std::atomic<int64_t> free_bytes_;
};

inline namespace v2 {

// Any thread may call.
struct Dataset::State {
  State(std::shared_ptr<Volume::Shared> opened, std::string_view top, SampleIndex samples);

  // Replaces `into` with the records from `first` up to `end`.
  Status list(Session& session, uint64_t first, uint64_t end, bool locates, SampleList& into) const;
  // Sets the path as soon as it is known, so that an error can name it.
  Status read(Session& session, uint64_t number, Sample& into);
  // Reads the contents of all that have an inode, end to end, in as few requests as possible.
  static Status read_together(Session& session, std::span<const SampleRecord> records,
                              std::span<char> into);
  // Throws, for the sample at `sample_path` if that is known.
  [[noreturn]] void fail(const Error& error, std::string_view sample_path = {}) const;

  const std::shared_ptr<Volume::Shared> shared;
  const std::string path;
  const SampleIndex index;
  uint64_t typical_bytes = 0;  // Set before it is shared.
  SampleCache cache;
};

}  // namespace v2
}  // namespace bigdir
