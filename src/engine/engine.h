#pragma once

#include <concepts>
#include <memory>

#include "engine/follower.h"
#include "engine/intent.h"
#include "engine/transaction.h"
#include "engine/usage_table.h"

namespace bigdir {

class Writer;

struct Space {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// A durable ordered map of short records and of pages, which knows nothing of files. After a crash
// it shows a prefix of its updates, with all that came before the last sync. Any thread may call.
class Engine {
 public:
  // Writes the superblock of an empty volume to a backend that was just created.
  static Status create(Backend& backend, uint64_t segment_bytes, const Superblock& superblock);
  static Result<std::unique_ptr<Engine>> open(std::unique_ptr<Backend> backend,
                                              const EngineSettings& settings,
                                              Environment& environment);
  // Without `close`, this is as a crash.
  ~Engine();

  // These run `body` as a transaction. Views run side by side, and an update runs alone.
  Status view(const std::invocable<kv::ReadTransaction&> auto& body) {
    return run(kv::LockMode::kShared, body);
  }
  Status update(kv::Body body) { return run(kv::LockMode::kExclusive, body); }
  // An update calls this before it changes anything. `bytes` is its pages and long records.
  Status admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent);
  Status sync();
  // Does the background work that is due, for an engine without threads.
  void run_background_work();
  Status checkpoint();
  // Empties every segment that has dead space, for as long as `go_on` agrees. In a file, no dead
  // byte is left but in segments that snapshots hold.
  Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on);
  // Tells the next user to wait, and bounds the wait for an outage.
  // Call it before any long work that leads up to `close`.
  void begin_closing();
  Status close();

  Status create_snapshot(const std::string& name);
  Status delete_snapshot(const std::string& name);
  // Oldest first.
  std::vector<Snapshot> snapshots();

  const std::string& name() const { return backend_->name(); }
  Backend& backend() { return *backend_; }
  // Null unless it follows a writer elsewhere.
  Follower* follower() { return follower_.get(); }
  bool read_only() const { return writer_ == nullptr; }
  // See Recovered.
  const std::vector<std::string>& losses() const { return losses_; }
  Result<Space> space();
  void report(Stats& stats);

 private:
  Engine(std::unique_ptr<Backend> backend, const EngineSettings& settings,
         Environment& environment);
  Status start();
  Status run(kv::LockMode mode, kv::Body body) {
    return follower_ ? follower_->run(mode, body) : kv::run(context_, mode, body);
  }
  Result<Writer*> writer();

  const std::unique_ptr<Backend> backend_;
  EngineContext context_;
  std::unique_ptr<Writer> writer_;
  std::unique_ptr<Follower> follower_;
  std::vector<std::string> losses_;
  // What a read-only engine keeps of the usage table.
  std::vector<Snapshot> snapshots_;
  uint64_t stored_bytes_ = 0;
};

}  // namespace bigdir
