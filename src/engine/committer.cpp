#include "engine/committer.h"

#include <algorithm>

#include "base/blocking.h"

namespace bigdir {
namespace {

// A shorter log is written beside the data, which saves a write. A longer one would leave too much
// dead space there after the next checkpoint.
constexpr uint64_t kLongLogBytes = 32 * kKiB;
constexpr size_t kPagesPerLock = 1024;
// Far fewer than a writer skips after a crash.
constexpr uint64_t kMaxUnnotedSerials = 4096;

}  // namespace

Committer::Committer(EngineContext& context, RetryingBackend& backend, SlotPool& slots,
                     const Superblock& superblock, std::vector<WrittenSegment> written_segments)
    : context_(context),
      backend_(backend),
      slots_(slots),
      superblock_(superblock),
      data_(backend, slots, superblock.codec()),
      logs_(backend, slots, Codec::kNone),
      twin_logs_(backend, slots, Codec::kNone),
      recovered_segments_(std::move(written_segments)),
      log_blocks_(superblock.log.blocks()),
      jobs_(backend, context.environment) {}

uint64_t Committer::last_epoch() {
  const Lock lock(context_.mutex);
  return context_.state.epoch - (context_.state.epoch_began ? 0 : 1);
}

Status Committer::await_commit() {
  const uint64_t wanted = last_epoch();
  if (durable_epoch_ >= wanted) return context_.check_healthy();
  return jobs_.run([this, wanted] { return commit_up_to(wanted); });
}

Status Committer::commit_up_to(uint64_t wanted) {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  if (durable_epoch_ >= wanted) return context_.check_healthy();
  Epoch epoch = TRY(freeze(/*with_memtable=*/false));
  return finish(epoch);
}

Result<CheckpointInput> Committer::freeze_for_checkpoint(bool seal_segments) {
  const Lock lock(mutex_);
  Epoch epoch = TRY(freeze(/*with_memtable=*/true));
  TRY(finish(epoch));
  // The checkpoint makes the whole log obsolete, so its segments can all go.
  TRY(logs_.seal());
  TRY(twin_logs_.seal());
  if (seal_segments) TRY(data_.seal());

  CheckpointInput input{epoch.memtable,
                        epoch.counters,
                        superblock_.timeline,
                        superblock_.log.end,
                        std::exchange(recovered_segments_, {}),
                        data_.open_segment()};
  for (Stream* stream : {&data_, &logs_, &twin_logs_}) {
    std::ranges::copy(stream->take_written_segments(), std::back_inserter(input.written_segments));
  }
  log_blocks_ = 0;
  written_bytes_ = 0;
  return input;
}

Result<Committer::Epoch> Committer::freeze(bool with_memtable) {
  const Lock lock(context_.mutex);
  State& state = context_.state;
  if (state.failure) return *state.failure;
  state.committing_bytes = state.open_page_bytes() + state.active->uncommitted_log_bytes();
  state.epoch_began.reset();
  state.committing_since = std::exchange(state.open_since, std::nullopt);
  Epoch epoch{.number = state.epoch++,
              .memtable = state.active.get(),
              .pages = std::exchange(state.pages, std::make_unique<DirtyPages>(context_.chunks)),
              .log = state.active->take_log(),
              .counters = state.counters,
              .bytes = state.committing_bytes};
  if (with_memtable) {
    CHECK(state.frozen == nullptr);
    state.freed_bytes = 0;
    state.frozen = std::exchange(state.active, std::make_unique<Memtable>(context_.chunks));
  }
  return epoch;
}

Status Committer::finish(Epoch& epoch) {
  const Duration start = context_.environment.uptime();
  if (const Status written = write(epoch); !written.ok()) {
    unwritten_ = std::move(epoch.pages);
    return context_.fail(written.error());
  }
  publish(epoch);
  backend_.set_pending(epoch.number, false);
  durable_epoch_ = epoch.number;
  measure(epoch.bytes, context_.environment.uptime() - start);
  return {};
}

Status Committer::write(Epoch& epoch) {
  if (epoch.log.empty() && epoch.pages->pages().empty() && epoch.counters == superblock_.counters)
    return {};
  // Pages can come last in the log, since an erase has already removed any older dirty page.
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
  const uint64_t end_before = superblock_.log.end;
  TRY(append_log(superblock_.log, epoch.log, streams_for_log(log_bytes), backend_.segment_bytes()));
  for (Stream* stream : {&data_, &logs_, &twin_logs_}) TRY(stream->flush());
  superblock_.counters = epoch.counters;
  TRY(write_superblock());

  log_blocks_ += superblock_.log.end - end_before;
  written_bytes_ += round_up(epoch.bytes, kSectorBytes);
  ++commits_;
  committed_at_ = context_.environment.uptime();
  return {};
}

Mirror Committer::streams_for_log(uint64_t bytes) {
  const bool twice = context_.settings.metadata_copies > 1;
  if (bytes < kLongLogBytes) return {data_, twice ? &logs_ : nullptr};
  return {logs_, twice ? &twin_logs_ : nullptr};
}

// A superblock may refer only to what is durable already.
Status Committer::write_superblock(bool twice) {
  TRY(backend_.sync());
  superblock_.next_serial = slots_.next_serial();
  if (shown_) {
    if (!twice && superblock_.next_serial - shown_->next_serial < kMaxUnnotedSerials) return {};
    shown_->next_serial = superblock_.next_serial;
  }
  const std::string stored = encode_superblock(shown_ ? *shown_ : superblock_);
  if (twice) TRY(backend_.write_superblock(stored));
  return backend_.write_superblock(stored);
}

void Committer::publish(const Epoch& epoch) {
  for (auto pointer = epoch.pointers.begin(); const auto& [key, dirty] : epoch.pages->pages()) {
    if (dirty.is_patched) context_.page_cache.insert(key, *pointer, dirty.bytes());
    ++pointer;
  }
  auto page = epoch.pages->pages().begin();
  for (size_t i = 0; i < epoch.pointers.size();) {
    const Lock lock(context_.mutex);
    for (const size_t end = std::min(i + kPagesPerLock, epoch.pointers.size()); i < end;
         ++i, ++page) {
      epoch.memtable->set_stored_page(page->first, page->second.data, epoch.pointers[i]);
    }
  }
  const Lock lock(context_.mutex);
  context_.state.committing_bytes = 0;
  context_.state.committing_since.reset();
}

void Committer::measure(uint64_t bytes, Duration took) {
  // The time of a small commit is all latency.
  if (bytes < std::min(kMiB, context_.settings.dirty_bytes / 8)) return;
  const double seconds = std::max(std::chrono::duration<double>(took).count(), 1e-6);
  bytes_per_second_ =
      (3 * bytes_per_second_ + static_cast<uint64_t>(static_cast<double>(bytes) / seconds)) / 4 + 1;
}

Status Committer::commit_checkpoint(const Checkpoint& checkpoint, uint64_t log_end,
                                    const Snapshot* state) {
  const Lock lock(mutex_);
  TRY(context_.check_healthy());
  if (state != nullptr) {
    superblock_.counters = state->counters;
    superblock_.timeline = state->timeline;
  }
  superblock_.checkpoint = checkpoint;
  superblock_.log.first = log_end;
  // Damage makes a file fall back to the superblock before, whose slots are about to be reused.
  const Status written = write_superblock(/*twice=*/backend_.traits().appends);
  return written.ok() ? written : context_.fail(written.error());
}

void Committer::begin_staging() {
  const Lock lock(mutex_);
  shown_ = superblock_;
}

Status Committer::end_staging() {
  const Lock lock(mutex_);
  TRY(context_.check_healthy());
  shown_.reset();
  const Status written = write_superblock(/*twice=*/backend_.traits().appends);
  return written.ok() ? written : context_.fail(written.error());
}

Status Committer::note_serials() {
  const Lock lock(mutex_);
  if (slots_.next_serial() - superblock_.next_serial < kMaxUnnotedSerials) return {};
  TRY(context_.check_healthy());
  const Status written = write_superblock();
  return written.ok() ? written : context_.fail(written.error());
}

Superblock Committer::superblock() {
  const Lock lock(mutex_);
  return superblock_;
}

Status Committer::rewrite_superblock() {
  return jobs_.run([this]() -> Status {
    const Lock lock(mutex_);
    TRY(context_.check_healthy());
    const Status written = write_superblock(/*twice=*/true);
    return written.ok() ? written : context_.fail(written.error());
  });
}

Status Committer::mark_closed(bool closed) {
  const Lock lock(mutex_);
  TRY(context_.check_healthy());
  superblock_.closed_cleanly = closed;
  // A closed volume must have no older superblock to fall back to, nor may an upgraded one.
  const bool upgrades = std::exchange(superblock_.version, kFormatVersion) != kFormatVersion;
  return write_superblock(/*twice=*/closed || upgrades);
}

void Committer::report(Stats& stats) const {
  stats["commit.count"] = commits_;
  const Duration last = committed_at_;
  stats["commit.since_last_us"] =
      (context_.environment.uptime() - last) / std::chrono::microseconds(1);
  stats["commit.bytes_per_second"] = bytes_per_second_;
}

}  // namespace bigdir
