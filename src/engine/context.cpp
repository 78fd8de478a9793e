#include "engine/context.h"

#include <fmt/core.h>

#include "base/interrupt.h"
#include "base/lifetime.h"
#include "base/log.h"

namespace bigdir {

EngineContext::EngineContext(Backend& storage, EngineSettings chosen, Environment& world)
    : backend(storage),
      settings(std::move(chosen)),
      environment(world),
      cache(settings.cache_bytes),
      state{.active = std::make_unique<Memtable>(chunks),
            .pages = std::make_unique<DirtyPages>(chunks)} {}

Error EngineContext::fail(const Error& error) {
  {
    const Lock lock(mutex);
    if (state.failure) return error;
    state.failure = error;
  }
  // Only closing is ever interrupted, and it returns the error to its caller.
  if (!check_interrupt().ok()) return error;
  log_line(fmt::format("{}: {}; the volume is now read-only", backend.name(), error.message()));
  return error;
}

Status EngineContext::check_healthy() {
  const Lock lock(mutex);
  return state.failure ? Status(*state.failure) : Status();
}

bool EngineContext::is_first_report(const Pointer& pointer) {
  constexpr size_t kRemembered = 4096;
  const Lock lock(mutex);
  if (reported_.size() == kRemembered) reported_.clear();
  return reported_.insert({pointer.checksum, pointer.has_twin()}).second;
}

Error EngineContext::report_unreadable(const Pointer& pointer, const Error& error) {
  if (error.is(Error::kInterrupted, Error::kCancelled)) return error;
  const bool is_news = is_first_report(pointer);
  if (is_news && error.is(Error::kDamage)) ++damaged_blocks;
  if (is_news) log_line(fmt::format("{}: {}", backend.name(), error.message()));
  // Any other code would be taken for a fact about the caller's file.
  const bool is_about_storage = error.is(Error::kStale, Error::kTimedOut) || error.code() == EIO;
  return is_about_storage ? error : Error(EIO, error.message());
}

Result<NodeRef> EngineContext::node(const Pointer& pointer) {
  if (NodeRef cached = cache.find(pointer)) return cached;
  return stored_node(pointer);
}

Result<NodeRef> EngineContext::stored_node(const Pointer& pointer) {
  struct Buffer {
    std::string bytes;
  };
  ThreadScratch<Buffer> buffer;
  const Block block = TRY(read_block(backend, pointer, BlockKind::kNode, buffer->bytes));
  if (block.is_from_twin) {
    if (is_first_report(pointer.first_copy())) ++damaged_blocks;
    weak_nodes.add({block.owner, pointer});
  }
  return Node::parse(block.payload);
}

}  // namespace bigdir
