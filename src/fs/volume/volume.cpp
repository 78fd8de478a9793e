#include "fs/volume/volume.h"

#include <fmt/core.h>

#include <bit>

#include "base/hash.h"
#include "fs/volume/snapshots.h"
#include "fs/volume/transaction.h"

namespace bigdir {
namespace {

// How `memory_bytes` is shared out. An eighth belongs to the layers above, and the node cache gets
// what is left.
struct Budget {
  explicit Budget(const VolumeOptions& options)
      : total(std::max(options.memory_bytes, kMinMemoryBytes)),
        dirty(std::clamp(options.dirty_bytes.value_or(std::min(total / 8, 128 * kMiB)), 64 * kKiB,
                         total / 4)),
        memtable(options.tuning.memtable_bytes.value_or(std::min(total / 16, 64 * kMiB))),
        dirhash(std::min(options.dirhash_max_bytes.value_or(total / 8 * 3), total / 16 * 7)),
        rest(total - total / 8 - dirty - 2 * memtable - dirhash),
        cache(options.tuning.cache_bytes.value_or(rest - std::min(rest / 2, kProgramBytes))) {}

  // Code, stacks and buffers.
  static constexpr uint64_t kProgramBytes = 16 * kMiB;

  uint64_t total;
  uint64_t dirty;
  uint64_t memtable;
  uint64_t dirhash;
  uint64_t rest;
  uint64_t cache;
};

IndexLimits index_limits(const VolumeOptions& options, bool can_store) {
  const uint64_t budget = Budget(options).dirhash;
  const VolumeTuning& tuning = options.tuning;
  // A table takes up to 24 bytes a name, and several must fit.
  const uint64_t table_names =
      std::clamp(std::bit_floor(budget / 128), tuning.min_run_names, tuning.max_table_names);
  return {budget,    tuning.min_run_names,      table_names,
          can_store, options.dirhash_min_bytes, tuning.verify_lookups};
}

Status check_cap(uint64_t cap_bytes) {
  if (cap_bytes == 0 || cap_bytes >= kMinCapBytes) return {};
  return Error(EINVAL, fmt::format("a volume's size must be at least {}M", kMinCapBytes / kMiB));
}

class EngineVolume final : public Volume {
 public:
  EngineVolume(std::unique_ptr<Engine> engine, const VolumeOptions& options,
               const Counters& counters)
      : engine_(std::move(engine)),
        name_index_(std::make_unique<NameIndex>(
            *engine_, index_limits(options, !engine_->read_only()), counters[kHashKey])),
        snapshots_(*engine_),
        read_only_(engine_->read_only()),
        generation_(keyed_hash("generation", counters[kHashKey])),
        holds_xattrs_(counters[kHoldsXattrs] != 0) {
    if (options.tuning.threads && !read_only_) name_index_->indexer().start();
  }

  Status run_view(ReadBody body) override {
    if (engine_ == nullptr) return Error(EBADF, "the volume is closed");
    return VolumeTransaction(*engine_, *name_index_, holds_xattrs_).view(body);
  }

  Status run_update(WriteBody body) override {
    if (engine_ == nullptr) return Error(EBADF, "the volume is closed");
    return VolumeTransaction(*engine_, *name_index_, holds_xattrs_).update(body);
  }

  Status read_located(const Locator& locator, std::span<char> into) override {
    const PageRead read{page_of(locator), 0, into};
    Pointer culprit;
    return read_pages(engine_->backend(), {&read, 1}, culprit);
  }

  Status sync() override { return engine_->sync(); }
  bool read_only() const override { return read_only_; }
  bool follows() const override { return engine_->follower() != nullptr; }
  Snapshots& snapshots() override { return snapshots_; }
  bool holds_xattrs() const override { return holds_xattrs_; }
  uint32_t generation() const override { return generation_; }
  Engine& engine() override { return *engine_; }

  Result<Usage> usage() override {
    // There is no limit on inodes but space.
    const Space space = TRY(engine_->space());
    const uint64_t free_inodes = space.free_bytes / kBytesPerInode;
    return Usage{space.total_bytes, space.free_bytes,
                 TRY(read_counters(*engine_))[kInodeCount] + free_inodes, free_inodes};
  }

  void report(Stats& stats) override {
    engine_->report(stats);
    const auto body = [&](kv::ReadTransaction& tx) {
      stats["space.inodes"] = tx.state().counters[kInodeCount];
      name_index_->report(tx, stats);
      return Status();
    };
    engine_->view(body).take();
  }

  void run_background_work() override {
    name_index_->indexer().run_background_work();
    engine_->run_background_work();
  }

  void begin_closing() override { engine_->begin_closing(); }

  Status close() override {
    begin_closing();
    name_index_->indexer().finish();
    Status closed = engine_->close();
    name_index_.reset();
    engine_.reset();
    return closed;
  }

  static Result<Counters> read_counters(Engine& engine) {
    Counters counters{};
    TRY(engine.view([&](kv::ReadTransaction& tx) {
      counters = tx.state().counters;
      return Status();
    }));
    return counters;
  }

 private:
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<NameIndex> name_index_;
  VolumeSnapshots snapshots_;
  const bool read_only_;
  const uint32_t generation_;
  std::atomic<bool> holds_xattrs_;
};

}  // namespace

Status create_volume(Backend& backend, const NewVolume& what, Environment& environment) {
  uint64_t segment_bytes = what.segment_bytes;
  if (segment_bytes == 0) {
    TRY(check_cap(what.cap_bytes));
    // A small volume needs small segments, or the few that are held in reserve would be most of it.
    segment_bytes = backend.traits().best_segment_bytes;
    if (what.cap_bytes != 0)
      segment_bytes = std::clamp(std::bit_floor(what.cap_bytes / 256), 128 * kKiB, segment_bytes);
  }
  Superblock superblock{.required_features = what.compress ? kFeatureZstd : 0,
                        .cap_bytes = what.cap_bytes};
  superblock.counters[kNextIno] = raw(kRootIno);
  superblock.counters[kHashKey] = environment.random();
  return Engine::create(backend, segment_bytes, superblock);
}

Result<std::unique_ptr<Volume>> open_volume(std::unique_ptr<Backend> backend,
                                            const VolumeOptions& options,
                                            Environment& environment) {
  TRY(check_cap(options.cap_bytes));
  const Budget budget(options);
  Counters crash_margins{};
  crash_margins[kNextIno] = options.tuning.ino_margin;
  const EngineSettings settings{
      .read_only = options.read_only || !options.snapshot.empty() || options.tolerate_damage,
      .snapshot = options.snapshot,
      .tolerate_damage = options.tolerate_damage,
      .follow = options.follow && options.snapshot.empty(),
      .cap_bytes = options.cap_bytes,
      .crash_margins = crash_margins,
      .cache_bytes = budget.cache,
      .dirty_bytes = budget.dirty,
      .memtable_bytes = budget.memtable,
      .node_bytes = options.tuning.node_bytes,
      .threads = options.tuning.threads};
  std::unique_ptr<Engine> engine = TRY(Engine::open(std::move(backend), settings, environment));
  const Counters counters = TRY(EngineVolume::read_counters(*engine));
  if (!has_sound_counters(counters)) return damaged("superblock").within(engine->name());
  return std::make_unique<EngineVolume>(std::move(engine), options, counters);
}

}  // namespace bigdir
