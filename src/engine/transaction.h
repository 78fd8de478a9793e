#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <list>
#include <optional>

#include "engine/context.h"
#include "engine/page_reads.h"

// Transactions on the engine's ordered map of keys to values.
//
// One runs under the engine's lock, so it never waits: a read that would, fails with kRestart. The
// body passes that up, the I/O is done without the lock, and the body runs again. Changes need no
// reads and cannot fail. They come last, so a restart has nothing to roll back.
namespace bigdir::kv {

class WriteTransaction;

enum class LockMode : bool { kShared, kExclusive };
enum class Holes : bool { kZero, kLeave };
using Body = absl::FunctionRef<Status(WriteTransaction&)>;

// Runs `body` on `state` until it needs no more restarts. With kShared it may only read.
Status run(EngineContext& context, State& state, LockMode mode, Body body);

// What it returns is valid until the next change, or the end of this attempt.
class ReadTransaction {
 public:
  // Returns whether to go on. It may read, but not change anything.
  using Visitor = absl::FunctionRef<Result<bool>(Key, std::string_view value)>;
  using DeferredIo = std::function<Status()>;

  Result<std::optional<std::string_view>> get(Key key, bool* is_dirty_page = nullptr);
  // For pages, only the keys mean anything. If there is a place for `damage`, the scan puts that
  // there and goes on with the records that can be read.
  Status scan(KeyRange range, Visitor visit, Status* damage = nullptr);

  // A page's bytes, or nothing for a hole. They outlast changes.
  Result<std::optional<std::string_view>> page(Key key);
  // Reads consecutive pages, from `skip` bytes into the first. Those that are not in memory are
  // read after the lock is released, before `run` returns.
  Status read(Key first, size_t skip, std::span<char> into, Holes holes = Holes::kZero);
  // Where a page is stored, unless it is dirty or a hole.
  Result<std::optional<Pointer>> page_pointer(Key key);
  // About how many bytes a page takes up. Zero for a hole.
  Result<uint64_t> page_footprint(Key key);

  // The error that ends this attempt. `io`, if any, then runs without the lock.
  Error restart(DeferredIo io = nullptr);
  // For changing what is Guarded. If the lock is shared, it restarts with the lock exclusive.
  Result<WriteTransaction*> upgrade();
  bool is_exclusive() const { return mode_ == LockMode::kExclusive; }

  // How long what it reads stays true, unless this process changes it.
  Duration lifetime() const;
  const State& state() const { return state_; }

 protected:
  ReadTransaction(EngineContext& context, State& state, LockMode mode)
      : state_(state), context_(context), mode_(mode) {}

  State& state_;
  bool changed_ = false;

 private:
  friend Status run(EngineContext& context, State& state, LockMode mode, Body body);

  struct Found {
    std::string_view bytes;
    bool is_dirty_page;
  };

  // A block that deferred I/O has read. It is kept here so that no later attempt can miss it.
  struct Fetched {
    Pointer pointer;
    NodeRef node;
    std::string page;
    std::optional<Error> error;
  };

  Status attempt(Body body) REQUIRES_SHARED(context_.mutex);
  Result<std::optional<Found>> find(Key key);
  template <class Visit>
  Status scan_layers(KeyRange range, Visit visit, Status* damage);
  Result<Leaf> leaf_for(Key key);
  const NodeCache::Reader& cache() { return cache_ ? *cache_ : cache_.emplace(context_.cache); }
  Result<const Node*> node(const Pointer& pointer);
  const Fetched* fetched(const Pointer& pointer) const;
  Status fetch(const Pointer& pointer, BlockKind kind);
  // Whether a checkpoint since the last attempt may have freed what that one pointed to.
  bool is_overtaken(const Status& failure);

  EngineContext& context_;
  LockMode mode_;  // Changes only between attempts.
  bool wants_exclusive_ = false;
  bool continues_scan_ = false;  // The last leaf that it sought follows the one before.
  // These two last for one attempt. Many attempts need only the memtables.
  std::optional<NodeCache::Reader> cache_;
  struct {
    const Node* node = nullptr;
    KeyRange range;
  } last_found_;
  Generation generation_{};
  DeferredIo deferred_io_;
  std::list<Fetched> fetched_;
  size_t nodes_needed_ = 0;  // By the last attempt.
  PageReads page_reads_;
};

class WriteTransaction final : public ReadTransaction {
 public:
  void put(Key key, std::string_view value, Logged logged = Logged::kYes);
  // Like `put`, for a key that is known to be absent.
  void insert(Key key, std::string_view value);
  void erase(Key key);
  void erase(KeyRange range, Logged logged = Logged::kYes);
  // See DirtyPages::write.
  void write_page(Key key, std::string_view old, size_t offset, std::string_view bytes,
                  Spacing spacing = Spacing::kClose);
  // Has the page that was just written take its full length, in a compressed volume too.
  void keep_uncompressed(Key key) { state_.pages->keep_uncompressed(key); }

  State& state() { return state_; }
  Counters& counters() { return state_.counters; }

  // What admission has already done for this transaction.
  struct Ticket {
    bool throttled = false;
    bool has_asked_host = false;
    bool may_use_reserve = false;
    uint64_t spare_bytes = 0;  // Free space beyond the whole reserve.
  };
  Ticket& ticket() { return ticket_; }

 private:
  friend Status run(EngineContext& context, State& state, LockMode mode, Body body);

  WriteTransaction(EngineContext& context, State& state, LockMode mode)
      : ReadTransaction(context, state, mode) {}
  void apply(const LogRecord& record, Logged logged);

  Ticket ticket_;
};

// The same for the current state.
inline Status run(EngineContext& context, LockMode mode, Body body) {
  State* current = &context.state;  // Not touched until the lock is held.
  return run(context, *current, mode, body);
}

// State in memory that must change together with the map, and so shares its lock. It can be reached
// only through a transaction, and changed only through one that writes.
template <class T>
class Guarded {
 public:
  template <class... Arguments>
  explicit Guarded(Arguments&&... arguments) : value_(std::forward<Arguments>(arguments)...) {}

  const T& in(const ReadTransaction& /*proof*/) const { return value_; }
  T& in(WriteTransaction& /*proof*/) { return value_; }

 private:
  T value_;
};

}  // namespace bigdir::kv
