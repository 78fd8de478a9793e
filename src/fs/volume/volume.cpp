#include "fs/volume/volume.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <bit>

#include "base/hash.h"
#include "base/log.h"
#include "base/size.h"
#include "engine/encryption.h"
#include "engine/sharing.h"
#include "fs/volume/gate.h"
#include "fs/volume/transaction.h"

namespace bigdir {
namespace {

uint64_t dirhash_bytes(const VolumeOptions& options) {
  const uint64_t total = std::max(options.memory_bytes, kMinMemoryBytes);
  return std::min(options.dirhash_max_bytes.value_or(total / 8 * 3), max_dirhash_bytes(total));
}

// Shares out `memory_bytes`. An eighth belongs to the layers above, and the node cache gets what is
// left.
EngineSettings engine_settings(const VolumeOptions& options, const BackendTraits& traits) {
  constexpr uint64_t kProgramBytes = 16 * kMiB;  // Code, stacks and buffers.
  const VolumeTuning& tuning = options.tuning;
  const uint64_t total = std::max(options.memory_bytes, kMinMemoryBytes);
  const uint64_t dirty = std::clamp(options.dirty_bytes.value_or(std::min(total / 8, 128 * kMiB)),
                                    64 * kKiB, max_dirty_bytes(total));
  const uint64_t memtable = tuning.memtable_bytes.value_or(std::min(total / 16, kMaxMemtableBytes));
  const uint64_t rest = total - total / 8 - dirty - 2 * memtable - dirhash_bytes(options);
  Counters crash_margins{};
  crash_margins[kNextIno] = tuning.ino_margin;
  return {.read_only = options.read_only || !options.snapshot.empty(),
          .snapshot = options.snapshot,
          .follow = options.follow && options.snapshot.empty(),
          .cap_bytes = options.cap_bytes,
          .crash_margins = crash_margins,
          .cache_bytes = tuning.cache_bytes.value_or(rest - std::min(rest / 2, kProgramBytes)),
          .dirty_bytes = dirty,
          .memtable_bytes = memtable,
          .node_bytes = tuning.node_bytes,
          .metadata_copies = traits.appends && tuning.mirrors_metadata ? 2U : 1U,
          .node_codec = tuning.compresses_nodes ? Codec::kZstd : Codec::kNone,
          .min_segment_bytes_for_extents = tuning.min_segment_bytes_for_extents,
          .threads = tuning.threads};
}

// What the usage table of a very large volume leaves to the name indexes: at least a quarter.
uint64_t index_budget(const VolumeOptions& options, const Engine& engine) {
  const uint64_t share = dirhash_bytes(options);
  const uint64_t taken = std::min(engine.excess_memory_bytes(), share / 4 * 3);
  if (const uint64_t beyond = engine.excess_memory_bytes() - taken; beyond > 0) {
    log_line(fmt::format("{}: the table of its segments takes {} more than memory= allows",
                         engine.name(), format_size(beyond)));
  }
  return share - taken;
}

IndexLimits index_limits(const VolumeOptions& options, const Engine& engine) {
  const uint64_t budget = index_budget(options, engine);
  const bool can_store = !engine.read_only();
  const VolumeTuning& tuning = options.tuning;
  // A table takes up to 26 bytes a name, and several must fit.
  const uint64_t table_names =
      std::clamp(std::bit_floor(budget / 128), tuning.min_run_names, tuning.max_table_names);
  return {budget,    tuning.min_run_names,      table_names,
          can_store, options.dirhash_min_bytes, tuning.verify_lookups};
}

Status check_cap(uint64_t cap_bytes) {
  if (cap_bytes == 0 || cap_bytes >= kMinCapBytes) return {};
  return Error(EINVAL, fmt::format("a volume's size must be at least {}M", kMinCapBytes / kMiB));
}

// These need no quoting in a shell, a list of mount options, or JSON.
bool suits_snapshot_name(char c) {
  return absl::ascii_isalnum(c) || std::string_view("._-+:@").find(c) != std::string_view::npos;
}

std::vector<SnapshotInfo> describe_snapshots(const UsageTable& usage_table) {
  std::vector<SnapshotInfo> list;
  for (Snapshot& snapshot : usage_table.list_snapshots()) {
    if (snapshot.is_hidden()) continue;
    std::ranges::replace_if(snapshot.name, std::not_fn(suits_snapshot_name), '?');
    list.push_back({std::move(snapshot.name), snapshot.created});
  }
  return list;
}

class EngineVolume final : public Volume,
                           private Snapshots,
                           private Maintenance,
                           private Following {
 public:
  EngineVolume(std::unique_ptr<Engine> engine, const VolumeOptions& options,
               const Counters& counters)
      : engine_(std::move(engine)),
        name_index_(std::make_unique<NameIndex>(*engine_, index_limits(options, *engine_),
                                                counters[kHashKey])),
        read_only_(engine_->read_only()),
        generation_(keyed_hash("generation", counters[kHashKey])),
        holds_xattrs_(counters[kHoldsXattrs] != 0) {
    if (options.tuning.threads && !read_only_) name_index_->indexer().start();
  }

  Status run_view(ReadBody body) override {
    if (engine_ == nullptr) return Error(EBADF, "the volume is closed");
    TRY(gate_.pass_view());
    return VolumeTransaction(*engine_, *name_index_, holds_xattrs_).view(body);
  }

  Status run_update(WriteBody body) override {
    if (engine_ == nullptr) return Error(EBADF, "the volume is closed");
    return gate_.pass_update(
        [&] { return VolumeTransaction(*engine_, *name_index_, holds_xattrs_).update(body); });
  }

  Status read_located(std::span<const Locator> pages, std::span<char> into) override {
    Follower* const follower = engine_->follower();
    const auto view = static_cast<uint32_t>(follower != nullptr ? follower->view() : 0);
    absl::InlinedVector<PageRead, 16> reads;
    for (const Locator& page : pages) {
      if (follower != nullptr && view != view_of(page)) return Error(Error::kStale);
      reads.push_back({page_of(page), 0, into.first(page.size)});
      into = into.subspan(page.size);
    }
    Pointer culprit;
    return read_pages(engine_->backend(), reads, culprit);
  }

  Status fetch_name_index(Ino dir) override {
    KeyRange unread = KeyRange::from(record_key(RecordKind::kIndex, dir));
    return engine_->view([&](kv::ReadTransaction& tx) {
      Status damage;  // A lookup does without.
      const auto pass = [&](Key key, std::string_view /*value*/) -> Result<bool> {
        unread.begin = key.at(key.offset + 1);
        return true;
      };
      return tx.scan(unread, pass, &damage);
    });
  }

  Status sync() override { return engine_->sync(); }
  bool read_only() const override { return read_only_; }
  bool follows() const override { return engine_->follower() != nullptr; }
  bool defers_housekeeping() const override { return engine_->defers_housekeeping(); }
  Following* following() override { return follows() ? this : nullptr; }
  Snapshots& snapshots() override { return *this; }
  Maintenance& maintenance() override { return *this; }
  bool holds_xattrs() const override { return holds_xattrs_; }
  uint32_t generation() const override { return generation_; }
  Engine& engine() override { return *engine_; }
  Gate& gate() override { return gate_; }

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
    if (!read_only_) engine_->writer()->run_background_work();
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
  Result<Writer*> snapshot_writer() const {
    if (!read_only_) return engine_->writer();
    return Error(EROFS, "it is read-only; only the writer can make or delete a snapshot");
  }

  Status create(const std::string& name) override {
    Writer* const writer = TRY(snapshot_writer());
    if (std::ranges::all_of(name, suits_snapshot_name))
      return gate_.pass_update([&] { return writer->create_snapshot(name); });
    return Error(EINVAL, "a snapshot's name can have only A-Z, a-z, 0-9 and . _ - + : @");
  }
  Status remove(const std::string& name) override {
    Writer* const writer = TRY(snapshot_writer());
    return gate_.pass_update([&] { return writer->delete_snapshot(name); });
  }
  Result<std::vector<SnapshotInfo>> list() override { return list_snapshots(engine_->backend()); }
  Result<std::vector<SnapshotInfo>> measure() override {
    const HeldState held = read_only_ ? HeldState() : TRY(hold_between_merges());
    return measure_snapshots(engine_->backend());
  }

  Result<Writer*> writer() const {
    if (!read_only_) return engine_->writer();
    return Error(EROFS, "it is open only for reading");
  }

  Result<HeldState> hold_between_merges() {
    HeldState state;
    TRY(gate_.pass_update([&]() -> Status {
      state = TRY(engine_->writer()->hold());
      return {};
    }));
    return state;
  }

  Status hold(absl::FunctionRef<Status(std::string_view superblock)> use) override {
    Writer& holder = *TRY(writer());
    HeldState state = TRY(hold_between_merges());
    Status used = use(encode_superblock(state.superblock));
    state = {};
    holder.wake();
    return used;
  }
  bool is_encrypted() const override { return engine_->backend().cipher() != nullptr; }
  Status change_passphrase(std::string_view sealed_key) override {
    Writer& holder = *TRY(writer());
    Cipher* cipher = engine_->backend().cipher();
    std::string wrapped;
    if (cipher == nullptr || !cipher->open(sealed_key, kNewKeyContext, wrapped))
      return Error(EKEYREJECTED, "it is not encrypted with that key");
    cipher->set_wrapped_key(std::move(wrapped));
    return holder.rewrite_superblock();
  }
  Result<uint64_t> mend() override { return TRY(writer())->mend(); }
  Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on) override {
    return TRY(writer())->compact(go_on, /*recounts=*/false);
  }

  bool hold(std::function<void()> on_move) override {
    return engine_->follower()->hold(std::move(on_move));
  }
  std::optional<Duration> check(Duration notice) override {
    return engine_->follower()->check(notice);
  }
  void release() override { engine_->follower()->release(); }

  std::unique_ptr<Engine> engine_;
  std::unique_ptr<NameIndex> name_index_;
  const bool read_only_;
  const uint32_t generation_;
  std::atomic<bool> holds_xattrs_;
  Gate gate_;
};

}  // namespace

Status create_volume(Backend& backend, const NewVolume& what, Environment& environment) {
  uint64_t segment_bytes = what.segment_bytes;
  if (segment_bytes == 0) {
    TRY(check_cap(what.cap_bytes));
    // A small volume needs small segments, or the few that are held in reserve would be most of it.
    segment_bytes = backend.traits().best_segment_bytes;
    if (what.cap_bytes != 0 && backend.traits().appends)
      segment_bytes = std::clamp(std::bit_floor(what.cap_bytes / 256), 128 * kKiB, segment_bytes);
  }
  Superblock superblock{.required_features = what.compress ? kFeatureZstd : 0,
                        .cap_bytes = what.cap_bytes};
  superblock.counters[kNextIno] = raw(kRootIno);
  superblock.counters[kHashKey] = environment.random();
  superblock.uuid = {environment.random(), environment.random()};
  backend.format(segment_bytes);
  return backend.named(backend.write_superblock(encode_superblock(superblock)));
}

Result<std::unique_ptr<Volume>> open_volume(std::unique_ptr<Backend> backend,
                                            const VolumeOptions& options,
                                            Environment& environment) {
  TRY(check_cap(options.cap_bytes));
  const EngineSettings settings = engine_settings(options, backend->traits());
  auto engine = TRY(Engine::open(std::move(backend), settings, environment));
  const Counters counters = TRY(EngineVolume::read_counters(*engine));
  if (!has_sound_counters(counters)) return damaged("superblock").within(engine->name());
  return std::make_unique<EngineVolume>(std::move(engine), options, counters);
}

Status roll_back_volume(std::unique_ptr<Backend> backend, const VolumeOptions& options,
                        const std::string& snapshot, Environment& environment) {
  EngineSettings settings = engine_settings(options, backend->traits());
  if (settings.read_only) return Error(EROFS);
  settings.threads = false;
  const auto engine = TRY(Engine::open(std::move(backend), settings, environment));
  const Status rolled_back = engine->backend().named(engine->writer()->roll_back(snapshot));
  const Status closed = engine->close();
  return rolled_back.ok() ? closed : rolled_back;
}

Result<std::vector<SnapshotInfo>> list_snapshots(Backend& backend) {
  return describe_snapshots(TRY(read_usage_table(backend)).usage_table);
}

Result<std::vector<SnapshotInfo>> measure_snapshots(Backend& backend) {
  // A writer may free the nodes as they are read.
  for (int attempts = 3;;) {
    const Recovered recovered = TRY(read_usage_table(backend));
    std::vector<SnapshotInfo> list = describe_snapshots(recovered.usage_table);
    if (list.empty()) return list;
    Result<std::vector<uint64_t>> counted = count_exclusive_bytes(
        backend, recovered.usage_table.trees(recovered.superblock.checkpoint));
    if (counted.is(Error::kDamage, Error::kStale)) {
      if (--attempts == 0) return list;
      continue;
    }
    const std::vector<uint64_t> bytes = TRY(std::move(counted));
    auto shown = list.begin();
    for (size_t i = 0; const auto& [generation, snapshot] : recovered.usage_table.snapshots()) {
      if (!snapshot.is_hidden()) shown++->exclusive_bytes = bytes[i];
      ++i;
    }
    return list;
  }
}

}  // namespace bigdir
