// Running a transaction, fetching what it misses, and making its changes.

#include "engine/transaction.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace bigdir::kv {
namespace {

// Far more blocks than most transactions need at once. One that needs more keeps more, or it would
// never end.
constexpr size_t kUsualFetched = 256;

}  // namespace

Status run(EngineContext& context, State& state, LockMode mode, Body body) {
  WriteTransaction tx(context, state, mode);
  const auto attempt = [&] {
    if (tx.is_exclusive()) {
      const Lock lock(context.mutex);
      return tx.attempt(body);
    }
    const SharedLock lock(context.mutex);
    return tx.attempt(body);
  };
  for (;;) {
    Status status = attempt();
    if (status.is(Error::kRestart)) {
      CHECK(!tx.changed_);
      if (tx.wants_exclusive_) tx.mode_ = LockMode::kExclusive;
      if (tx.deferred_io_) TRY(std::exchange(tx.deferred_io_, nullptr)());
      continue;
    }
    if (!status.ok() || tx.page_reads_.empty()) return status;
    CHECK(!tx.changed_);
    Pointer culprit;
    status = read_pages(context.backend, tx.page_reads_, culprit);
    if (status.ok()) return status;
    if (!tx.is_overtaken(status)) return context.report_unreadable(culprit, status.error());
  }
}

Status ReadTransaction::attempt(Body body) {
  const absl::Cleanup return_nodes = [this] {
    last_found_ = {};
    cache_.reset();
  };
  generation_ = context_.state.checkpoint.generation;
  page_reads_.clear();
  nodes_needed_ = 0;
  return body(static_cast<WriteTransaction&>(*this));
}

Result<WriteTransaction*> ReadTransaction::upgrade() {
  if (is_exclusive()) return static_cast<WriteTransaction*>(this);
  wants_exclusive_ = true;
  return restart();
}

Duration ReadTransaction::lifetime() const {
  if (state_.steady_until == Duration::max()) return Duration::max();
  return std::max(state_.steady_until - context_.environment.uptime(), Duration::zero());
}

Error ReadTransaction::restart(DeferredIo io) {
  deferred_io_ = std::move(io);
  return Error(Error::kRestart);
}

// Readers do not pin segments. If one is reused under a read, the checksum fails.
bool ReadTransaction::is_overtaken(const Status& failure) {
  if (context_.find_moved_tree && (failure.is(Error::kDamage) || failure.is(Error::kStale)))
    context_.find_moved_tree();
  const SharedLock lock(context_.mutex);
  return context_.state.checkpoint.generation != generation_;
}

const ReadTransaction::Fetched* ReadTransaction::fetched(const Pointer& pointer) const {
  const auto found = std::ranges::find(fetched_, pointer, &Fetched::pointer);
  return found == fetched_.end() ? nullptr : &*found;
}

Status ReadTransaction::fetch(const Pointer& pointer, BlockKind kind) {
  Fetched block{pointer};
  const Status status = [&]() -> Status {
    if (kind == BlockKind::kNode) {
      block.node = TRY(context_.stored_node(pointer));
      context_.cache.offer(pointer, block.node, continues_scan_);
      return {};
    }
    std::string buffer;
    block.page = TRY(read_block(context_.backend, pointer, kind, buffer)).payload;
    return {};
  }();
  if (!status.ok()) {
    if (is_overtaken(status)) return {};
    // The body meets the error where it needs the block, and may be able to do without.
    block.error = context_.report_unreadable(pointer, status.error());
  }
  fetched_.push_front(std::move(block));
  if (fetched_.size() > kUsualFetched + nodes_needed_) fetched_.pop_back();
  return {};
}

Result<const Node*> ReadTransaction::node(const Pointer& pointer) {
  ++nodes_needed_;
  // The newest first, so that a fetch and the attempt after it count as one use of the cache.
  if (!fetched_.empty() && fetched_.front().pointer == pointer && fetched_.front().node) {
    return fetched_.front().node.get();
  }
  if (const Node* cached = cache().find(pointer)) return cached;
  const Fetched* block = fetched(pointer);
  if (block == nullptr)
    return restart([this, pointer] { return fetch(pointer, BlockKind::kNode); });
  if (block->node) return block->node.get();
  return block->error.value_or(damaged("tree: a page stands for a node"));
}

Result<std::optional<std::string_view>> ReadTransaction::page(Key key) {
  const std::optional<Found> found = TRY(find(key));
  if (!found) return std::nullopt;
  if (found->is_dirty_page) return found->bytes;
  const Pointer pointer = TRY(parse_pointer(found->bytes));
  const Fetched* block = fetched(pointer);
  const auto keep = [&](std::string_view bytes) {
    block = &fetched_.emplace_back(Fetched{.pointer = pointer, .page = std::string(bytes)});
  };
  if (block == nullptr) context_.page_cache.find(key, pointer, keep);
  if (block == nullptr) {
    return restart([this, key, pointer]() -> Status {
      TRY(fetch(pointer, BlockKind::kPage));
      // If the write leaves it as it is, no commit will put it there.
      if (const Fetched* read = fetched(pointer); read != nullptr && !read->error)
        context_.page_cache.insert(key, pointer, read->page);
      return {};
    });
  }
  if (block->error) return *block->error;
  if (block->page.size() > max_bytes(key)) return damaged("page: it is too long");
  return block->page;
}

Result<std::optional<Pointer>> ReadTransaction::page_pointer(Key key) {
  const std::optional<Found> found = TRY(find(key));
  if (!found || found->is_dirty_page) return std::nullopt;
  return TRY(parse_pointer(found->bytes));
}

Result<uint64_t> ReadTransaction::page_footprint(Key key) {
  const std::optional<Found> found = TRY(find(key));
  if (!found) return 0;
  return found->is_dirty_page ? found->bytes.size() : TRY(parse_pointer(found->bytes)).length;
}

void WriteTransaction::apply(const LogRecord& record, Logged logged) {
  changed_ = true;
  state_.active->apply(record, logged);
}

void WriteTransaction::put(Key key, std::string_view value, Logged logged) {
  apply({LogRecord::Op::kPut, key, value}, logged);
}

void WriteTransaction::insert(Key key, std::string_view value) {
  apply({LogRecord::Op::kInsert, key, value}, Logged::kYes);
}

void WriteTransaction::erase(Key key) {
  if (is_page(key)) state_.pages->erase(key);
  apply({LogRecord::Op::kErase, key}, Logged::kYes);
}

void WriteTransaction::erase(KeyRange range, Logged logged) {
  if (is_page(range.begin)) state_.pages->erase(range);
  apply({.op = LogRecord::Op::kEraseRange, .key = range.begin, .end = range.end}, logged);
}

void WriteTransaction::write_page(Key key, std::string_view old, size_t offset,
                                  std::string_view bytes, Spacing spacing) {
  changed_ = true;
  state_.active->set_dirty_page(key, state_.pages->write(key, old, offset, bytes), spacing);
}

}  // namespace bigdir::kv
