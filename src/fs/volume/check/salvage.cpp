#include <fmt/core.h>
#include <unistd.h>

#include "fs/posix/damage.h"
#include "fs/posix/xattr_set.h"
#include "fs/volume/check/checks.h"
#include "fs/volume/check/number_set.h"
#include "fs/volume/check/recovered_volume.h"
#include "fs/volume/check/stored_pages.h"

namespace bigdir {
namespace check {
namespace {

// An inode of the damaged volume, or what can be guessed of one that is lost.
struct Original {
  Inode inode;
  bool guessed = false;
};

class Salvage {
 public:
  Salvage(View& view, Search& search, Filesystem& target, Report& report, const Progress& progress)
      : view_(view),
        search_(search),
        target_(target),
        report_(report),
        findings_(report, view),
        meter_(progress, view.counters()[kInodeCount]) {}

  Status run() {
    const Original root = original(kRootIno, FileType::kDirectory);
    seen_.insert(raw(kRootIno));
    ++report_.directories;
    open_directories_.push_back({root, kRootIno});
    TRY(copy_open_directories());

    // Directories come before files, so that whatever still has a name keeps it.
    for (const RecordKind kind : {RecordKind::kEntry, RecordKind::kInode, RecordKind::kPage}) {
      Status status;
      view_.for_each_owner(kind, [&](Ino ino) {
        if (status.ok() && !seen_.contains(raw(ino))) status = adopt(ino, kind);
      });
      TRY(status);
    }
    TRY(copy_attributes(root, kRootIno));
    TRY(copy_stray_pages());
    if (view_.has_searched()) {
      findings_.add(
          "parts of the tree are damaged; what lay below them was found by search, and files that "
          "had been deleted may be among it");
    }
    findings_.name_paths();
    return {};
  }

 private:
  struct OpenDirectory {
    Original from;
    Ino to;
    uint64_t next_position = 0;
    uint64_t entries = 0;
  };
  struct Linked {
    Ino copy;
    uint32_t names_left;
  };
  struct Incomplete {
    Original from;
    Ino to;
    uint64_t pages;
  };

  Original original(Ino ino, FileType type) {
    const Result<Inode> inode = view_.inode(ino);
    if (inode.ok() && (ino != kRootIno || inode->attr.is_directory())) return {*inode};
    // It may have been private, so only its new owner gets to see it.
    const uint32_t mode = raw(type) << 12 | (type == FileType::kDirectory ? 0700 : 0600);
    const Attr attr{.ino = ino, .mode = mode, .links = UINT32_MAX, .size = kMaxFileBytes};
    return {{.attr = attr, .has_xattrs = true}, /*guessed=*/true};
  }

  // Without recursion, since a tree may be of any depth.
  Status copy_open_directories() {
    while (!open_directories_.empty()) {
      const size_t depth = open_directories_.size();
      const Ino from = open_directories_.back().from.inode.ino();
      const Key next = entry_key(from, Position{open_directories_.back().next_position});
      View::Cursor at(view_, {next, entry_key(from, Position{kPositionLimit})});
      for (; at.valid() && open_directories_.size() == depth; at.next()) {
        OpenDirectory& dir = open_directories_.back();
        dir.next_position = at.key().offset + 1;
        const Result<Entry> entry = decode_entry(at.key(), at.value());
        if (!entry.ok()) continue;
        ++dir.entries;
        const Status copied = copy(original(entry->ino, entry->type), dir.to, entry->name);
        if (copied.code() != EEXIST) TRY(copied);
      }
      if (open_directories_.size() == depth) TRY(close_directory());
    }
    return {};
  }

  Status close_directory() {
    const OpenDirectory dir = open_directories_.back();
    open_directories_.pop_back();
    const Inode& from = dir.from.inode;
    if (dir.entries < from.entries) {
      findings_.add(from.ino(), fmt::format("{} of its {} names are lost",
                                            from.entries - dir.entries, from.entries));
    }
    // The root may yet get a lost+found, which must not inherit from it.
    return dir.to == kRootIno ? Status() : copy_attributes(dir.from, dir.to);
  }

  // A directory is left open, for its entries to be copied.
  Status copy(const Original& from, Ino dir, std::string_view name) {
    const Attr& attr = from.inode.attr;
    if (seen_.contains(raw(attr.ino))) return copy_further_name(attr.ino, dir, name);
    std::string link_target;
    if (S_ISLNK(attr.mode)) {
      const Result<std::string> stored = view_.property(attr.ino, Property::kSymlinkTarget);
      if (stored.ok() && stored->size() <= kMaxSymlinkBytes) link_target = stored->c_str();
      if (link_target.empty()) {
        seen_.insert(raw(attr.ino));
        findings_.add(attr.ino, "it is left out, since its target is lost");
        return {};
      }
    }
    const Ino to = TRY(make(dir, name, {attr.mode, attr.device, link_target}));
    seen_.insert(raw(attr.ino));
    meter_.count_inode();
    ++(attr.is_directory() ? report_.directories : report_.files);
    if (attr.is_directory()) {
      open_directories_.push_back({from, to});
      return {};
    }
    if (attr.links > 1) linked_[attr.ino] = {to, attr.links - 1};
    if (S_ISREG(attr.mode)) TRY(copy_data(from, to));
    return copy_attributes(from, to);
  }

  Result<Ino> make(Ino dir, std::string_view name, const NewInode& what) {
    return TRY(target_.make(restorer_, {dir, name}, what)).ino;
  }

  Status copy_further_name(Ino ino, Ino dir, std::string_view name) {
    const auto found = linked_.find(ino);
    if (found == linked_.end()) {
      findings_.add(ino, fmt::format("its further name '{}' is left out", name));
      return {};
    }
    TRY(target_.link(restorer_, found->second.copy, {dir, name}));
    if (--found->second.names_left == 0) linked_.erase(found);
    return {};
  }

  Status copy_data(const Original& from, Ino to) {
    const Attr& attr = from.inode.attr;
    const auto write = [&](const StoredPage& page, std::string_view bytes) -> Status {
      report_.data_bytes += TRY(target_.write(restorer_, to, page.offset(), bytes));
      return {};
    };
    uint64_t found = 0;
    std::vector<StoredPage> pages;
    for (View::Cursor at = view_.all_of(RecordKind::kPage, attr.ino); at.valid();) {
      for (pages.clear(); at.valid() && pages.size() < kPagesPerBatch; at.next()) {
        meter_.count_work();
        const auto page = decode_page(view_, at.key(), at.value(), attr.size);
        if (!page.ok()) continue;
        pages.push_back(*page);
        found += page_count(page->key);
      }
      TRY(read_stored_pages(view_.backend(), pages, findings_, write));
    }
    // Without its inode there is no count, but the record of the next page shows any damage.
    const bool lacks_pages =
        from.guessed ? !view_.get(page_key(attr.ino, found)).ok() ||
                           !view_.get(extent_key(attr.ino, found / kPagesPerExtent)).ok()
                     : found < attr.blocks / kBlocksPerPage;
    if (lacks_pages) incomplete_[attr.ino] = {from, to, found};
    return {};
  }

  // Whether a record that can be read holds this page.
  bool is_recorded(Ino ino, uint64_t page) {
    return std::ranges::any_of(
        std::array{page_key(ino, page), extent_key(ino, page / kPagesPerExtent)}, [&](Key key) {
          const Result<std::optional<std::string_view>> record = view_.get(key);
          return record.ok() && record->has_value();
        });
  }

  // Looks for the pages whose pointers were lost. The newest of each is the one that was in use.
  Status copy_stray_pages() {
    if (incomplete_.empty()) return {};
    absl::btree_map<Key, Pointer> strays;  // By page, also of extents.
    TRY(search_.for_each(BlockKind::kPage, [&](const Pointer& pointer, const Block& block) {
      const Key key = block.owner;
      const auto file = incomplete_.find(Ino{key.object()});
      if (file == incomplete_.end() || view_.get(key).ok() ||
          !lies_within(key, file->second.from.inode.attr.size))
        return Status();
      for (uint64_t page = first_page(key); page < first_page(key) + page_count(key); ++page) {
        if (!is_recorded(file->first, page)) strays[key.at(page)] = pointer;
      }
      return Status();
    }));
    std::string buffer;
    for (const auto& [ino, file] : incomplete_) {
      const Attr& attr = file.from.inode.attr;
      uint64_t found = 0;
      const auto end = strays.lower_bound(extent_key(ino, 0));
      for (auto at = strays.lower_bound(page_key(ino, 0)); at != end; ++at, ++found) {
        const uint64_t offset = at->first.offset * kPageBytes;
        const Block block = TRY(read_block(view_.backend(), at->second, BlockKind::kPage, buffer));
        const size_t skip =
            std::min(offset - first_page(block.owner) * kPageBytes, block.payload.size());
        const auto bytes = block.payload.substr(skip, std::min(kPageBytes, attr.size - offset));
        report_.data_bytes += TRY(target_.write(restorer_, file.to, offset, bytes));
      }
      if (found > 0) {
        findings_.add(
            ino,
            fmt::format("{} of its pages were found by search, and cannot be verified", found));
      }
      if (file.from.guessed) continue;
      if (const uint64_t all = attr.blocks / kBlocksPerPage; file.pages + found < all) {
        findings_.add(ino,
                      fmt::format("{} of its {} pages are lost", all - file.pages - found, all));
      }
      TRY(target_.set_attr(restorer_, file.to, {.mtime = attr.mtime, .ctime = attr.ctime}));
    }
    return {};
  }

  Status copy_attributes(const Original& from, Ino to) {
    const Attr& attr = from.inode.attr;
    if (const Status copied = from.inode.has_xattrs ? copy_xattrs(attr.ino, to) : Status();
        !copied.ok()) {
      findings_.add(attr.ino, "its extended attributes are lost: " + copied.error().message());
    }
    if (from.guessed) {
      findings_.add(attr.ino, "its owner, mode, times and size are lost");
      return {};
    }
    AttrChange change{.uid = attr.uid,
                      .gid = attr.gid,
                      .atime = attr.atime,
                      .mtime = attr.mtime,
                      .ctime = attr.ctime};
    if (!S_ISLNK(attr.mode)) change.mode = attr.mode;
    if (S_ISREG(attr.mode)) change.size = attr.size;
    TRY(target_.set_attr(restorer_, to, change));
    return {};
  }

  Status copy_xattrs(Ino from, Ino to) {
    const auto xattrs = TRY(posix::XattrSet::decode(TRY(view_.property(from, Property::kXattrs))));
    for (const auto& [name, value] : xattrs.all()) {
      TRY(target_.set_xattr(restorer_, to, name, value, XattrMode::kSet));
    }
    return {};
  }

  // Puts what no name leads to in lost+found, from as high up as its directories are known.
  Status adopt(Ino ino, RecordKind found_by) {
    const bool has_entries = found_by == RecordKind::kEntry;
    const Original stray = original(ino, has_entries ? FileType::kDirectory : FileType::kRegular);
    const Attr& attr = stray.inode.attr;
    const Inode top = climb(view_, stray.inode, [&](const Inode& parent) {
      return !seen_.contains(raw(parent.ino()));
    });
    const bool has_one_name = attr.is_directory() || attr.links == 1;
    const bool was_deleted = attr.links == 0 || (top.attr.links == 0 && has_one_name);
    if (was_deleted) return {};
    if (top.ino() != ino && top.attr.links > 0) TRY(copy_to_lost_and_found({top}));
    return seen_.contains(raw(ino)) ? Status() : copy_to_lost_and_found(stray);
  }

  Status copy_to_lost_and_found(const Original& stray) {
    // The volume may have one of its own, from an earlier salvage.
    for (int attempt = 1; lost_and_found_ == kNoIno; ++attempt) {
      lost_and_found_name_ = attempt == 1 ? "lost+found" : fmt::format("lost+found.{}", attempt);
      const Result<Ino> made = make(kRootIno, lost_and_found_name_, {S_IFDIR | 0700});
      if (made.code() != EEXIST) lost_and_found_ = TRY(made);
    }
    const std::string name = fmt::format("#{}", raw(stray.inode.ino()));
    findings_.add(stray.inode.ino(),
                  fmt::format("its name is lost; it is now /{}/{}", lost_and_found_name_, name));
    TRY(copy(stray, lost_and_found_, name));
    return copy_open_directories();
  }

  View& view_;
  Search& search_;
  Filesystem& target_;
  const Caller restorer_ = Caller::checked(::geteuid(), ::getegid()).counting_lookups(false);
  Report& report_;
  Findings findings_;
  ProgressMeter meter_;
  NumberSet seen_;
  absl::flat_hash_map<Ino, Linked> linked_;
  absl::btree_map<Ino, Incomplete> incomplete_;
  std::vector<OpenDirectory> open_directories_;
  Ino lost_and_found_ = kNoIno;
  std::string lost_and_found_name_;
};

}  // namespace
}  // namespace check

Result<Report> salvage_volume(Backend& stored, Filesystem& target, const Progress& progress) {
  using namespace check;
  WatchedBackend backend(stored);
  RecoveredVolume volume(backend);
  const Recovered recovered = TRY(volume.recover());
  Search search(backend, recovered);
  if (!recovered.log_is_whole) {
    const Status replayed = volume.use_log(TRY(search.piece_log_together()));
    TRY(posix::ignoring_damage(replayed));
  }
  View view = volume.present();
  view.use_search(search);
  Report report;
  for (const std::string& loss : recovered.losses) Findings(report, view).add(loss);
  for (const Snapshot& snapshot : recovered.usage_table.list_snapshots()) {
    report.notes.push_back(fmt::format("snapshot '{}' is not copied", snapshot.name));
  }
  const Status copied = Salvage(view, search, target, report, progress).run();
  TRY(backend.failure());
  TRY(copied);
  return report;
}

}  // namespace bigdir
