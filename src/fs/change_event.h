#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string_view>

#include "fs/caller.h"

namespace bigdir {

// Something that a cache of a filesystem's replies must drop.
struct Change {
  enum class Kind : uint8_t {
    kAttributes,  // Extended ones included.
    kContents,    // And attributes.
    // The rest concern `name` in the directory `ino`.
    kEntry,         // It was added, removed or replaced. Implies the directory's attributes.
    kEntryStale,    // It may have changed elsewhere, and must be looked up again.
    kEntryEvicted,  // A proxy wants the lookup count back that came with it.
  };

  Kind kind;
  Ino ino;
  std::string_view name;
};

// What one transaction changed. A local filesystem leaves out inodes that have no lookup count,
// other than the root, and the names in them: nobody can have cached those.
struct ChangeEvent {
  Client client = Client::kDirect;
  std::span<const Change> changes;
};

class ChangeSubscriber {
 public:
  // Called by the thread that made the change, before its call returns. A local filesystem holds no
  // lock then, and raises no event for Client::kKernel. Only kContents may wait for other calls.
  virtual void on_change(const ChangeEvent& event) = 0;
  // The same after every change of a local filesystem, by any client and to any inode.
  virtual void on_update() {}
  // Returns once the changes so far have taken effect. It may wait for other calls.
  virtual void flush() {}

 protected:
  ~ChangeSubscriber() = default;
};

// A filesystem's subscriber, if it has one. Any thread may call.
class ChangeFeed {
 public:
  // Null unsubscribes, and returns once no call to the old subscriber is under way.
  void subscribe(ChangeSubscriber* subscriber) {
    const std::unique_lock lock(mutex_);
    subscriber_ = subscriber;
  }
  bool has_subscriber() const { return subscriber_ != nullptr; }

  void raise(const ChangeEvent& event) {
    const std::shared_lock lock(mutex_);
    if (has_subscriber()) subscriber_.load()->on_change(event);
  }
  void raise(const Change& change) { raise(ChangeEvent{.changes = {&change, 1}}); }
  void note_update() {
    if (!has_subscriber()) return;
    const std::shared_lock lock(mutex_);
    if (has_subscriber()) subscriber_.load()->on_update();
  }
  void flush() {
    const std::shared_lock lock(mutex_);
    if (has_subscriber()) subscriber_.load()->flush();
  }

 private:
  std::shared_mutex mutex_;  // Guards no data: it makes `subscribe` wait for `raise`.
  std::atomic<ChangeSubscriber*> subscriber_ = nullptr;
};

}  // namespace bigdir
