#pragma once

#include <atomic>
#include <memory>

#include "ops/archive/host_file.h"
#include "ops/archive/host_walk.h"

// The pieces of work that make up `walk_host_tree`.
namespace bigdir::ops {

// The index of each entry on the way down from the top. These sort depth first.
using WalkOrder = std::vector<uint64_t>;

// A directory that the walk has entered, or the top's parent, which alone has no `parent`.
struct EnteredDirectory {
  std::shared_ptr<EnteredDirectory> parent;
  WalkOrder order;
  HostEntry entry;
  std::string path;
  UniqueFd fd;  // Its first listing opens it.
  // Its tasks that have not ended, and its subdirectories that have not been left.
  std::atomic<size_t> unfinished = 0;
  std::atomic<bool> has_problem = false;  // In it or below.
};

struct HostTask {
  enum Kind : uint8_t { kList, kVisit, kLeave };

  Kind kind;
  std::shared_ptr<EnteredDirectory> directory;
  uint64_t index = 0;  // Of the first entry that it lists or visits. The greatest for kLeave.
  std::vector<HostEntry> entries;
  bool lists_on = false;  // The next listing follows these entries.

  WalkOrder order() const;
};

// A file for the sink, or a problem.
struct HostFind {
  HostMember member;
  uint32_t depth = 0;
  Actions actions = 0;
  uint64_t entries = 0;
  Status outcome;
};

struct HostTaskResult {
  std::vector<HostFind> finds;
  std::vector<HostTask> tasks;  // All of them come after the finds in the walk's order.
};

// Makes a walk's system calls. Any thread may call.
class HostVisitor {
 public:
  HostVisitor(Query query, Sent sent, uint64_t device);

  HostTaskResult run(HostTask task) const;
  // Tasks under way end at their next file.
  void stop() { is_stopped_ = true; }
  bool is_stopped() const { return is_stopped_; }

 private:
  void list(const HostTask& task, HostTaskResult& result) const;
  void visit_entries(HostTask& task, HostTaskResult& result) const;
  // True if the walk is to enter it.
  bool visit(EnteredDirectory& parent, HostEntry& entry, HostTaskResult& result) const;
  void leave(const EnteredDirectory& directory, HostTaskResult& result) const;
  Actions actions_for(const HostFind& find, int parent, const std::string& name) const;
  // False if there is nothing to send.
  Result<bool> act(HostFind& find, int parent, const std::string& name) const;
  Status load(HostMember& member, int parent, const std::string& name) const;
  void add(HostFind find, const Result<bool>& acted, EnteredDirectory& parent,
           HostTaskResult& result) const;

  const Query query_;
  const Sent sent_;
  const uint64_t device_;
  const bool needs_attributes_ = query_.needs_attributes();
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace bigdir::ops
