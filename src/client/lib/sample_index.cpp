#include "client/lib/sample_index.h"

#include "base/interrupt.h"
#include "client/lib/parallel_batch.h"
#include "ops/bulk/pattern.h"

namespace bigdir {
namespace {

constexpr uint64_t kSamplesPerGappedRun = 64;
constexpr uint64_t kEntriesPerTransaction = 4096;
// A bucket is asked about this many at once.
constexpr size_t kDirectoriesPerBatch = 4096;

Position position_plus(Position position, uint64_t count) {
  return Position{raw(position) + count};
}

}  // namespace

// Finds the runs and the subdirectories of one directory.
class SampleIndex::Survey {
 public:
  Status take(Store& store, const SampleIndex& index, const Parent& parent) {
    const auto some = [&](ReadTransaction& tx) { return go_on(tx, index, parent); };
    while (TRY(store.view(some))) TRY(check_interrupt());
    return {};
  }

  std::vector<Run> runs;
  std::vector<Parent> children;

 private:
  // Returns whether more is left.
  Result<bool> go_on(ReadTransaction& tx, const SampleIndex& index, const Parent& parent) {
    const Inode dir = TRY(tx.inode(parent.ino));
    const bool is_packed =
        index.patterns_.empty() && dir.entries == raw(dir.next_stamp) - raw(kFirstStamp);
    uint64_t taken = 0;
    const auto note = [&](const Entry& entry) -> Result<bool> {
      if (is_packed) add_all_before(entry.position);
      if (entry.type == FileType::kDirectory) {
        children.push_back({entry.ino, parent.path + std::string(entry.name) + '/'});
      }
      if (index.is_sample(entry)) add(entry.position);
      after_ = entry.position;
      return ++taken < kEntriesPerTransaction;
    };
    TRY(is_packed ? tx.list_subdirectories(dir, after_, note)
                  : tx.list(dir, after_, dir.next_stamp, note));
    if (taken == kEntriesPerTransaction) return true;
    if (is_packed) add_all_before(Position{raw(dir.next_stamp)});
    return false;
  }

  void add_all_before(Position end) {
    if (raw(end) > raw(after_) + 1) runs.push_back({after_, raw(end) - raw(after_) - 1});
  }

  void add(Position position) {
    const bool follows = !runs.empty() && !runs.back().has_gaps &&
                         position == position_plus(runs.back().after, runs.back().count + 1);
    if (runs.empty() || (!follows && runs.back().count >= kSamplesPerGappedRun)) {
      runs.push_back({Position{raw(position) - 1}});
    } else if (!follows) {
      runs.back().has_gaps = true;
    }
    ++runs.back().count;
  }

  Position after_ = kDotDotPosition;
};

Result<SampleIndex> SampleIndex::build(Store& store, Ino top, std::string_view path,
                                       std::vector<std::string> patterns) {
  SampleIndex index;
  index.patterns_ = std::move(patterns);
  index.directories_.push_back({top, std::string(path)});
  if (!path.empty() && !path.ends_with('/')) index.directories_[0].path += '/';

  for (size_t done = 0; done < index.directories_.size();) {
    std::vector<Survey> surveys(std::min(kDirectoriesPerBatch, index.directories_.size() - done));
    const auto work = [&](ParallelBatch::Cursor& cursor) -> std::optional<ParallelBatch::Failure> {
      while (const std::optional<ParallelBatch::Range> next = cursor.take()) {
        const Parent& parent = index.directories_[done + next->first];
        const Status taken = surveys[next->first].take(store, index, parent);
        if (!taken.ok()) return {{next->first, taken.error().within(parent.path)}};
      }
      return std::nullopt;
    };
    if (const auto failure = ParallelBatch(surveys.size(), 1, work).run()) return failure->error;
    TRY(check_interrupt());

    for (Survey& survey : surveys) {
      for (Run& run : survey.runs) {
        run.directory = done;
        run.first = std::exchange(index.size_, index.size_ + run.count);
        index.runs_.push_back(run);
      }
      std::ranges::move(survey.children, std::back_inserter(index.directories_));
      ++done;
    }
  }
  return index;
}

bool SampleIndex::is_sample(const Entry& entry) const {
  const auto matches = [&](const std::string& pattern) {
    return ops::pattern_matches(pattern, entry.name, 0);
  };
  return entry.type != FileType::kDirectory &&
         (patterns_.empty() || std::ranges::any_of(patterns_, matches));
}

Status SampleIndex::visit(Store& store, uint64_t first, uint64_t end, Visitor visitor) const {
  for (auto next = std::ranges::upper_bound(runs_, first, {}, &Run::first); first < end; ++next) {
    const Run& run = next[-1];
    const uint64_t count = std::min(end, run.first + run.count) - first;
    TRY(visit_run(store, run, first - run.first, count, visitor));
    first += count;
  }
  return {};
}

Status SampleIndex::visit_run(Store& store, const Run& run, uint64_t skip, uint64_t count,
                              Visitor visitor) const {
  Position after = run.has_gaps ? run.after : position_plus(run.after, std::exchange(skip, 0));
  TRY(store.view([&](ReadTransaction& tx) -> Status {
    const Inode dir = TRY(tx.inode(directories_[run.directory].ino));
    const Stamp horizon = run.has_gaps ? dir.next_stamp : Stamp{raw(after) + count + 1};
    return tx.list(dir, after, horizon, [&](const Entry& entry) -> Result<bool> {
      if (run.has_gaps && !is_sample(entry)) {
        // It lies in a gap.
      } else if (skip > 0) {
        --skip;
      } else if (run.has_gaps || entry.position == position_plus(after, 1)) {
        TRY(visitor(tx, run.directory, entry));
        --count;
      } else {
        return false;
      }
      after = entry.position;
      return count > 0;
    });
  }));
  return count == 0 ? Status() : Error(Error::kDamage, "a directory has lost entries");
}

}  // namespace bigdir
