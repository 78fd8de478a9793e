// Delivers an epoch from one window, while threads fetch the next.

#include <array>

#include "base/thread_pool.h"
#include "base/wait.h"
#include "client/lib/regular_file.h"
#include "client/lib/samples.h"
#include "engine/backend/read_hints.h"

#include "client/lib/epoch_order.h"

namespace bigdir {
inline namespace v2 {
namespace {

constexpr size_t kThreadsForBucket = 16;
constexpr size_t kThreadsForFile = 4;
// Beyond this, read-ahead gains more than it wastes past the end.
constexpr uint64_t kMaxPlannedBytes = 16 * kMiB;

Status check_loader_options(const LoaderOptions& options) {
  if (options.rank >= options.ranks)
    return Error(EINVAL, "the rank must be below the number of ranks");
  if (options.worker >= options.workers)
    return Error(EINVAL, "the worker must be below the number of workers");
  if (options.batch_size == 0) return Error(EINVAL, "the batch size must be above 0");
  return {};
}

}  // namespace

class Loader::State {
  // The samples of one range. The thread that fetches them owns it until `is_done`.
  struct FetchedRange {
    SampleRange range;
    SampleList samples;
    std::vector<uint64_t> offsets;
    std::string bytes;
    Status outcome;
    std::atomic<bool> is_done = false;
  };

  struct Window {
    struct Turn {
      uint32_t range;
      uint32_t item;
    };

    std::vector<std::unique_ptr<FetchedRange>> ranges;  // Their memory is reused.
    std::vector<Turn> turns;
  };

 public:
  State(std::shared_ptr<Dataset::State> dataset, const LoaderOptions& options)
      : dataset_(std::move(dataset)),
        order_(dataset_->index.size(), dataset_->typical_bytes, options),
        position_(options.start),
        next_window_(position_ / order_.window_samples()),
        pool_("bigdir-load",
              dataset_->shared->source().in_bucket() ? kThreadsForBucket : kThreadsForFile) {
    if (position_ > size())
      dataset_->fail(Error(EINVAL, "the start lies beyond the end of the epoch"));
  }

  bool is_own() const { return forks_ == fork_generation(); }
  uint64_t size() const { return order_.size(); }
  uint64_t position() const { return position_; }

  bool is_ready() const {
    if (position_ == size()) return true;
    if (!is_own() || next_window_ < window_number() + windows_.size()) return false;
    const auto [fetched, item] = next_turn();
    return fetched.is_done && holds(fetched, item);
  }

  const SampleView* next() {
    if (!is_own()) dataset_->fail(Error(EBADF, "a loader is not inherited by fork"));
    if (position_ == size()) return nullptr;
    while (next_window_ < window_number() + windows_.size()) begin_window(next_window_++);
    const auto [fetched, item] = next_turn();
    if (const Status arrived = await(fetched); !arrived.ok()) dataset_->fail(arrived.error());

    const uint64_t index = fetched.range.first + item;
    if (holds(fetched, item)) {
      const SampleRecord& record = fetched.samples.records[item];
      sample_.path.assign(dataset_->index.path_of(record.directory)).append(record.name);
      view_ = {index, sample_.path, {&fetched.bytes[fetched.offsets[item]], record.size}};
      ++position_;
      return &view_;
    }
    // Alone, it either works or fails under its own name.
    sample_.path.clear();
    const Status read = dataset_->shared->attempt(
        [&](Session& session) { return dataset_->read(session, index, sample_); });
    if (!read.gave_up()) ++position_;
    if (!read.ok()) dataset_->fail(read.error(), sample_.path);
    view_ = {index, sample_.path, sample_.bytes};
    return &view_;
  }

 private:
  uint64_t window_number() const { return position_ / order_.window_samples(); }

  std::pair<FetchedRange&, uint32_t> next_turn() const {
    const Window& window = windows_[window_number() % windows_.size()];
    const Window::Turn turn = window.turns[position_ % order_.window_samples()];
    return {*window.ranges[turn.range], turn.item};
  }

  static bool holds(const FetchedRange& fetched, uint32_t item) {
    return fetched.outcome.ok() && fetched.samples.records[item].ino != kNoIno;
  }

  // It takes the place of one that has been delivered, so no thread is still at work there.
  void begin_window(uint64_t number) {
    Window& window = windows_[number % windows_.size()];
    const std::vector<SampleRange> ranges = order_.ranges(number);
    window.ranges.resize(ranges.size());
    std::vector<Window::Turn> stored;
    for (uint32_t i = 0; i < ranges.size(); ++i) {
      if (window.ranges[i] == nullptr) window.ranges[i] = std::make_unique<FetchedRange>();
      window.ranges[i]->range = ranges[i];
      window.ranges[i]->is_done = false;
      for (uint32_t item = 0; item < ranges[i].count; ++item) stored.push_back({i, item});
    }

    window.turns.clear();
    std::vector<bool> is_asked_for(ranges.size());
    for (const uint32_t place : order_.places(number)) {
      const bool lies_behind = number * order_.window_samples() + window.turns.size() < position_;
      const uint32_t range = window.turns.emplace_back(stored[place]).range;
      if (lies_behind || is_asked_for[range]) continue;
      is_asked_for[range] = true;
      ask_for(*window.ranges[range]);
    }
  }

  void ask_for(FetchedRange& fetched, ThreadPool::Priority priority = ThreadPool::kLow) {
    fetched.is_done = false;
    pool_.submit_or_run(
        [this, &fetched] {
          fetched.outcome = dataset_->shared->attempt(
              [&](Session& session) { return fetch(session, fetched); }, /*is_background=*/true);
          const Lock lock(mutex_);
          fetched.is_done = true;
          arrived_.notify_all();
        },
        priority);
  }

  Status fetch(Session& session, FetchedRange& fetched) const {
    std::optional<PlannedReads> planned(std::in_place);
    const auto [first, count] = fetched.range;
    TRY(dataset_->list(session, first, first + count, /*locates=*/false, fetched.samples));
    fetched.offsets.clear();
    uint64_t total = 0;
    for (const SampleRecord& record : fetched.samples.records) {
      fetched.offsets.push_back(std::exchange(total, total + record.size));
    }
    // Otherwise each buffer would in time grow to the largest range of all.
    if (total < fetched.bytes.capacity() / 2 || total > fetched.bytes.capacity())
      std::string().swap(fetched.bytes);
    TRY(make_room(fetched.bytes, total));
    if (total > kMaxPlannedBytes) planned.reset();
    return Dataset::State::read_together(session, fetched.samples.records, fetched.bytes);
  }

  // A timeout that nobody has waited for is old news, since the outage may be over.
  Status await(FetchedRange& fetched) {
    if (has_timed_out(fetched)) {
      ask_for(fetched, ThreadPool::kHigh);
      for (const Window& window : windows_) {
        for (const std::unique_ptr<FetchedRange>& other : window.ranges) {
          if (other.get() != &fetched && has_timed_out(*other)) ask_for(*other);
        }
      }
    }
    if (!fetched.is_done) {
      const InterruptScope scope([this] { return dataset_->shared->poll_interrupted(); });
      const Lock lock(mutex_);
      TRY(wait_until(arrived_, mutex_, [&] { return fetched.is_done.load(); }));
    }
    return has_timed_out(fetched) ? fetched.outcome : Status();
  }

  static bool has_timed_out(const FetchedRange& fetched) {
    return fetched.is_done && fetched.outcome.is(Error::kTimedOut);
  }

  const std::shared_ptr<Dataset::State> dataset_;
  const EpochOrder order_;
  const uint64_t forks_ = fork_generation();
  uint64_t position_;
  uint64_t next_window_;  // The first that has not been asked for.
  std::array<Window, 2> windows_;
  Sample sample_;
  SampleView view_;
  Mutex mutex_;
  Condition arrived_;
  ThreadPool pool_;  // Last, since its threads use the others.
};

// A child of fork has none of the threads, and so must not wait for them.
void Loader::Delete::operator()(State* state) const {
  if (state->is_own()) delete state;
}

Loader::Loader(const Dataset& dataset, const LoaderOptions& options) {
  Volume::Shared& shared = *dataset.opened()->shared;
  // A child of fork opens the volume again here, and not in each of the threads.
  const Status valid =
      shared.attempt([&](Session& /*session*/) { return check_loader_options(options); });
  if (!valid.ok()) dataset.opened()->fail(valid.error());
  state_.reset(new State(dataset.opened(), options));
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

Loader::State& Loader::state() const {
  if (state_ == nullptr) Volume::Shared::fail_as_moved_from();
  return *state_;
}

const SampleView* Loader::next() { return state().next(); }
bool Loader::is_ready() const { return state().is_ready(); }
uint64_t Loader::size() const { return state().size(); }
uint64_t Loader::position() const { return state().position(); }

}  // namespace v2
}  // namespace bigdir
