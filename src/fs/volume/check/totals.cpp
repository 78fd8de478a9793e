#include "fs/volume/check/totals.h"

#include <fmt/core.h>

namespace bigdir::check {
namespace {

using posix::NoteList;

bool has_totals(View& view) {
  const auto note = view.get(note_record(posix::note_key(NoteList::kCounted)));
  return note.ok() && note->has_value();
}

// What cannot be read passes, here and below.
bool is_further_name(View& view, NoteKey key, std::string_view note) {
  const Result<posix::Link> link = posix::decode_link(note);
  if (!link.ok() || posix::further_name_key(key.file, *link) != key) return false;
  const Key place = entry_key(link->dir, link->position);
  const auto value = view.get(place);
  if (!value.ok()) return true;
  const Result<Entry> entry = decode_entry(place, value->value_or(""));
  return entry.ok() && entry->ino == key.file;
}

bool is_about_a_directory(View& view, NoteKey key, std::string_view note) {
  const uint64_t list = key.number >> posix::kNoteListShift;
  if (list == raw(NoteList::kCounted)) return key.number == 0;
  if (list > raw(NoteList::kFolded)) return false;
  if (list == raw(NoteList::kQuota)) return posix::decode_quota(note).ok();
  const Result<Inode> dir = view.inode(posix::directory_of(key));
  return dir.ok() ? dir->attr.is_directory() : !dir.is(Error::kNoInode);
}

}  // namespace

TotalsCheck::TotalsCheck(View& view, const Inode& dir, Findings& findings)
    : view_(view),
      dir_(dir),
      findings_(findings),
      is_counted_(has_totals(view)),
      sum_{.apparent_bytes = dir.attr.size} {}

Totals TotalsCheck::stored(NoteList list, Ino dir) {
  const auto note = view_.get(note_record(posix::note_key(list, dir)));
  is_counted_ &= note.ok();
  if (!note.ok() || !*note) return {};
  const Result<Totals> totals =
      list == NoteList::kFolded ? posix::decode_folded(**note) : posix::decode_unfolded(**note);
  if (!totals.ok()) findings_.add(dir, totals.error().message());
  return totals.ok() ? *totals : Totals();
}

void TotalsCheck::count_entry(const Entry& entry, const Inode& target) {
  if (!is_counted_) return;
  ++entries_;
  const posix::Link link{dir_.ino(), entry.position};
  const bool is_in_inode = link == posix::Link{target.parent, target.position};
  bool is_further = false;
  if (!target.attr.is_directory() && target.attr.links > 1) {
    const auto note = view_.get(note_record(posix::further_name_key(entry.ino, link)));
    is_counted_ = note.ok();
    if (!is_counted_) return;
    is_further = note->has_value();
  }
  if (is_further == is_in_inode) findings_.add(entry.ino, "it does not know where its name is");
  sum_ += is_further ? Totals{.further_names = 1} : posix::weight_of(target.attr);
  if (target.attr.is_directory()) sum_ += stored(NoteList::kFolded, entry.ino);
}

void TotalsCheck::finish() {
  if (!is_counted_ || entries_ != dir_.entries) return;
  Totals kept = stored(NoteList::kFolded, dir_.ino());
  kept += stored(NoteList::kUnfolded, dir_.ino());
  if (is_counted_ && kept != sum_) findings_.add(dir_.ino(), "its totals are wrong");
}

void check_notes(View& view, Findings& findings, ProgressMeter& meter) {
  if (!has_totals(view)) return;
  for (View::Cursor at = view.all_of(RecordKind::kNote); at.valid(); at.next()) {
    meter.count_work();
    const NoteKey key{Ino{at.key().object()}, at.key().offset};
    if (key.file != kNoIno) {
      if (!is_further_name(view, key, at.value()))
        findings.add(key.file, "it lists a name that it does not have");
    } else if (!is_about_a_directory(view, key, at.value())) {
      findings.add(fmt::format("note {:#x} is malformed, or about no directory", key.number));
    }
  }
}

}  // namespace bigdir::check
