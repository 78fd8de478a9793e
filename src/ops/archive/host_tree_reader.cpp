#include <algorithm>

#include "base/mutex.h"
#include "base/thread_pool.h"
#include "ops/archive/host_file.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/hard_links.h"
#include "ops/path/paths.h"

namespace bigdir::ops {
namespace {

// Readers mostly wait for a disk or a network, so this is a queue depth, not a count of cores.
constexpr size_t kHostReaders = 16;
constexpr size_t kLoadedBytesPerSend = 256 * kKiB;

// A directory that has entries left to read. It is opened only when a reader dequeues it.
struct HostDirectory {
  std::string path;
  std::shared_ptr<UniqueFd> fd;  // Its parent's, until it is opened.
  std::string unopened_name;
  std::vector<HostEntry> names;  // Its next batch, if that has been read ahead.
};

class HostTreeReader {
 public:
  HostTreeReader(const HostFilter& filter, MemberSink& sink, Problems& problems)
      : filter_(filter), sink_(sink), problems_(problems) {}

  Status run(UniqueFd top) {
    std::vector<HostMember> first(1);
    TRY(first[0].stat(top.get(), "."));
    TRY(first[0].load(top.get(), "."));
    TRY(send(first));
    add_work({.fd = std::make_shared<UniqueFd>(std::move(top))});
    {
      ThreadPool helpers("bigdir-import", kHostReaders - 1);
      for (size_t i = 1; i < kHostReaders; ++i) helpers.try_submit([this] { work(); });
      work();
    }
    const Lock lock(mutex_);
    return failure_;
  }

 private:
  void work() {
    const Lock lock(mutex_);
    while (failure_.ok() && (!waiting_.empty() || busy_ > 0)) {
      if (waiting_.empty()) {
        changed_.wait(mutex_);
        continue;
      }
      HostDirectory directory = std::move(waiting_.back());
      waiting_.pop_back();
      ++busy_;
      mutex_.unlock();
      const Status outcome = read_batch(directory);
      mutex_.lock();
      --busy_;
      if (failure_.ok()) failure_ = outcome;
    }
    changed_.notify_all();
  }

  // Work is taken LIFO, which bounds the number of queued and of open directories.
  void add_work(HostDirectory directory) {
    const Lock lock(mutex_);
    waiting_.push_back(std::move(directory));
    changed_.notify_one();
  }

  Status read_batch(HostDirectory& directory) {
    if (directory.names.empty()) read_names(directory);
    const std::vector<HostEntry> names = std::exchange(directory.names, {});
    // Read one batch ahead, so that an exhausted directory is not kept open in the queue.
    if (!names.empty()) read_names(directory);
    if (!directory.names.empty()) add_work(directory);

    std::vector<HostMember> members = stat_entries(directory, names);
    if (filter_.find_unchanged && !members.empty()) TRY(mark_unchanged(members));

    std::vector<HostMember> loaded;
    std::vector<HostDirectory> found;
    size_t loaded_bytes = 0;
    for (HostMember& member : members) {
      // One that has several links may be the first name of another.
      if (member.is_unchanged && member.attr.links < 2) continue;
      const std::string name(split_last_name(member.path).second);
      const Status status = member.is_unchanged ? Status() : member.load(directory.fd->get(), name);
      if (!status.ok()) {
        report(member.path, status.error());
        continue;
      }
      if (member.attr.is_directory()) found.push_back({member.path, directory.fd, name});
      loaded_bytes += member.to_stream.valid() ? kLoadedBytesPerSend : member.contents.size();
      loaded.push_back(std::move(member));
      if (loaded_bytes < kLoadedBytesPerSend) continue;
      TRY(send(loaded));
      loaded_bytes = 0;
    }
    TRY(send(loaded));
    for (HostDirectory& subdirectory : found) add_work(std::move(subdirectory));
    return {};
  }

  std::vector<HostMember> stat_entries(const HostDirectory& directory,
                                       const std::vector<HostEntry>& entries) {
    std::vector<HostMember> members;
    members.reserve(entries.size());
    for (const HostEntry& entry : entries) {
      HostMember member{.path = join_path(directory.path, entry.name), .attr = entry.attr};
      const Status status = member.stat(directory.fd->get(), entry.name);
      if (filter_.excluded.match(member.path, member.attr.is_directory())) continue;
      if (!status.ok()) {
        report(member.path, status.error());
      } else if (std::ranges::count(filter_.destination, member.id) == 0) {
        members.push_back(std::move(member));
      }
    }
    return members;
  }

  Status mark_unchanged(std::vector<HostMember>& members) const {
    std::vector<Member> headers;
    headers.reserve(members.size());
    for (const HostMember& member : members) headers.push_back(member.header());
    const std::vector<bool> answers = TRY(filter_.find_unchanged(headers));
    for (size_t i = 0; i < members.size(); ++i) members[i].is_unchanged = answers[i];
    return {};
  }

  void read_names(HostDirectory& directory) {
    Result<std::vector<HostEntry>> names = next_names(directory);
    if (!names.ok()) return report(directory.path, names.error());
    directory.names = names.take();
  }

  static Result<std::vector<HostEntry>> next_names(HostDirectory& directory) {
    if (const std::string name = std::exchange(directory.unopened_name, {}); !name.empty()) {
      directory.fd =
          std::make_shared<UniqueFd>(TRY(open_host_directory(directory.fd->get(), name)));
    }
    return next_host_entries(directory.fd->get());
  }

  // Empties `members`.
  Status send(std::vector<HostMember>& members) {
    const Lock lock(sink_mutex_);
    TRY(sink_.poll());
    for (const HostMember& member : std::exchange(members, {})) {
      const std::string link_to =
          hard_links_.earlier_name(member.id.device, member.attr, member.path);
      if (member.is_unchanged && link_to.empty()) continue;
      Member header = member.header();
      header.link_to = link_to;
      TRY(member.send(header, sink_, problems_));
    }
    return {};
  }

  void report(std::string_view path, const Error& error) {
    const Lock lock(sink_mutex_);
    problems_.report(path, error);
  }

  const HostFilter& filter_;

  Mutex sink_mutex_;
  MemberSink& sink_ GUARDED_BY(sink_mutex_);
  Problems& problems_ GUARDED_BY(sink_mutex_);
  HardLinks hard_links_ GUARDED_BY(sink_mutex_);

  Mutex mutex_;
  Condition changed_;
  std::vector<HostDirectory> waiting_ GUARDED_BY(mutex_);
  size_t busy_ GUARDED_BY(mutex_) = 0;
  Status failure_ GUARDED_BY(mutex_);
};

}  // namespace

Status read_host_tree(UniqueFd top, const HostFilter& filter, MemberSink& sink,
                      Problems& problems) {
  return HostTreeReader(filter, sink, problems).run(std::move(top));
}

}  // namespace bigdir::ops
