#include "ops/archive/host_visitor.h"

#include <fcntl.h>

namespace bigdir::ops {
namespace {

// How many entries one task visits, each waiting for the one before.
size_t entries_per_task(const Query& query) {
  // The kernel lets one removal at a time into a directory, so a second thread would only wait.
  if (query.deletes || !query.needs_attributes()) return SIZE_MAX;
  return query.wanted >= Wanted::kContents ? 1 : 4;
}

// Stops once it has reached `enough`.
Result<uint64_t> count_host_entries(int parent, const std::string& name, uint64_t enough) {
  const UniqueFd directory = TRY(open_host_directory(parent, name));
  uint64_t count = 0;
  for (size_t more = 1; more > 0 && count < enough; count += more) {
    more = TRY(next_host_entries(directory.get())).size();
  }
  return count;
}

Result<std::vector<HostEntry>> next_entries(EnteredDirectory& directory) {
  if (!directory.fd.valid()) {
    directory.fd = TRY(open_host_directory(directory.parent->fd.get(), directory.entry.name));
  }
  return next_host_entries(directory.fd.get());
}

// Reads a streamed file for the caches' sake.
class Discarder final : public MemberSink, public Problems {
 public:
  explicit Discarder(const HostVisitor& visitor) : visitor_(visitor) {}

  Status read(const HostMember& member) {
    TRY(member.send({}, *this, *this));
    return outcome_;
  }

 private:
  Status add(const Member& /*member*/) override { return {}; }
  Status write(uint64_t /*offset*/, std::string_view /*bytes*/) override {
    return visitor_.is_stopped() ? Error(Error::kCancelled) : Status();
  }
  void report(std::string_view /*path*/, const Error& error) override { outcome_ = error; }

  const HostVisitor& visitor_;
  Status outcome_;
};

}  // namespace

WalkOrder HostTask::order() const {
  WalkOrder whole = directory->order;
  whole.push_back(index);
  return whole;
}

HostVisitor::HostVisitor(Query query, Sent sent, uint64_t device)
    : query_(std::move(query)), sent_(sent), device_(device) {}

HostTaskResult HostVisitor::run(HostTask task) const {
  HostTaskResult result;
  if (task.kind == HostTask::kList) list(task, result);
  if (task.kind == HostTask::kVisit) visit_entries(task, result);
  if (task.kind == HostTask::kLeave) leave(*task.directory, result);
  if (!query_.deletes) return result;

  for (const HostTask& next : result.tasks) ++next.directory->unfinished;
  const auto& ended = task.kind == HostTask::kLeave ? task.directory->parent : task.directory;
  if (ended->parent && --ended->unfinished == 0) {
    result.tasks.push_back({HostTask::kLeave, ended, UINT64_MAX});
  }
  return result;
}

void HostVisitor::list(const HostTask& task, HostTaskResult& result) const {
  EnteredDirectory& directory = *task.directory;
  Result<std::vector<HostEntry>> entries = next_entries(directory);
  if (!entries.ok()) {
    return add({.member = {.path = directory.path}}, entries.error(), directory, result);
  }
  if (entries->empty()) return;

  // A directory ends its task, so that what lies below it sorts between two.
  const size_t most = entries_per_task(query_);
  uint64_t index = task.index;
  for (HostEntry& entry : *entries) {
    if (result.tasks.empty() || result.tasks.back().entries.size() == most ||
        result.tasks.back().entries.back().attr.is_directory()) {
      result.tasks.push_back({HostTask::kVisit, task.directory, index});
    }
    result.tasks.back().entries.push_back(std::move(entry));
    ++index;
  }
  // One large directory must not take the threads from others, where removals could go on.
  if (query_.deletes) {
    result.tasks.back().lists_on = true;
  } else {
    result.tasks.push_back({HostTask::kList, task.directory, index});
  }
}

void HostVisitor::visit_entries(HostTask& task, HostTaskResult& result) const {
  EnteredDirectory& parent = *task.directory;
  size_t visited = 0;
  while (visited < task.entries.size() && !is_stopped_) {
    HostEntry& entry = task.entries[visited++];
    if (!visit(parent, entry, result)) continue;
    const auto entered = std::make_shared<EnteredDirectory>();
    entered->parent = task.directory;
    entered->order = HostTask{task.kind, task.directory, task.index + visited - 1}.order();
    entered->path = parent.parent ? join_path(parent.path, entry.name) : "";
    entered->entry = std::move(entry);
    ++parent.unfinished;
    result.tasks.push_back({HostTask::kList, entered});
    break;
  }
  // Entries remain if the listing did not tell that one was a directory.
  task.entries.erase(task.entries.begin(), task.entries.begin() + static_cast<ptrdiff_t>(visited));
  task.index += visited;
  if (!task.entries.empty()) {
    result.tasks.push_back(task);
  } else if (task.lists_on) {
    result.tasks.push_back({HostTask::kList, task.directory, task.index});
  }
}

bool HostVisitor::visit(EnteredDirectory& parent, HostEntry& entry, HostTaskResult& result) const {
  HostFind find{.member = {.path = parent.parent ? join_path(parent.path, entry.name) : "",
                           .attr = entry.attr},
                .depth = static_cast<uint32_t>(parent.order.size())};
  HostMember& member = find.member;
  const bool may_enter = find.depth < query_.max_depth;
  if (needs_attributes_ || entry.attr.mode == 0 || (entry.attr.is_directory() && may_enter)) {
    if (const Status found = member.stat(parent.fd.get(), entry.name); !found.ok()) {
      if (query_.excluded.match(member.path, entry.attr.is_directory())) return false;
      add(std::move(find), found.error(), parent, result);
      return false;
    }
    entry.attr = member.attr;
  }
  find.actions = actions_for(find, parent.fd.get(), entry.name);
  const bool enters = member.attr.is_directory() && may_enter && (find.actions & kPrune) == 0 &&
                      member.id.device == device_;
  if (enters && query_.deletes) return true;
  const Result<bool> acted = act(find, parent.fd.get(), entry.name);
  add(std::move(find), acted, parent, result);
  return enters;
}

void HostVisitor::leave(const EnteredDirectory& directory, HostTaskResult& result) const {
  EnteredDirectory& parent = *directory.parent;
  HostFind find{.member = {.path = directory.path, .attr = directory.entry.attr},
                .depth = static_cast<uint32_t>(parent.order.size())};
  find.actions = actions_for(find, parent.fd.get(), directory.entry.name);
  const Result<bool> acted = act(find, parent.fd.get(), directory.entry.name);
  // The reason has been reported.
  if (acted.code() == ENOTEMPTY && directory.has_problem) {
    parent.has_problem = true;
  } else {
    add(std::move(find), acted, parent, result);
  }
}

Actions HostVisitor::actions_for(const HostFind& find, int parent, const std::string& name) const {
  const auto has_no_entries = [&] {
    const Result<uint64_t> entries = count_host_entries(parent, name, 1);
    return entries.ok() && *entries == 0;
  };
  return query_.actions_for({find.member.path, find.depth, find.member.attr, has_no_entries});
}

Result<bool> HostVisitor::act(HostFind& find, int parent, const std::string& name) const {
  if ((find.actions & ~kPrune) == 0) return false;
  const bool is_directory = find.member.attr.is_directory();
  if ((find.actions & kDelete) != 0) {
    if (name == ".") return false;  // It stays, as with find(1).
    if (::unlinkat(parent, name.c_str(), is_directory ? AT_REMOVEDIR : 0) != 0) return Error(errno);
    return sent_ != Sent::kNothing;
  }
  if (query_.max_depth == 0 && is_directory) {
    const Result<uint64_t> entries = count_host_entries(parent, name, UINT64_MAX);
    find.entries = entries.code() == EACCES ? kUnknownEntries : TRY(entries);
  }
  TRY(load(find.member, parent, name));
  return sent_ != Sent::kNothing;
}

Status HostVisitor::load(HostMember& member, int parent, const std::string& name) const {
  if (query_.wanted < Wanted::kTargets) return {};
  if (query_.wanted == Wanted::kTargets) return member.load_target(parent, name);
  TRY(member.load(parent, name));
  if (sent_ == Sent::kAll) {
    member.find_extents();
    return {};
  }
  TRY(Discarder(*this).read(member));
  member = {.path = std::move(member.path), .attr = member.attr};
  return {};
}

void HostVisitor::add(HostFind find, const Result<bool>& acted, EnteredDirectory& parent,
                      HostTaskResult& result) const {
  if (acted.ok() && !*acted) return;
  if (!acted.ok()) {
    // A file may go at any time, but a copy that lacks it must not look complete.
    const bool copies = query_.wanted >= Wanted::kContents && sent_ == Sent::kAll;
    if (acted.code() == ENOENT && !copies) return;
    find.outcome = acted.error();
    parent.has_problem = true;
  }
  result.finds.push_back(std::move(find));
}

}  // namespace bigdir::ops
