#include "fs/volume/check/findings.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

namespace bigdir::check {
namespace {

constexpr size_t kMaxPathBytes = 4096;
constexpr size_t kMaxNamesSought = 200'000;
// The first scan finds the files and the second their directories. Each further one gets past a
// directory whose inode is lost.
constexpr int kMaxNameScans = 6;

class PathFinder {
 public:
  explicit PathFinder(View& view) : view_(view) {}

  // Asks for the names of `ino` and, as far as their inodes tell, of the directories above it.
  void seek(Ino ino) {
    while (ino > kRootIno && names_.size() < kMaxNamesSought && names_.try_emplace(ino).second) {
      needs_scan_ = true;
      const Result<Inode> inode = view_.inode(ino);
      ino = inode.ok() ? inode->parent : kNoIno;
    }
  }

  void scan() {
    for (int round = 0; round < kMaxNameScans && std::exchange(needs_scan_, false); ++round) {
      for (View::Cursor at = view_.all_of(RecordKind::kEntry); at.valid(); at.next()) {
        const Result<Entry> entry = decode_entry(at.key(), at.value());
        const auto sought = entry.ok() ? names_.find(entry->ino) : names_.end();
        if (sought == names_.end() || sought->second.dir != kNoIno) continue;
        sought->second = {Ino{at.key().object()}, std::string(entry->name)};
        seek(Ino{at.key().object()});
      }
    }
  }

  std::string path_of(Ino ino) const {
    std::string path;
    for (const Ino start = ino; ino != kRootIno;) {
      const auto found = names_.find(ino);
      if (found == names_.end() || found->second.dir == kNoIno || path.size() > kMaxPathBytes ||
          (ino == start && !path.empty())) {
        return fmt::format("#{}{}", raw(ino), path);
      }
      path.insert(0, "/" + found->second.name);
      ino = found->second.dir;
    }
    return path.empty() ? "/" : path;
  }

 private:
  struct Name {
    Ino dir = kNoIno;
    std::string name;
  };

  View& view_;
  absl::flat_hash_map<Ino, Name> names_;
  bool needs_scan_ = false;
};

}  // namespace

void Findings::note(std::string message) {
  if (std::ranges::find(report_.notes, message) == report_.notes.end()) {
    report_.notes.push_back(std::move(message));
  }
}

void Findings::add(Ino ino, std::string message) {
  if (++report_.problem_count > Report::kMaxListed) return;
  report_.problems.push_back({view_.snapshot(), ino, "", std::move(message)});
}

void Findings::name_paths() {
  const std::span<Problem> problems = std::span(report_.problems).subspan(first_);
  PathFinder finder(view_);
  for (const Problem& problem : problems) finder.seek(problem.ino);
  finder.scan();
  for (Problem& problem : problems) {
    if (problem.ino != kNoIno) problem.path = finder.path_of(problem.ino);
  }
}

}  // namespace bigdir::check
