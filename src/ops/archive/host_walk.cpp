#include "ops/archive/host_walk.h"

#include <map>

#include "base/mutex.h"
#include "base/thread_pool.h"
#include "ops/archive/host_visitor.h"
#include "ops/bulk/hard_links.h"

namespace bigdir::ops {
namespace {

// Walkers mostly wait for a network, so this is a queue depth, not a count of cores.
constexpr size_t kHostWalkers = 32;
// How far they may get ahead of the sink. This bounds memory and open files.
constexpr size_t kWindowTasks = 256;

// Runs tasks on many threads, the earliest first, and gives back their finds in the walk's order.
class HostSchedule {
 public:
  HostSchedule(const Query& query, Sent sent, uint64_t device) : visitor_(query, sent, device) {}

  Status start(HostTask first) {
    {
      const Lock lock(mutex_);
      add(std::move(first));
    }
    if (!pool_.try_submit([this] { work(); })) return Error(EAGAIN, "cannot start a thread");
    return {};
  }

  // Nothing at the end. After a short wait it may give no finds.
  std::optional<std::vector<HostFind>> next() {
    const Lock lock(mutex_);
    if (!first_is_done() && !slots_.empty()) progressed_.wait_for(mutex_, kInterruptPollGap);
    if (slots_.empty()) return std::nullopt;
    if (!first_is_done()) return std::vector<HostFind>();
    has_work_.notify_one();
    return std::move(slots_.extract(slots_.begin()).mapped().finds);
  }

  // Fails if this thread is interrupted while a walker is still in a system call.
  Status stop() {
    {
      const Lock lock(mutex_);
      visitor_.stop();
      has_work_.notify_all();
    }
    return pool_.drain();
  }

 private:
  // It has a task while that waits, and finds once it is done. One that finds nothing is erased.
  struct Slot {
    std::optional<HostTask> task;
    std::vector<HostFind> finds;
  };
  using Slots = std::map<WalkOrder, Slot>;

  void add(HostTask task) REQUIRES(mutex_) {
    Slot& slot = slots_[task.order()];
    slot.task = std::move(task);
  }

  bool first_is_done() const REQUIRES(mutex_) {
    return !slots_.empty() && !slots_.begin()->second.finds.empty();
  }

  // The first from `slot` on whose task waits, or the end. `rank` counts the slots before it.
  Slots::iterator next_waiting(Slots::iterator slot, size_t& rank) REQUIRES(mutex_) {
    for (; slot != slots_.end() && rank < kWindowTasks; ++slot, ++rank) {
      if (slot->second.task) return slot;
    }
    return slots_.end();
  }

  void work() {
    const Lock lock(mutex_);
    while (!visitor_.is_stopped()) {
      size_t rank = 0;
      const auto slot = next_waiting(slots_.begin(), rank);
      if (slot == slots_.end()) {
        ++idle_;
        has_work_.wait(mutex_);
        --idle_;
        continue;
      }
      HostTask task = *std::exchange(slot->second.task, std::nullopt);
      if (next_waiting(slot, rank) != slots_.end()) call_another();
      mutex_.unlock();
      HostTaskResult result = visitor_.run(std::move(task));
      mutex_.lock();
      slot->second.finds = std::move(result.finds);
      if (slot->second.finds.empty()) slots_.erase(slot);
      for (HostTask& further : result.tasks) add(std::move(further));
      if (first_is_done() || slots_.empty()) progressed_.notify_one();
    }
  }

  void call_another() REQUIRES(mutex_) {
    if (idle_ > 0) {
      has_work_.notify_one();
    } else {
      pool_.try_submit([this] { work(); });
    }
  }

  HostVisitor visitor_;
  Mutex mutex_;
  Condition has_work_;
  Condition progressed_;
  Slots slots_ GUARDED_BY(mutex_);
  size_t idle_ GUARDED_BY(mutex_) = 0;
  ThreadPool pool_{"bigdir-walk", kHostWalkers};
};

// Passes finds on as members and problems.
struct FindSender {
  const Query& query;
  MemberSink& sink;
  Problems& problems;
  HardLinks hard_links;

  Status send_all(HostSchedule& schedule) {
    while (const std::optional<std::vector<HostFind>> finds = schedule.next()) {
      TRY(check_interrupt());
      TRY(sink.poll());
      for (const HostFind& find : *finds) TRY(send(find));
    }
    return {};
  }

  Status send(const HostFind& find) {
    const HostMember& member = find.member;
    if (!find.outcome.ok()) {
      if ((find.actions & kDelete) != 0) return problems.tolerate(member.path, find.outcome);
      TRY(problems.skip(member.path, find.outcome.error()));
      // A directory is still sent, since its entries follow.
      if (!member.attr.is_directory() || find.actions == 0) return {};
    }
    Member header = member.header();
    header.depth = find.depth;
    header.actions = find.actions;
    header.entries = find.entries;
    std::string link_to;
    if (query.wanted == Wanted::kHardLinks) {
      header.link_to = link_to = hard_links.earlier_name(0, member.attr, member.path);
    }
    return member.send(header, sink, problems);
  }
};

}  // namespace

Status walk_host_tree(UniqueFd parent, const std::string& name, const Query& query, Sent sent,
                      MemberSink& sink, Problems& problems) {
  HostMember top;
  TRY(top.stat(parent.get(), name));
  const auto start = std::make_shared<EnteredDirectory>();
  start->fd = std::move(parent);

  auto schedule = std::make_unique<HostSchedule>(query, sent, top.id.device);
  TRY(schedule->start({HostTask::kVisit, start, 0, {HostEntry{name}}}));
  Status outcome = FindSender{query, sink, problems}.send_all(*schedule);
  // A walker that is stuck in a system call keeps the schedule.
  if (!schedule->stop().ok()) std::ignore = schedule.release();
  return outcome;
}

}  // namespace bigdir::ops
