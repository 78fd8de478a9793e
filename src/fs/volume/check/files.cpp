#include "fs/volume/check/checks.h"

#include <fmt/core.h>

#include "fs/posix/xattr_set.h"
#include "fs/volume/check/stored_pages.h"
#include "fs/volume/check/totals.h"

namespace bigdir::check {
namespace {

bool may_own(const Inode& inode, RecordKind kind) {
  if (kind == RecordKind::kPage) return S_ISREG(inode.attr.mode);
  if (kind == RecordKind::kProperty) return inode.has_xattrs || S_ISLNK(inode.attr.mode);
  return inode.attr.is_directory();
}

class FileCheck {
 public:
  FileCheck(View& view, View* sound, Findings& findings, ProgressMeter& meter)
      : view_(view), sound_(sound), findings_(findings), meter_(meter), links_(view) {}

  FileCounts run() {
    for (View::Cursor at = view_.all_of(RecordKind::kInode); at.valid(); at.next()) {
      meter_.count_inode();
      const Result<Inode> inode = decode_inode(Ino{at.key().object()}, at.value());
      if (inode.ok() && at.key().offset == 0) {
        check_inode(*inode);
      } else {
        findings_.add(Ino{at.key().object()}, "its inode is malformed");
      }
    }
    read_pending_pages();
    for (const RecordKind kind : {RecordKind::kEntry, RecordKind::kSubdirectory,
                                  RecordKind::kProperty, RecordKind::kIndex, RecordKind::kPage}) {
      check_owners(kind);
    }
    check_orphans();
    check_notes(view_, findings_, meter_);
    check_whole();
    links_.report(findings_);
    return counts_;
  }

 private:
  void check_inode(const Inode& inode) {
    const Ino ino = inode.ino();
    links_.count_inode(inode);
    ++(inode.attr.is_directory() ? counts_.directories : counts_.files);
    if (ino == kNoIno || raw(ino) >= view_.counters()[kNextIno]) {
      findings_.add(ino, "its number has not been given out");
    }
    if (inode.attr.links == 0) {
      const auto listed = view_.get(orphan_key(ino));
      if (listed.ok() && !*listed) findings_.add(ino, "it was deleted, and will never be freed");
    }
    if (inode.attr.is_directory()) check_directory(view_, inode, links_, findings_, meter_);
    if (S_ISREG(inode.attr.mode)) check_pages(inode);
    if (const Status sound = S_ISLNK(inode.attr.mode) ? check_symlink(inode) : Status();
        !sound.ok()) {
      findings_.add(ino, "its target is lost: " + sound.error().message());
    }
    if (const Status sound = inode.has_xattrs ? check_xattrs(inode) : Status(); !sound.ok()) {
      findings_.add(ino, "its extended attributes are lost: " + sound.error().message());
    }
  }

  Status check_symlink(const Inode& link) {
    const std::string target = TRY(view_.property(link.ino(), Property::kSymlinkTarget));
    const bool sound = !target.empty() && target.size() <= kMaxSymlinkBytes &&
                       target.size() == link.attr.size && target.find('\0') == std::string::npos;
    return sound ? Status() : damaged("record");
  }

  Status check_xattrs(const Inode& inode) {
    const std::string encoded = TRY(view_.property(inode.ino(), Property::kXattrs));
    if (encoded.empty() || view_.counters()[kHoldsXattrs] == 0) return damaged("record");
    const posix::XattrSet xattrs = TRY(posix::XattrSet::decode(encoded));
    for (const auto name : {posix::kAccessAclName, posix::kDefaultAclName}) TRY(xattrs.acl(name));
    return {};
  }

  void check_pages(const Inode& file) {
    uint64_t pages = 0;
    for (View::Cursor at = view_.all_of(RecordKind::kPage, file.ino()); at.valid(); at.next()) {
      meter_.count_work();
      pages += page_count(at.key());
      const Result<StoredPage> page = decode_page(view_, at.key(), at.value(), file.attr.size);
      if (!page.ok()) {
        findings_.add(file.ino(), page.error().message());
      } else if (is_extent(at.key()) && overlaps_pages(at.key())) {
        findings_.add(file.ino(), fmt::format("bytes from {} on are stored twice", page->offset()));
      } else if (!is_known_sound(at)) {
        pending_.push_back(*page);
        if (pending_.size() == kPagesPerBatch) read_pending_pages();
      }
    }
    if (pages * kBlocksPerPage != file.attr.blocks) {
      findings_.add(file.ino(), fmt::format("{} pages of its data can be found, of {}", pages,
                                            file.attr.blocks / kBlocksPerPage));
    }
  }

  bool overlaps_pages(Key extent) {
    const uint64_t first = first_page(extent);
    return View::Cursor(view_, {extent.at(first), extent.at(first + kPagesPerExtent)}).valid();
  }

  bool is_known_sound(const View::Cursor& page) {
    if (sound_ == nullptr) return false;
    const Result<std::optional<std::string_view>> other = sound_->get(page.key());
    return other.ok() && *other == page.value();
  }

  void read_pending_pages() {
    const auto count = [&](const StoredPage& /*page*/, std::string_view bytes) {
      counts_.data_bytes += bytes.size();
      return Status();
    };
    read_stored_pages(view_.backend(), pending_, findings_, count).take();
    pending_.clear();
  }

  // Records must belong to an inode that can have them.
  void check_owners(RecordKind kind) {
    view_.for_each_owner(kind, [&](Ino ino) {
      meter_.count_work();
      const Result<Inode> owner = view_.inode(ino);
      if (owner.is(Error::kNoInode) || (owner.ok() && !may_own(*owner, kind))) {
        findings_.add(ino, fmt::format("it should have no records of kind {}", raw(kind)));
      }
      if (kind == RecordKind::kEntry && !(owner.ok() && owner->attr.is_directory())) {
        check_entries_alone(view_, ino, links_, findings_, meter_);
      }
    });
  }

  void check_orphans() {
    for (View::Cursor at = view_.all_of(RecordKind::kOrphan); at.valid(); at.next()) {
      const Ino ino{at.key().offset};
      const Result<Inode> orphan = view_.inode(ino);
      if (at.key() != orphan_key(ino) || orphan.is(Error::kNoInode) ||
          (orphan.ok() && orphan->attr.links > 0)) {
        findings_.add(ino, "it is wrongly listed as deleted");
      }
    }
  }

  void check_whole() {
    const Counters& counters = view_.counters();
    const uint64_t inodes = counts_.files + counts_.directories;
    if (inodes != counters[kInodeCount]) {
      findings_.add(fmt::format("{} inodes can be read, of {}", inodes, counters[kInodeCount]));
    }
    // A volume gets its root when it is first opened.
    const Result<Inode> root = view_.inode(kRootIno);
    if (counters[kNextIno] != raw(kRootIno) &&
        !(root.ok() && root->attr.is_directory() && root->attr.links > 0)) {
      findings_.add(kRootIno, "the root directory is lost");
    }
    if (!has_sound_counters(counters)) findings_.add("the next inode number is out of range");
    if (View::Cursor(view_, {Key::of(raw(RecordKind::kPage) + 1, 0, 0)}).valid()) {
      findings_.add("some records are of no known kind");
    }
  }

  View& view_;
  View* const sound_;
  Findings& findings_;
  ProgressMeter& meter_;
  LinkTally links_;
  std::vector<StoredPage> pending_;
  FileCounts counts_;
};

}  // namespace

FileCounts check_files(View& view, View* sound, Findings& findings, ProgressMeter& meter) {
  return FileCheck(view, sound, findings, meter).run();
}

}  // namespace bigdir::check
