#pragma once

#include <concepts>
#include <memory>

#include "engine/follower.h"
#include "engine/transaction.h"
#include "engine/writer.h"

namespace bigdir {

// A durable ordered map of short records and of pages, which knows nothing of files. After a crash
// it shows a prefix of its updates, with all that came before the last sync. Any thread may call.
class Engine {
 public:
  static Result<std::unique_ptr<Engine>> open(std::unique_ptr<Backend> backend,
                                              const EngineSettings& settings,
                                              Environment& environment);

  // These run `body` as a transaction. Views run side by side, and an update runs alone.
  Status view(const std::invocable<kv::ReadTransaction&> auto& body) {
    return run(kv::LockMode::kShared, body);
  }
  Status update(kv::Body body) { return run(kv::LockMode::kExclusive, body); }
  // An update calls this before it changes anything. `bytes` is its pages and long records.
  Status admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
    return writer_ ? writer_->admit(tx, bytes, intent) : Error(EROFS);
  }
  Status sync() { return writer_ ? writer_->sync() : Status(); }
  // Makes the next opener wait instead of failing, and bounds the wait for an outage. Call it
  // before any long work that leads up to `close`.
  void begin_closing();
  // To destroy it without this is like a crash.
  Status close();

  // Oldest first.
  std::vector<Snapshot> snapshots() { return writer_ ? writer_->snapshots() : snapshots_; }

  const std::string& name() const { return backend_->name(); }
  Backend& backend() { return *backend_; }
  // Null if it is read-only.
  Writer* writer() { return writer_.get(); }
  // Null unless it follows a writer elsewhere.
  Follower* follower() { return follower_.get(); }
  bool read_only() const { return writer_ == nullptr; }
  bool defers_housekeeping() { return context_.peek(&State::is_unchanged_copy); }
  bool compresses() const { return compresses_; }
  // Whether it is best to write whole runs of pages as extents.
  bool forms_extents() const {
    return compresses_ &&
           backend_->segment_bytes() >= context_.settings.min_segment_bytes_for_extents;
  }
  Result<Space> space() { return writer_ ? writer_->space() : Space{stored_bytes_, 0}; }
  // How much more than its share of the cache the usage table took at the start.
  uint64_t excess_memory_bytes() const { return excess_memory_bytes_; }
  // Lets it cache pages in memory that the caller has no use for at present.
  void lend_memory(uint64_t bytes) { context_.page_cache.set_capacity(bytes); }
  void report(Stats& stats);

 private:
  Engine(std::unique_ptr<Backend> backend, const EngineSettings& settings, Environment& environment)
      : backend_(std::move(backend)), context_(*backend_, settings, environment) {}
  Status start();
  Status run(kv::LockMode mode, kv::Body body) {
    return follower_ ? follower_->run(mode, body) : kv::run(context_, mode, body);
  }

  const std::unique_ptr<Backend> backend_;
  EngineContext context_;
  std::unique_ptr<Writer> writer_;
  std::unique_ptr<Follower> follower_;
  bool compresses_ = false;
  uint64_t excess_memory_bytes_ = 0;
  // What a read-only engine keeps of the usage table.
  std::vector<Snapshot> snapshots_;
  uint64_t stored_bytes_ = 0;
};

}  // namespace bigdir
