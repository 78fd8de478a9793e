#include "fs/volume/paths.h"

#include "base/interrupt.h"
#include "engine/engine.h"
#include "fs/posix/rules.h"
#include "fs/volume/records.h"

namespace bigdir {
namespace {

constexpr uint64_t kMaxRememberedPathBytes = 8 * kMiB;

}  // namespace

Result<bool> PathFinder::knows_names() {
  return volume_.view([](ReadTransaction& tx) {
    return posix::has_note(tx, posix::note_key(posix::NoteList::kCounted));
  });
}

Status PathFinder::search_for(const absl::flat_hash_set<Ino>& files) {
  auto& links = searched_.emplace();
  KeyRange rest = all_records(RecordKind::kEntry);
  return volume_.engine().view([&](kv::ReadTransaction& tx) -> Status {
    TRY(check_interrupt());
    return tx.scan(rest, [&](Key key, std::string_view value) -> Result<bool> {
      const Entry entry = TRY(decode_entry(key, value));
      if (entry.type == FileType::kDirectory || files.contains(entry.ino))
        links[entry.ino].push_back({Ino{key.object()}, entry.position});
      rest.begin = key.successor();
      return true;
    });
  });
}

Result<std::optional<Inode>> PathFinder::inode(Ino ino) {
  Result<Inode> found = volume_.view([&](ReadTransaction& tx) { return tx.inode(ino); });
  if (found.is(Error::kNoInode)) return std::nullopt;
  return TRY(found);
}

Result<std::vector<NameIn>> PathFinder::stored_names_of(const Inode& inode) {
  std::vector<posix::Link> links;
  if (inode.attr.links == 0 || inode.ino() == kRootIno) return std::vector<NameIn>();
  if (searched_) {
    if (const auto found = searched_->find(inode.ino()); found != searched_->end())
      links = found->second;
  } else {
    links = {{inode.parent, inode.position}};
  }
  if (!searched_ && !inode.attr.is_directory() && inode.attr.links > 1) {
    TRY(volume_.view([&](ReadTransaction& tx) {
      links.resize(1);
      return tx.notes(posix::further_names_of(inode.ino()),
                      [&](NoteKey /*key*/, std::string_view note) -> Result<bool> {
                        links.push_back(TRY(posix::decode_link(note)));
                        return true;
                      });
    }));
  }

  std::vector<NameIn> names;
  TRY(volume_.engine().view([&](kv::ReadTransaction& tx) -> Status {
    while (names.size() < links.size()) {
      const auto [dir, position] = links[names.size()];
      const Key key = entry_key(dir, position);
      const Entry entry = TRY(decode_entry(key, TRY(tx.get(key)).value_or("")));
      if (entry.ino != inode.ino()) return damaged("inode: it does not know where its name is");
      names.push_back({dir, std::string(entry.name)});
    }
    return {};
  }));
  return names;
}

Result<std::vector<NameIn>> PathFinder::names_of(const Inode& inode) {
  std::vector<NameIn> names;
  for (NameIn& name : TRY(stored_names_of(inode))) {
    if (TRY(path_of(name.dir))) names.push_back(std::move(name));
  }
  return names;
}

Result<std::optional<std::string>> PathFinder::path_of(Ino dir) {
  if (const auto known = paths_.find(dir); known != paths_.end()) return known->second;
  if (path_bytes_ > kMaxRememberedPathBytes) {
    paths_.clear();
    path_bytes_ = 0;
  }
  paths_[kRootIno] = "";
  const std::vector<Ino> up = TRY(volume_.view([&](ReadTransaction& tx) {
    return posix::path_upwards(tx, dir, [&](Ino ino) { return paths_.contains(ino); });
  }));
  if (!paths_.contains(up.back())) {
    // The way up also ends at damage, which must not pass for a removal.
    TRY(inode(up.back()));
  }
  std::optional<std::string> path = paths_[up.back()];
  for (size_t i = up.size() - 1; path && i-- > 0;) {
    const std::vector<NameIn> names = TRY(stored_names_of(TRY(inode(up[i])).value_or(Inode())));
    if (names.empty()) return damaged("directory: it has no name");
    path->append("/").append(names.front().name);
  }
  path_bytes_ += sizeof path + (path ? path->size() : 0);
  return paths_[dir] = path;
}

}  // namespace bigdir
