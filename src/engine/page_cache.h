#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <list>

#include "base/mutex.h"
#include "base/stats.h"
#include "engine/segment/key.h"
#include "engine/segment/pointer.h"

namespace bigdir {

// The stored pages that were last changed in part, as a database's are. The next change will need
// the rest of such a page, and should not have to read it back. Any thread may call.
class PageCache {
 public:
  // It holds nothing until it is given memory.
  void set_capacity(uint64_t bytes);
  // Replaces any earlier version.
  void insert(Key key, const Pointer& pointer, std::string_view bytes);
  // Calls `use` with the page, if that very version is here.
  bool find(Key key, const Pointer& pointer, absl::FunctionRef<void(std::string_view)> use) {
    return bytes_.load(std::memory_order_relaxed) > 0 && search(key, pointer, use);
  }
  void clear();
  void report(Stats& stats);

 private:
  struct Page {
    Key key;
    Pointer pointer;
    std::string bytes;

    uint64_t memory_bytes() const;
  };
  using Pages = std::list<Page>;

  bool search(Key key, const Pointer& pointer, absl::FunctionRef<void(std::string_view)> use);
  void remove(Pages::iterator page) REQUIRES(mutex_);
  void shrink_to(uint64_t bytes) REQUIRES(mutex_);

  Mutex mutex_;
  uint64_t capacity_bytes_ GUARDED_BY(mutex_) = 0;
  Pages pages_ GUARDED_BY(mutex_);  // The oldest first.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Pages::iterator> places_ GUARDED_BY(mutex_);
  uint64_t hits_ GUARDED_BY(mutex_) = 0;
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace bigdir
