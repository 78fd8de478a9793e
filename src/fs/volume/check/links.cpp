#include "fs/volume/check/links.h"

#include <absl/container/btree_map.h>
#include <fmt/core.h>

#include "base/hash.h"

namespace bigdir::check {
namespace {

constexpr uint64_t kMaxSums = 1 << 20;
constexpr size_t kMaxSuspects = 1 << 21;

}  // namespace

LinkTally::LinkTally(View& view)
    : view_(view),
      key_(Environment::system().random()),
      sums_(std::bit_ceil(std::min(view.counters()[kNextIno], kMaxSums))) {}

uint64_t LinkTally::names_of(const Inode& inode) {
  if (!inode.attr.is_directory()) return inode.attr.links;
  return inode.attr.links == 0 || inode.ino() == kRootIno ? 0 : 1;
}

uint64_t LinkTally::hash(Ino ino) const {
  return keyed_hash({reinterpret_cast<const char*>(&ino), sizeof ino}, key_);
}

void LinkTally::report(Findings& findings) {
  if (std::ranges::all_of(sums_, [](uint64_t sum) { return sum == 0; })) return;
  struct Names {
    uint64_t claimed = 0;
    uint64_t found = 0;
  };
  absl::btree_map<Ino, Names> suspects;
  for (View::Cursor at = view_.all_of(RecordKind::kInode); at.valid(); at.next()) {
    const Ino ino{at.key().object()};
    if (sum_for(ino) == 0) continue;
    if (suspects.size() == kMaxSuspects) {
      findings.add(fmt::format("link counts may be wrong from inode {} on", raw(ino)));
      break;
    }
    if (const Result<Inode> inode = view_.inode(ino); inode.ok())
      suspects[ino] = {names_of(*inode)};
  }
  for (View::Cursor at = view_.all_of(RecordKind::kEntry); at.valid(); at.next()) {
    const Result<Entry> entry = decode_entry(at.key(), at.value());
    const auto suspect = entry.ok() ? suspects.find(entry->ino) : suspects.end();
    if (suspect != suspects.end()) ++suspect->second.found;
  }
  for (const auto& [ino, names] : suspects) {
    if (names.found == names.claimed) continue;
    findings.add(ino, names.found == 0 ? "no name leads to it"
                                       : fmt::format("it has {} names, but should have {}",
                                                     names.found, names.claimed));
  }
}

}  // namespace bigdir::check
