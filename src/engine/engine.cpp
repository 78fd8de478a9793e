#include "engine/engine.h"

#include <algorithm>

#include "engine/copy.h"

namespace bigdir {

Result<std::unique_ptr<Engine>> Engine::open(std::unique_ptr<Backend> backend,
                                             const EngineSettings& settings,
                                             Environment& environment) {
  CHECK(settings.read_only || (settings.snapshot.empty() && !settings.tolerate_damage));
  std::unique_ptr<Engine> engine(new Engine(std::move(backend), settings, environment));
  TRY(engine->backend().named(engine->start()));
  return engine;
}

Status Engine::start() {
  Recovered recovered = TRY(recover(context_));
  compresses_ = recovered.superblock.codec() != Codec::kNone;
  if (context_.settings.read_only) {
    snapshots_ = recovered.usage_table.list_snapshots();
    for (const auto& [slot, segment] : recovered.usage_table.segments())
      stored_bytes_ += segment.used_bytes();
    if (backend_->traits().poll_gap > Duration::zero() && context_.settings.follow) {
      follower_ = std::make_unique<Follower>(context_, recovered.superblock);
    }
    return {};
  }
  if (!recovered.superblock.closed_cleanly) {
    Counters& counters = recovered.superblock.counters;
    std::ranges::transform(counters, context_.settings.crash_margins, counters.begin(),
                           std::plus());
    const Lock lock(context_.mutex);
    context_.state.counters = counters;
  }
  if (is_unchanged_copy(recovered.superblock)) {
    const Lock lock(context_.mutex);
    context_.state.is_unchanged_copy = true;
  }
  const uint64_t table_bytes = recovered.usage_table.memory_bytes();
  excess_memory_bytes_ = table_bytes - context_.cache.leave_room(table_bytes);
  writer_ = std::make_unique<Writer>(context_, recovered);
  return writer_->open(recovered);
}

void Engine::begin_closing() {
  backend_->begin_closing();
  if (!read_only()) writer_->begin_closing();
}

Status Engine::close() {
  begin_closing();
  return read_only() ? Status() : backend_->named(writer_->close());
}

void Engine::report(Stats& stats) {
  backend_->report(stats);
  context_.cache.report(stats);
  context_.page_cache.report(stats);
  if (!read_only()) writer_->report(stats);
  if (follower_) follower_->report(stats);
  const Lock lock(context_.mutex);
  const State& state = context_.state;
  stats["backend.damaged_blocks"] = context_.damaged_blocks;
  stats["commit.failed"] = state.failure ? 1 : 0;
  stats["dirty.bytes"] = state.dirty_bytes();
  stats["memtable.bytes"] =
      state.memtable_bytes() + (state.frozen ? state.frozen->memory_bytes() : 0);
  stats["space.tree_bytes"] = state.checkpoint.tree_bytes;
}

}  // namespace bigdir
