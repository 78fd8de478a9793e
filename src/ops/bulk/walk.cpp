#include "ops/bulk/walk.h"

#include <unistd.h>

#include <deque>

#include "ops/bulk/member_loader.h"
#include "ops/path/entry_chunk.h"

namespace bigdir::ops {
namespace {

// Small files are read this many at a time, which bounds the memory for their contents.
constexpr size_t kFilesReadTogether = 32;

class Walker {
 public:
  Walker(const Paths& paths, const Query& query, MemberSink& sink, Problems& problems)
      : fs_(paths.fs()),
        caller_(paths.caller()),
        query_(query),
        needs_attributes_(query.needs_attributes()),
        sink_(sink),
        problems_(problems),
        loader_(paths, query.wanted, sink, problems) {}

  Status run(const Located& top) {
    top_ = &top;
    TRY(visit(*top.attr, std::nullopt));
    while (!levels_.empty()) TRY(advance(levels_.back()));
    return {};
  }

 private:
  // A directory that is being listed.
  struct Level {
    Attr attr;
    size_t path_size = 0;
    std::unique_ptr<Listing> listing;
    EntryChunk chunk;
    size_t next = 0;
  };

  Status advance(Level& level) {
    if (level.next < level.chunk.size()) {
      return query_.wanted >= Wanted::kContents ? visit_with_contents(level) : visit_next(level);
    }
    TRY(sink_.poll());
    path_.resize(level.path_size);
    const bool lists_attributes = needs_attributes_ && query_.wanted < Wanted::kContents;
    const Status listed = level.chunk.advance(
        *level.listing, lists_attributes ? Detail::kAttributes : Detail::kNames);
    level.next = 0;
    if (!listed.ok()) TRY(problems_.skip(path_, listed.error()));
    if (listed.ok() && level.chunk.size() > 0) return {};

    const Attr attr = level.attr;
    // A removed directory's listing ends without an error, and a partial copy must not look
    // complete.
    if (listed.ok() && query_.wanted >= Wanted::kContents) TRY(check_not_removed(attr.ino));
    levels_.pop_back();
    return query_.deletes ? act(actions_for(attr), attr, std::nullopt) : Status();
  }

  Status check_not_removed(Ino dir) {
    const Result<uint64_t> entries = fs_.count_entries(caller_, dir);
    if (entries.ok()) return {};
    const bool is_gone = entries.code() == ENOENT || entries.is(Error::kNoInode);
    return problems_.skip(
        path_, is_gone ? Error(ENOENT, "it was removed as it was read") : entries.error());
  }

  void enter_next(Level& level) {
    const std::string_view name = level.chunk.name(level.chunk[level.next++]);
    path_.resize(level.path_size);
    if (!path_.empty()) path_ += '/';
    path_ += name;
  }

  Status visit_next(Level& level) {
    const EntryChunk::Item& item = level.chunk[level.next];
    enter_next(level);
    if (item.has_attr || !needs_attributes_) return visit(item.attr, std::nullopt);
    TRY(check_interrupt());
    problems_.report(path_, Error(EIO));
    return {};
  }

  // Visits a run of entries that ends with the first directory.
  Status visit_with_contents(Level& level) {
    reads_.clear();
    for (size_t i = level.next; i < level.chunk.size() && reads_.size() < kFilesReadTogether; ++i) {
      reads_.push_back({.ino = level.chunk[i].attr.ino});
      if (level.chunk[i].attr.is_directory()) break;
    }
    fs_.read_files(caller_, reads_, contents_);
    for (const FileRead& read : reads_) {
      enter_next(level);
      if (read.outcome.ok()) {
        TRY(visit(read.attr, read.contents));
      } else if (query_.excluded.match(path_, level.chunk[level.next - 1].attr.is_directory())) {
        continue;
      } else if (read.outcome.is(Error::kNoInode)) {
        problems_.report(path_, Error(ENOENT, "it was removed before it could be read"));
      } else {
        TRY(problems_.skip(path_, read.outcome.error()));
      }
    }
    return {};
  }

  Actions actions_for(const Attr& attr) const {
    const auto has_no_entries = [&] {
      const Result<uint64_t> entries = fs_.count_entries(caller_, attr.ino);
      return entries.ok() && *entries == 0;
    };
    return query_.actions_for({path_, levels_.size(), attr, has_no_entries});
  }

  Status visit(const Attr& attr, std::optional<std::string_view> contents) {
    const Actions actions = actions_for(attr);
    const bool descends =
        attr.is_directory() && levels_.size() < query_.max_depth && (actions & kPrune) == 0;
    if (descends && levels_.size() == query_.totals_depth && TRY(send_totals(attr))) return {};
    if (!(descends && query_.deletes)) TRY(act(actions, attr, contents));
    if (!descends) return {};

    Result<std::unique_ptr<Listing>> listing = open_listing(attr.ino);
    if (!listing.ok()) return problems_.skip(path_, listing.error());
    levels_.push_back({attr, path_.size(), listing.take()});
    return {};
  }

  // False if the directory must be walked.
  Result<bool> send_totals(const Attr& dir) {
    if (!query_.excluded.patterns.empty() || !query_.steps.empty()) return false;
    if (!levels_.empty()) {
      // A file with names in two directories would count in both.
      if (!top_totals_) top_totals_ = fs_.totals(caller_, top_->attr->ino);
      if (!top_totals_->ok() || (*top_totals_)->further_names > 0) return false;
    }
    const Result<std::optional<Totals>> found = fs_.disk_usage(caller_, dir.ino);
    if (found.gave_up()) return found.error();
    if (!found.ok() || !*found) return false;
    Member member{.path = path_,
                  .attr = dir,
                  .depth = static_cast<uint32_t>(levels_.size()),
                  .inodes = (*found)->inodes()};
    member.attr.size = (*found)->apparent_bytes;
    member.attr.blocks = (*found)->blocks;
    TRY(sink_.add(member));
    return true;
  }

  Result<std::unique_ptr<Listing>> open_listing(Ino dir) {
    const bool names_alone = !needs_attributes_ && levels_.size() + 1 == query_.max_depth;
    if (!names_alone) TRY(fs_.access(caller_, dir, X_OK));
    return fs_.open_dir(caller_, dir);
  }

  Status act(Actions actions, const Attr& attr, std::optional<std::string_view> contents) {
    if ((actions & ~kPrune) == 0) return {};
    if ((actions & kDelete) != 0 && !TRY(remove_current(attr))) return {};
    Member member{.path = path_,
                  .attr = attr,
                  .depth = static_cast<uint32_t>(levels_.size()),
                  .actions = actions};
    if (levels_.empty() && attr.is_directory() && !query_.deletes) {
      const Result<uint64_t> entries = fs_.count_entries(caller_, attr.ino);
      member.entries = entries.code() == EACCES ? kUnknownEntries : TRY(entries);
    }
    return loader_.send(member, contents);
  }

  Result<bool> remove_current(const Attr& seen) {
    const Ino dir = levels_.empty() ? top_->dir : levels_.back().attr.ino;
    const std::string_view name = levels_.empty() ? top_->name : split_last_name(path_).second;
    if (name.empty()) return false;  // A root stays, as "." does with find(1).
    // It may have been rewritten or replaced since it was listed. A directory has been emptied.
    const auto still_matches = [&](const Attr& now) {
      return now.ino == seen.ino && (now.is_directory() || (actions_for(now) & kDelete) != 0);
    };
    const Result<Freed> removed =
        fs_.remove(caller_, dir, name, {.only_if = std::ref(still_matches)});
    if (removed.ok() || removed.code() == ENOENT) return removed.ok();
    TRY(problems_.tolerate(path_, removed.error()));
    return false;
  }

  LocalFilesystem& fs_;
  const Caller& caller_;
  const Query& query_;
  const bool needs_attributes_;
  MemberSink& sink_;
  Problems& problems_;
  MemberLoader loader_;

  const Located* top_ = nullptr;
  std::optional<Result<Totals>> top_totals_;
  std::deque<Level> levels_;
  std::string path_;
  std::vector<FileRead> reads_;
  std::string contents_;
};

}  // namespace

Status walk(const Paths& paths, const Located& top, const Query& query, MemberSink& sink,
            Problems& problems) {
  return Walker(paths, query, sink, problems).run(top);
}

}  // namespace bigdir::ops
