#include "ops/bulk/kept_files.h"

#include "base/hash.h"
#include "ops/bulk/walk.h"

namespace bigdir::ops {
namespace {

// A server holds the problems until the import ends.
constexpr size_t kMaxSweepProblems = 1000;

// Two names with one hash only leave a file that should have gone.
uint64_t hash_of_entry(Ino dir, std::string_view name) { return keyed_hash(name, raw(dir)); }

class Sweeper final : public MemberSink, public Problems {
 public:
  Sweeper(const KeptFiles& kept, const Paths& paths, Problems& problems)
      : kept_(kept), fs_(paths.fs()), caller_(paths.caller()), problems_(problems) {}

  Status add(const Member& member) override {
    TRY(leave_to_depth(member.depth));
    const bool stays =
        levels_.empty() ||
        kept_.contains(levels_.back().ino, split_last_name(member.path).second, member.attr.ino);
    if (member.attr.is_directory()) {
      levels_.push_back({std::string(member.path), member.attr.ino, stays});
      return {};
    }
    return stays ? Status() : tolerate(member.path, remove(member.path, member.attr.ino));
  }

  Status poll() override {
    if (reported_ >= kMaxSweepProblems) return Error(EPERM, "too many files cannot be deleted");
    return check_interrupt();
  }

  void report(std::string_view path, const Error& error) override {
    ++reported_;
    problems_.report(path, error);
  }

  Status leave_to_depth(size_t depth) {
    while (levels_.size() > depth) {
      const Level left = std::move(levels_.back());
      levels_.pop_back();
      if (left.mtime) {
        const Result<Attr> set = fs_.set_attr(caller_, left.ino, {.mtime = left.mtime});
        if (!set.ok() && !set.is(Error::kNoInode)) TRY(tolerate(left.path, set.error()));
      }
      if (!left.stays) TRY(tolerate(left.path, remove(left.path, left.ino)));
    }
    return {};
  }

 private:
  struct Level {
    std::string path;
    Ino ino;
    bool stays;
    std::optional<Time> mtime;  // From before the first removal, if the caller can put it back.
  };

  Status remove(std::string_view path, Ino ino) {
    Level& parent = levels_.back();
    if (!parent.mtime) {
      const Attr attr = TRY(fs_.get_attr(parent.ino));
      if (caller_.owns(attr)) parent.mtime = attr.mtime;
    }
    const Result<Freed> removed =
        fs_.remove(caller_, parent.ino, split_last_name(path).second,
                   {.only_if = [ino](const Attr& now) { return now.ino == ino; }});
    if (removed.ok() || removed.code() == ENOENT || removed.code() == ENOTEMPTY) return {};
    return removed.error();
  }

  const KeptFiles& kept_;
  LocalFilesystem& fs_;
  const Caller& caller_;
  Problems& problems_;
  std::vector<Level> levels_;
  size_t reported_ = 0;
};

}  // namespace

void KeptFiles::keep(Ino dir, std::string_view name, const Attr& attr) {
  if (attr.links > 1 && !attr.is_directory()) return keep_name(dir, name);
  keep_inode(attr.ino);
}

void KeptFiles::keep_name(Ino dir, std::string_view name) {
  names_.insert(hash_of_entry(dir, name));
}

bool KeptFiles::contains(Ino dir, std::string_view name, Ino ino) const {
  const auto word = inodes_.find(raw(ino) / 64);
  return (word != inodes_.end() && (word->second >> raw(ino) % 64 & 1) != 0) ||
         names_.contains(hash_of_entry(dir, name));
}

Status KeptFiles::remove_rest(const Paths& paths, const Exclusions& spared,
                              Problems& problems) const {
  Sweeper sweeper(*this, paths, problems);
  TRY(walk(paths, TRY(paths.find(".", LastLink::kFollow)), {.excluded = spared}, sweeper, sweeper));
  return sweeper.leave_to_depth(0);
}

}  // namespace bigdir::ops
