#include "engine/engine.h"

#include <algorithm>

#include "engine/writer.h"

namespace bigdir {

Engine::Engine(std::unique_ptr<Backend> backend, const EngineSettings& settings,
               Environment& environment)
    : backend_(std::move(backend)), context_(*backend_, settings, environment) {}

Engine::~Engine() = default;

Status Engine::create(Backend& backend, uint64_t segment_bytes, const Superblock& superblock) {
  backend.format(segment_bytes);
  const Status written = backend.write_superblock(encode_superblock(superblock));
  return written.ok() ? written : written.error().within(backend.name());
}

Result<std::unique_ptr<Engine>> Engine::open(std::unique_ptr<Backend> backend,
                                             const EngineSettings& settings,
                                             Environment& environment) {
  CHECK(settings.read_only || (settings.snapshot.empty() && !settings.tolerate_damage));
  std::unique_ptr<Engine> engine(new Engine(std::move(backend), settings, environment));
  const Status started = engine->start();
  if (!started.ok()) return started.error().within(engine->name());
  return engine;
}

Status Engine::start() {
  Recovered recovered = TRY(recover(context_));
  losses_ = recovered.losses;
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
  writer_ = std::make_unique<Writer>(context_, std::move(recovered));
  return writer_->open();
}

Result<Writer*> Engine::writer() {
  if (read_only()) return Error(EROFS);
  return writer_.get();
}

Status Engine::admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
  return read_only() ? Error(EROFS) : writer_->admit(tx, bytes, intent);
}

Status Engine::sync() { return read_only() ? Status() : writer_->sync(); }

void Engine::run_background_work() {
  if (!read_only()) writer_->run_background_work();
}

Status Engine::checkpoint() { return TRY(writer())->checkpoint(); }

Status Engine::compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on) {
  return TRY(writer())->compact(go_on);
}

void Engine::begin_closing() {
  backend_->begin_closing();
  if (!read_only()) writer_->begin_closing();
}

Status Engine::close() {
  begin_closing();
  const Status closed = read_only() ? Status() : writer_->close();
  return closed.ok() ? closed : closed.error().within(name());
}

Status Engine::create_snapshot(const std::string& name) {
  return TRY(writer())->create_snapshot(name);
}
Status Engine::delete_snapshot(const std::string& name) {
  return TRY(writer())->delete_snapshot(name);
}
std::vector<Snapshot> Engine::snapshots() {
  return read_only() ? snapshots_ : writer_->snapshots();
}

Result<Space> Engine::space() {
  if (read_only()) return Space{stored_bytes_, 0};
  uint64_t total = writer_->allocated_bytes() + TRY(backend_->free_bytes());
  if (writer_->cap_bytes() != 0) total = std::min(total, writer_->cap_bytes());
  return Space{total, total - std::min(total, writer_->taken_bytes())};
}

void Engine::report(Stats& stats) {
  backend_->report(stats);
  context_.cache.report(stats);
  if (!read_only()) writer_->report(stats);
  if (follower_) follower_->report(stats);
  const Lock lock(context_.mutex);
  const State& state = context_.state;
  stats["dirty.bytes"] = state.dirty_bytes();
  stats["memtable.bytes"] =
      state.active->memory_bytes() + (state.frozen ? state.frozen->memory_bytes() : 0);
  stats["space.tree_bytes"] = state.checkpoint.tree_bytes;
}

}  // namespace bigdir
