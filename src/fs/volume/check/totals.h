#pragma once

#include "fs/posix/notes.h"
#include "fs/volume/check/findings.h"

namespace bigdir::check {

// Verifies one directory's totals against its entries, and where their inodes say that they are.
class TotalsCheck {
 public:
  TotalsCheck(View& view, const Inode& dir, Findings& findings);

  void count_entry(const Entry& entry, const Inode& target);
  // Call it only if every entry was seen.
  void finish();

 private:
  // Zero if there is none.
  Totals stored(posix::NoteList list, Ino dir);

  View& view_;
  const Inode& dir_;
  Findings& findings_;
  bool is_counted_;  // Damage, which is reported elsewhere, ends it too.
  Totals sum_;
  uint64_t entries_ = 0;
};

// Verifies that each note is about a directory or a name that exists.
void check_notes(View& view, Findings& findings, ProgressMeter& meter);

}  // namespace bigdir::check
