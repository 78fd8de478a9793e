#include "trust/harness/trial.h"

#include <fmt/core.h>

#include <deque>

#include "engine/engine.h"
#include "fs/conformance/operations/executors.h"
#include "support/fake_environment.h"
#include "support/log_capture.h"
#include "trust/harness/backups.h"
#include "trust/harness/inquest.h"
#include "trust/harness/sidecar.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

// Longer than any timeout.
constexpr Duration kOutageLength = 5min;

class TrialRun {
 public:
  explicit TrialRun(const Trial& trial)
      : trial_(trial),
        random_(trial.seed),
        environment_(trial.seed),
        model_(trial.quota),
        inquest_(model_, trial.options, trial.seed) {}

  // A bucket's backend sends one last request as it goes.
  ~TrialRun() {
    armed_ = false;
    open_ = {};
  }

  Result<Stats> run() {
    use_disk(trial_.blank_disk());
    disk_->is_encrypted = trial_.encrypts;
    TRY(format_sim_volume(*disk_, trial_.volume, environment_, &clock_));
    if (trial_.host_bytes) disk_->set_capacity(*trial_.host_bytes);
    if (const Quota& quota = trial_.quota; quota != Quota()) {
      const OpenVolume first = TRY(open_sim_volume(*disk_, trial_.options, environment_, &clock_));
      TRY(first.fs->set_quota({}, kRootIno, {quota.bytes, quota.inodes}));
      TRY(first.fs->close());
    }
    TRY(open());
    TRY(play(trial_.setup));
    armed_ = true;
    TRY(play(trial_.script));
    const Script ending{{Step::Kind::kRemount}};
    TRY(play(ending));
    counts_["crashes"] = inquest_.images();
    return counts_;
  }

 private:
  struct Crash {
    std::shared_ptr<SimDisk> image;
    Promise promise;
  };

  Status play(const Script& script) {
    for (ahead_ = script; !ahead_.empty();) {
      const Step& step = take_step();
      step_faulted_ = false;
      Status status = perform(step);
      if (status.ok()) status = settle();
      if (status.ok()) continue;
      return status.error().within(
          fmt::format("seed {}, step {} ({})", trial_.seed, steps_, describe(step)));
    }
    return {};
  }

  const Step& take_step() {
    ++steps_;
    return std::exchange(ahead_, ahead_.subspan(1)).front();
  }

  Status perform(const Step& step) {
    using enum Step::Kind;
    Engine& engine = open_.volume->engine();
    switch (step.kind) {
      case kOperation:
        return operate(step.operation);
      case kHold:
        (void)open_.fs->lookup({}, kRootIno, step.operation.path);
        return {};
      case kTick:
        return tick();
      case kCheckpoint:
        return make_durable([&] { return engine.writer()->checkpoint(); });
      case kCompact:
        return make_durable(
            [&] { return engine.writer()->compact([](uint64_t) { return true; }); });
      case kMend:
        return make_durable([&]() -> Status {
          TRY(engine.writer()->mend());
          return {};
        });
      case kSnapshot:
        return take_snapshot(engine);
      case kDropSnapshot:
        return drop_snapshot(engine);
      case kBackUp:
        return back_up();
      case kRollBack:
      case kRemount:
      case kKill:
      case kPowerCut:
        return reopen(step.kind);
    }
    return {};
  }

  Status operate(const Operation& operation) {
    const uint64_t number = steps_;
    const size_t before = model_.newest();
    clock_.set(number);
    promise_.newest = before + 1;
    const auto on_volume = [&] { return FilesystemExecutor(*open_.fs).run(operation); };
    const bool syncs = operation.verb == Verb::kSync;
    const Result<std::string> got = syncs ? with_interleaving(on_volume) : on_volume();
    if (is_excused(got.code())) {
      ++counts_["refused"];
      promise_.newest = model_.newest();
      return {};
    }
    if (got.code() == EDQUOT) ++counts_["over_quota"];
    // Operations that ran during a sync may have changed where its path leads.
    if (syncs && got.ok()) promise_.durable = std::max(promise_.durable, before);
    if (!syncs) {
      const std::string wanted = outcome(model_.run(operation, number));
      if (outcome(got) != wanted) {
        return Error(EINVAL,
                     fmt::format("{}: expected {}, but got {}: {}", describe(operation), wanted,
                                 outcome(got), got.ok() ? "" : got.error().message()));
      }
    }
    promise_.newest = model_.newest();
    recent_.emplace_back(environment_.uptime(), model_.newest());
    return {};
  }

  Status tick() {
    environment_.sleep(333ms);
    for (; !recent_.empty() && recent_.front().first + trial_.commit_bound < environment_.uptime();
         recent_.pop_front()) {
      if (!sync_failed_) promise_.durable = std::max(promise_.durable, recent_.front().second);
    }
    return with_interleaving([&] {
      open_.volume->run_background_work();
      return Status();
    });
  }

  Status make_durable(absl::FunctionRef<Status()> work) {
    const size_t before = model_.newest();
    const Status status = with_interleaving(work);
    if (status.ok()) promise_.durable = std::max(promise_.durable, before);
    return unless_excused(status);
  }

  Status take_snapshot(Engine& engine) {
    const std::string name = fmt::format("{:08}", steps_);
    promise_.snapshots[name] = {model_.newest()};
    const Status made = engine.writer()->create_snapshot(name);
    promise_.snapshots[name].certain = made.ok();
    if (made.ok()) promise_.durable = model_.newest();
    return unless_excused(made);
  }

  Status drop_snapshot(Engine& engine) {
    const std::vector<Snapshot> snapshots = engine.snapshots();
    if (snapshots.empty()) return {};
    const std::string& name = snapshots.front().name;
    promise_.snapshots[name].certain = false;
    const Status dropped = engine.writer()->delete_snapshot(name);
    if (dropped.ok()) promise_.snapshots.erase(name);
    return is_failing() ? Status() : dropped;
  }

  Status reopen(Step::Kind how) {
    failing_ = false;
    // Whatever has failed, all that was accepted can still be read.
    TRY(identify({model_.newest(), model_.newest()}));
    Stats stats;
    open_.fs->report(stats);
    for (const auto& [name, value] : stats) counts_[name] += value;
    const std::vector<Snapshot> snapshots = open_.volume->engine().snapshots();
    if (how == Step::Kind::kRemount || how == Step::Kind::kRollBack) {
      const Status closed = open_.fs->close();
      if (closed.ok()) promise_.durable = model_.newest();
      if (!is_failing()) TRY(closed);
    }
    open_ = {};
    if (how == Step::Kind::kRollBack && !snapshots.empty() && !is_failing())
      TRY(roll_back(snapshots.back().name));
    crashes_.push_back({disk_->crash(random_()), promise_});
    if (how == Step::Kind::kPowerCut) use_disk(disk_->crash(random_()));
    return open();
  }

  Status roll_back(const std::string& name) {
    model_.return_to(promise_.snapshots.at(name).state);
    promise_.newest = model_.newest();
    auto backend = open_sim_backend(*disk_, OpenMode::kWrite, environment_);
    const Status done = backend.ok()
                            ? roll_back_volume(backend.take(), trial_.options, name, environment_)
                            : backend.error();
    if (!done.ok()) return unless_excused(done);
    promise_.durable = model_.newest();
    ++counts_["rollbacks"];
    return {};
  }

  Status back_up() {
    // What a failed sync leaves on the disk may be lost later.
    if (sync_failed_) return {};
    const std::shared_ptr<SimDisk> source = disk_->crash(random_());
    if (backup_ == nullptr) return make_backup(*source, *(backup_ = trial_.blank_disk()));
    ++counts_["updates"];
    return update_backup(*source, *backup_, random_());
  }

  Status open() {
    failing_ = sync_failed_ = false;
    Result<OpenVolume> opened = open_sim_volume(*disk_, trial_.options, environment_, &clock_);
    if (!opened.ok() && std::exchange(failing_, false)) return open();
    open_ = TRY(std::move(opened));
    const size_t state = TRY(identify(promise_));
    TRY(settle());
    model_.roll_back_to(state);
    promise_.durable = promise_.newest = state;
    recent_.clear();
    return {};
  }

  Result<size_t> identify(const Promise& promise) {
    const bool was_armed = std::exchange(armed_, false);
    Result<size_t> state = inquest_.identify(*open_.fs, promise);
    armed_ = was_armed;
    return state;
  }

  // Judges what the last step left behind.
  Status settle() {
    if (trouble_) return *trouble_;
    for (const Crash& crash : std::exchange(crashes_, {})) {
      const Status examined = inquest_.examine(*crash.image, crash.promise);
      if (!examined.ok()) return examined.error().within("after a crash");
    }
    for (const std::string& line : log_.lines()) {
      const bool expected = faulted_ || (is_cramped() && line.find("space") != std::string::npos);
      if (!expected || line.find("damaged") != std::string::npos) {
        return Error(EINVAL, "it logged: " + line);
      }
    }
    return {};
  }

  bool is_cramped() const { return trial_.volume.cap_bytes != 0 || trial_.host_bytes; }
  bool is_failing() const { return step_faulted_ || sync_failed_; }
  bool is_excused(int code) const {
    return (code == ENOSPC && is_cramped()) || (sync_failed_ && code == EROFS) ||
           (is_failing() && (code == EIO || code == ETIMEDOUT || code == trial_.fault->code));
  }
  Status unless_excused(const Status& status) const {
    return is_excused(status.code()) ? Status() : status;
  }

  template <class Work>
  std::invoke_result_t<Work> with_interleaving(Work work) {
    may_interleave_ = trial_.interleave && sidecar_ == nullptr;
    const bool outermost = may_interleave_;
    auto result = work();
    may_interleave_ = false;
    if (outermost && sidecar_) finish_sidecar();
    return result;
  }

  void interleave() {
    while (may_interleave_ && !ahead_.empty() && ahead_.front().kind == Step::Kind::kOperation &&
           random_() % 2 == 0) {
      may_interleave_ = false;
      ++counts_["interleaved"];
      const Operation& operation = take_step().operation;
      // A sync would only wait for the work that it is meant to overlap.
      if (operation.verb != Verb::kSync) {
        sidecar_ = std::make_unique<Sidecar>([&] {
          if (const Status done = operate(operation); !done.ok()) trouble_ = done.error();
        });
        if (sidecar_->parked()) return;
        finish_sidecar();
      }
      may_interleave_ = true;
    }
  }

  void finish_sidecar() {
    sidecar_->finish();
    sidecar_.reset();
  }

  void use_disk(std::shared_ptr<SimDisk> disk) {
    disk_ = std::move(disk);
    disk_->set_hook([this](DiskOp op) { return armed_ ? before(op) : Status(); });
  }

  Status before(DiskOp op) {
    // The others are made under a lock that an operation may need without warning.
    if (op <= DiskOp::kSync) interleave();
    if (op != DiskOp::kRead) crash_here();
    if (op == DiskOp::kSync && trial_.sabotage != Sabotage::kNone) {
      const bool after_superblock = disk_->last_write_offset() < kMinSegmentBytes;
      if (after_superblock == (trial_.sabotage == Sabotage::kSyncAfterSuperblock))
        disk_->skip_next_sync();
    }
    // The host may have dropped what it failed to write, so a later success would mean nothing.
    if (sync_failed_ && op == DiskOp::kSync) trouble_ = Error(EINVAL, "a failed sync was retried");

    const uint64_t nth = counts_[disk_counter(op)]++;
    const std::optional<Fault>& fault = trial_.fault;
    if (!fault || fault->op != op) return {};
    if (nth == fault->nth) {
      outage_ends_ = environment_.uptime() + kOutageLength;
    } else if (!failing_ || !fault->lasts || environment_.uptime() >= outage_ends_) {
      return {};
    }
    faulted_ = failing_ = step_faulted_ = true;
    recent_.clear();  // Their commits may be late.
    sync_failed_ = op == DiskOp::kSync;
    ++counts_["faults"];
    return Error(fault->code);
  }

  void crash_here() {
    const int most = disk_->is_synced() ? 1 : trial_.crashes_per_change;
    for (int i = 0; i < std::min(most, trial_.crashes_per_change); ++i) {
      crashes_.push_back({disk_->crash(random_()), promise_});
    }
  }

  const Trial& trial_;
  const LogCapture log_;
  std::mt19937_64 random_;
  FakeEnvironment environment_;
  OperationClock clock_;
  Model model_;
  Inquest inquest_;
  std::shared_ptr<SimDisk> disk_;
  std::shared_ptr<SimDisk> backup_;
  OpenVolume open_;

  std::span<const Step> ahead_;
  uint64_t steps_ = 0;
  Promise promise_;
  std::deque<std::pair<Duration, size_t>> recent_;  // When each state of the last second began.
  // A crash can be judged only once the model has caught up with the operation under way.
  std::vector<Crash> crashes_;
  std::optional<Error> trouble_;
  Stats counts_;

  bool armed_ = false;
  bool may_interleave_ = false;
  std::unique_ptr<Sidecar> sidecar_;
  bool faulted_ = false;
  bool step_faulted_ = false;
  bool failing_ = false;
  Duration outage_ends_{};
  bool sync_failed_ = false;
};

}  // namespace

Result<Stats> run_trial(const Trial& trial) { return TrialRun(trial).run(); }

}  // namespace bigdir::test
