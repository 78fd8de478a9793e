#include "fs/volume/check/checks.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "fs/volume/check/name_index.h"
#include "fs/volume/check/totals.h"

namespace bigdir::check {
namespace {

// Only so many of a directory's names are compared with each other.
constexpr uint64_t kMaxNamesCompared = 1'000'000;

// `dir` and `totals` are null if its inode is lost.
void check_target(View& view, const Inode* dir, TotalsCheck* totals, const Entry& entry,
                  LinkTally& links, Findings& findings) {
  const Result<Inode> target = view.inode(entry.ino);
  if (!target.ok()) {
    return findings.add(entry.ino, "its attributes are lost: " + target.error().message());
  }
  links.count_entry(entry.ino);
  if (target->attr.type() != entry.type) findings.add(entry.ino, "its entry has the wrong type");
  if (dir == nullptr) return;
  totals->count_entry(entry, *target);
  if (target->attr.is_directory()) {
    if (target->parent != dir->ino()) findings.add(entry.ino, "it has the wrong parent");
  } else if (!dir->holds_linked_file && (target->attr.links > 1 || target->parent != dir->ino())) {
    findings.add(entry.ino, "it is linked from elsewhere, and its directory does not know");
  }
}

void for_each_entry(View& view, Ino dir, Findings& findings, ProgressMeter& meter,
                    absl::FunctionRef<void(const Entry&)> visit) {
  for (View::Cursor at = view.all_of(RecordKind::kEntry, dir); at.valid(); at.next()) {
    meter.count_work();
    if (const Result<Entry> entry = decode_entry(at.key(), at.value()); entry.ok()) {
      visit(*entry);
    } else {
      findings.add(dir, entry.error().message());
    }
  }
}

// A cycle is reported once, from its lowest inode.
void check_ancestors(View& view, const Inode& dir, Findings& findings) {
  if (dir.ino() == kRootIno || dir.attr.links == 0 || dir.parent < dir.ino()) return;
  const Inode top = climb(view, dir, [&](const Inode& parent) {
    return parent.ino() > dir.ino() && parent.attr.links > 0;
  });
  if (top.parent == dir.ino()) findings.add(dir.ino(), "it is its own ancestor");
}

}  // namespace

Inode climb(View& view, Inode inode, absl::FunctionRef<bool(const Inode& parent)> go_on) {
  // Brent's algorithm detects a cycle.
  Ino landmark = kNoIno;
  for (uint64_t steps = 1; inode.ino() != landmark; ++steps) {
    if (std::has_single_bit(steps)) landmark = inode.ino();
    const Result<Inode> parent = view.inode(inode.parent);
    if (!parent.ok() || !parent->attr.is_directory() || !go_on(*parent)) break;
    inode = *parent;
  }
  return inode;
}

void check_entries_alone(View& view, Ino dir, LinkTally& links, Findings& findings,
                         ProgressMeter& meter) {
  for_each_entry(view, dir, findings, meter, [&](const Entry& entry) {
    check_target(view, nullptr, nullptr, entry, links, findings);
  });
}

void check_directory(View& view, const Inode& dir, LinkTally& links, Findings& findings,
                     ProgressMeter& meter) {
  const auto complain = [&](std::string message) { findings.add(dir.ino(), std::move(message)); };
  std::optional<IndexCheck> index;
  if (const auto manifest = view.get(Manifest::key(dir.ino())); manifest.ok() && *manifest) {
    index.emplace(view, dir, **manifest);
  }

  TotalsCheck totals(view, dir, findings);
  View::Cursor marker = view.all_of(RecordKind::kSubdirectory, dir.ino());
  absl::flat_hash_set<uint64_t> name_hashes;
  bool markers_match = true;
  uint64_t entries = 0;
  uint64_t subdirectories = 0;
  uint64_t bytes = 0;
  for_each_entry(view, dir.ino(), findings, meter, [&](const Entry& entry) {
    if (entry.position < kFirstNamePosition || entry.position >= end_position(dir)) {
      complain(fmt::format("entry {} is out of range", raw(entry.position)));
    }
    if (++entries <= kMaxNamesCompared && !name_hashes.insert(absl::HashOf(entry.name)).second) {
      complain(fmt::format("it has the name '{}' twice", entry.name));
    }
    bytes += entry.name.size() + kEntryOverheadBytes;
    if (index) index->count_entry(entry);
    check_target(view, &dir, &totals, entry, links, findings);
    if (entry.type != FileType::kDirectory) return;
    ++subdirectories;
    // Where the list is lost, the entries serve instead.
    if (!view.get(record_key(RecordKind::kSubdirectory, dir.ino(), raw(entry.position))).ok())
      return;
    markers_match = markers_match && marker.valid() && marker.key().offset == raw(entry.position);
    if (markers_match) marker.next();
  });

  check_ancestors(view, dir, findings);
  if (entries != dir.entries) {
    return complain(fmt::format("{} entries can be read, of {}", entries, dir.entries));
  }
  totals.finish();
  if (bytes != dir.attr.size) complain(fmt::format("its size should be {}", bytes));
  if (dir.attr.links != 0 && dir.attr.links != 2 + subdirectories) {
    complain(fmt::format("it has {} subdirectories, but {} links", subdirectories, dir.attr.links));
  }
  if (!markers_match || marker.valid()) complain("its list of subdirectories is wrong");
  if (const Status sound = index ? index->finish() : Status(); !sound.ok()) {
    complain(sound.error().message());
  }
}

}  // namespace bigdir::check
