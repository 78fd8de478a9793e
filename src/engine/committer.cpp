#include "engine/committer.h"

#include <algorithm>

#include "base/blocking.h"

namespace bigdir {
namespace {

// A shorter log is written beside the data, which saves a write. A longer one would leave too much
// dead space there after the next checkpoint.
constexpr uint64_t kLongLogBytes = 32 * kKiB;
constexpr size_t kPagesPerLock = 1024;

}  // namespace

Committer::Committer(Core& core, RetryingBackend& backend, SlotPool& slots, const Root& root,
                     std::vector<Extent> extents)
    : core_(core),
      backend_(backend),
      slots_(slots),
      root_(root),
      data_(backend, slots, root.codec()),
      long_logs_(backend, slots, Codec::kNone),
      recovered_extents_(std::move(extents)),
      log_blocks_(root.log.blocks()),
      jobs_(backend, core.environment) {}

uint64_t Committer::last_epoch() {
  const Lock lock(core_.mutex);
  return core_.state.epoch - (core_.state.epoch_began ? 0 : 1);
}

Status Committer::await_commit() {
  const uint64_t wanted = last_epoch();
  if (durable_epoch_ >= wanted) return core_.check_healthy();
  return jobs_.run([this, wanted] { return commit_up_to(wanted); });
}

Status Committer::commit_up_to(uint64_t wanted) {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  if (durable_epoch_ >= wanted) return core_.check_healthy();
  Epoch epoch = TRY(freeze(/*with_memtable=*/false));
  return finish(epoch);
}

Result<Handover> Committer::hand_over(bool seal_segments) {
  const Lock lock(mutex_);
  Epoch epoch = TRY(freeze(/*with_memtable=*/true));
  TRY(finish(epoch));
  // The checkpoint makes the whole log obsolete, so its segments can all go.
  TRY(long_logs_.seal());
  if (seal_segments) TRY(data_.seal());

  Handover handover{epoch.memtable, epoch.counters, root_.log.end,
                    std::exchange(recovered_extents_, {}), data_.open_segment()};
  for (Stream* stream : {&data_, &long_logs_}) {
    const std::vector<Extent> extents = stream->take_extents();
    handover.extents.insert(handover.extents.end(), extents.begin(), extents.end());
  }
  log_blocks_ = 0;
  written_bytes_ = 0;
  return handover;
}

Result<Committer::Epoch> Committer::freeze(bool with_memtable) {
  const Lock lock(core_.mutex);
  State& state = core_.state;
  if (state.failure) return *state.failure;
  state.committing_bytes = state.pages->memory_bytes() + state.active->uncommitted_log_bytes();
  state.epoch_began.reset();
  state.committing_since = std::exchange(state.open_since, std::nullopt);
  Epoch epoch{.number = state.epoch++,
              .memtable = state.active.get(),
              .pages = std::exchange(state.pages, std::make_unique<PageCache>(core_.chunks)),
              .log = state.active->take_log(),
              .counters = state.counters,
              .bytes = state.committing_bytes};
  if (with_memtable) {
    CHECK(state.frozen == nullptr);
    state.freed_bytes = 0;
    state.frozen = std::exchange(state.active, std::make_unique<Memtable>(core_.chunks));
  }
  return epoch;
}

Status Committer::finish(Epoch& epoch) {
  const Duration start = core_.environment.uptime();
  if (const Status written = write(epoch); !written.ok()) {
    unwritten_ = std::move(epoch.pages);
    return core_.fail(written.error());
  }
  publish(epoch);
  durable_epoch_ = epoch.number;
  measure(epoch.bytes, core_.environment.uptime() - start);
  return {};
}

Status Committer::write(Epoch& epoch) {
  if (epoch.log.empty() && epoch.pages->pages().empty() && epoch.counters == root_.counters)
    return {};
  // Pages come last in the log. That is their true order: erasing one takes it out of the cache.
  std::string page_records;
  epoch.pointers.reserve(epoch.pages->pages().size());
  for (const auto& [key, page] : epoch.pages->pages()) {
    const auto value = encoded(epoch.pointers.emplace_back(
        TRY(data_.append({BlockKind::kPage, key, page.bytes(), page.may_compress}))));
    page_records.append(LogRecord{LogRecord::Op::kPut, key, value.view()}.header().view())
        .append(value.view());
  }
  epoch.log.emplace_back(page_records);

  uint64_t log_bytes = 0;
  for (const std::string_view part : epoch.log) log_bytes += part.size();
  const uint64_t end_before = root_.log.end;
  TRY(append_log(root_.log, epoch.log, log_bytes < kLongLogBytes ? data_ : long_logs_,
                 backend_.segment_bytes()));
  TRY(data_.flush());
  TRY(long_logs_.flush());
  root_.counters = epoch.counters;
  TRY(write_root());

  log_blocks_ += root_.log.end - end_before;
  written_bytes_ += round_up(epoch.bytes, kSectorBytes);
  ++commits_;
  return {};
}

// A root may refer only to what is durable already.
Status Committer::write_root() {
  TRY(backend_.sync());
  root_.next_serial = slots_.next_serial();
  return backend_.write_root(encode_root(root_));
}

void Committer::publish(const Epoch& epoch) {
  auto page = epoch.pages->pages().begin();
  for (size_t i = 0; i < epoch.pointers.size();) {
    const Lock lock(core_.mutex);
    for (const size_t end = std::min(i + kPagesPerLock, epoch.pointers.size()); i < end;
         ++i, ++page) {
      epoch.memtable->set_stored_page(page->first, page->second.data, epoch.pointers[i]);
    }
  }
  const Lock lock(core_.mutex);
  core_.state.committing_bytes = 0;
  core_.state.committing_since.reset();
}

void Committer::measure(uint64_t bytes, Duration took) {
  // The time of a small commit is all latency.
  if (bytes < std::min(kMiB, core_.settings.dirty_bytes / 8)) return;
  const double seconds = std::max(std::chrono::duration<double>(took).count(), 1e-6);
  bytes_per_second_ =
      (3 * bytes_per_second_ + static_cast<uint64_t>(static_cast<double>(bytes) / seconds)) / 4 + 1;
}

Status Committer::commit_checkpoint(const Checkpoint& checkpoint, uint64_t log_end) {
  const Lock lock(mutex_);
  TRY(core_.check_healthy());
  root_.checkpoint = checkpoint;
  root_.log.first = log_end;
  Status written = write_root();
  // A file falls back to the root before if this one is damaged, and that one's slots are to go.
  if (written.ok() && backend_.traits().appends) written = backend_.write_root(encode_root(root_));
  return written.ok() ? written : core_.fail(written.error());
}

Status Committer::mark_closed(bool closed) {
  const Lock lock(mutex_);
  TRY(core_.check_healthy());
  root_.closed_cleanly = closed;
  TRY(write_root());
  // Twice, so that a volume at rest has no older root to fall back to.
  return closed ? backend_.write_root(encode_root(root_)) : Status();
}

void Committer::report(Stats& stats) const {
  stats["commit.count"] = commits_;
  stats["commit.bytes_per_second"] = bytes_per_second_;
}

}  // namespace bigdir
