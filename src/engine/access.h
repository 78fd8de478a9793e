#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "engine/context.h"
#include "engine/page_reads.h"

namespace bigdir {

// Sole use of the engine's ordered map, for one atomic step.
//
// No read ever waits: one that would returns kRestart, which the step passes up. Changes need no
// reads and cannot fail. They come last, so that a step can always be run again.
class Access {
 public:
  using Step = absl::FunctionRef<Status(Access&)>;
  // Returns whether to go on. It may read, but not change anything.
  using Visitor = absl::FunctionRef<Result<bool>(Key, std::string_view value)>;

  // Runs `step` under the lock until it has no more need to restart.
  static Status run(EngineContext& context, Step step);
  // The same for another state than the context's, to read only.
  static Status run(EngineContext& context, State& state, Step step);

  // The value is valid until the next change, or the next read of the same kind of key.
  Result<std::optional<std::string_view>> get(Key key);
  // For pages, only the keys mean anything. If there is a place for `damage`, the scan puts that
  // there and goes on with the records that can be read.
  Status scan(KeyRange range, Visitor visit, Status* damage = nullptr);

  // A page's bytes, valid for the whole step, or nothing for a hole.
  Result<std::optional<std::string_view>> page(Key key);
  // Reads consecutive pages, from `skip` bytes into the first. Those that are not in memory arrive
  // after the lock is released, by the time that `run` returns.
  Status read(Key first, size_t skip, std::span<char> into);
  // Where a page is stored, unless it is dirty or a hole.
  Result<std::optional<Pointer>> page_pointer(Key key);
  // About how many bytes a page takes up. Zero for a hole.
  Result<uint64_t> page_footprint(Key key);

  // The error that ends this try. `errand`, if any, is then run without the lock.
  Error restart(std::function<Status()> errand = nullptr);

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

  // How long what this step reads stays true, unless another step here changes it.
  Duration lifetime() const;
  State& state() { return state_; }
  Counters& counters() { return state_.counters; }

  // What admission has already done for this step.
  struct Ticket {
    bool paced = false;
    bool may_use_reserve = false;
    uint64_t spare_bytes = 0;  // How far the step could grow the volume, whatever its intent.
  };
  Ticket& ticket() { return ticket_; }

 private:
  struct Found {
    std::string_view bytes;
    bool is_dirty_page;
  };
  using FoundVisitor = absl::FunctionRef<Result<bool>(Key, const Found&)>;

  // A block that an errand went for. Holding it here means that the next try cannot miss it again.
  struct Fetched {
    Pointer pointer;
    NodeRef node;
    std::string page;
    std::optional<Error> error;
  };

  Access(EngineContext& context, State& state) : context_(context), state_(state) {}

  Result<std::optional<Found>> find(Key key);
  Status scan_layers(KeyRange range, FoundVisitor visit, Status* damage = nullptr);
  std::optional<Key> hidden_until(Key key) const;
  Result<const Leaf*> leaf_for(Key key);
  Result<NodeRef> node(const Pointer& pointer);
  const Fetched* fetched(const Pointer& pointer) const;
  Status fetch(const Pointer& pointer, BlockKind kind);
  // Whether a checkpoint since the last try may have freed what that try pointed to.
  bool overtaken();
  void apply(const LogRecord& record, Logged logged);

  EngineContext& context_;
  State& state_;
  Generation generation_{};
  bool changed_ = false;
  Ticket ticket_;
  std::function<Status()> errand_;
  std::list<Fetched> fetched_;
  size_t nodes_needed_ = 0;  // By the last try.
  PageReads page_reads_;
};

}  // namespace bigdir
