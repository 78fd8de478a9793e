#include "fs/proxy/inode_table.h"

#include "base/hash.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxParkedScans = 64;

uint64_t bytes_of(const CachedInode& inode) {
  return InodeTable::kInodeBytes + (inode.dir_state ? sizeof(DirState) : sizeof(FileState) / 2);
}

uint64_t bytes_of(const Contents& contents) {
  return sizeof(FileState) + sizeof contents + contents.bytes.capacity();
}

using Unfolded = std::pair<uint64_t, std::string>;

std::optional<Unfolded> unfolded_entry(std::string_view name) {
  const std::string key = folded(name);
  if (key == name) return std::nullopt;
  return Unfolded(checksum(key), name);
}

uint64_t bytes_of(const Unfolded& entry) { return 3 * sizeof entry / 2 + entry.second.size(); }

// Preferably a writable one, since a file's mode may forbid opening it again to truncate it.
std::shared_ptr<SourceFile> open_file_of(const CachedInode& inode) {
  if (inode.dir_state) return inode.dir_state->pin;
  std::shared_ptr<SourceFile> best;
  if (!inode.file_state) return best;
  for (const Handle* handle : inode.file_state->handles) {
    if (handle->file && (!best || handle->writes())) best = handle->file;
  }
  return best;
}

}  // namespace

InodeTable::InodeTable(uint64_t budget_bytes, ChangeFeed& changes)
    : budget_(budget_bytes),
      changes_(changes),
      root_(&add({{.mode = S_IFDIR}, {.type = FileType::kDirectory}})) {
  CHECK(root_->ino() == kRootIno);
}

CachedInode* InodeTable::find(Ino ino) {
  const auto found = by_ino_.find(ino);
  return found == by_ino_.end() ? nullptr : found->second;
}

CachedInode* InodeTable::find_in_source(Ino source_ino) {
  const auto found = by_source_ino_.find(source_ino);
  return found == by_source_ino_.end() ? nullptr : found->second;
}

void InodeTable::index(CachedInode& inode) {
  if (!inode.dir_state) by_source_ino_.try_emplace(inode.attr.source_ino, &inode);
}

void InodeTable::unindex(const CachedInode& inode) {
  if (find_in_source(inode.attr.source_ino) == &inode) by_source_ino_.erase(inode.attr.source_ino);
}

DirState::Dentry* InodeTable::child(const CachedInode& directory, std::string_view name) {
  const auto found =
      directory.dir_state->children.find(absl::string_view(name.data(), name.size()));
  return found == directory.dir_state->children.end() ? nullptr : &found->second;
}

std::vector<std::string> InodeTable::other_spellings(const CachedInode& directory,
                                                     std::string_view name) {
  std::vector<std::string> others;
  const std::string key = folded(name);
  if (key != name && child(directory, key) != nullptr) others.push_back(key);
  const auto& unfolded = directory.dir_state->unfolded;
  const uint64_t hash = checksum(key);
  for (auto at = unfolded.lower_bound({hash, ""}); at != unfolded.end() && at->first == hash;
       ++at) {
    if (at->second != name) others.push_back(at->second);
  }
  return others;
}

std::vector<CachedInode::Name> InodeTable::aliases(CachedInode& directory, std::string_view name) {
  std::vector<CachedInode*> directories{&directory};
  // With stable numbers, all spellings of a directory share one inode already.
  if (!directory.attr.id.stable_number && !directory.names.empty()) {
    const CachedInode::Name& own = directory.names.back();
    for (const CachedInode::Name& alias : aliases(*own.parent, own.text)) {
      const DirState::Dentry* other = child(*alias.parent, alias.text);
      if (other != nullptr && other->inode->dir_state) directories.push_back(other->inode);
    }
  }
  std::vector<CachedInode::Name> names;
  for (CachedInode* const within : directories) {
    if (within != &directory) names.push_back({within, std::string(name)});
    for (std::string& text : other_spellings(*within, name))
      names.push_back({within, std::move(text)});
  }
  return names;
}

std::optional<Location> InodeTable::locate_name(const CachedInode& directory,
                                                std::string_view name) const {
  Location location;
  absl::InlinedVector<std::string_view, 16> components{name};
  size_t bytes_after_start = name.size() + 1;
  const CachedInode* at = &directory;
  for (;; at = at->names.back().parent) {
    if (!location.start) location.start = at->dir_state->pin;
    if (at->names.empty()) break;
    components.push_back(at->names.back().text);
    if (!location.start) bytes_after_start += components.back().size() + 1;
  }
  if (at != root_) {
    if (!location.start) return std::nullopt;
    location.path = "/" + std::to_string(raw(at->ino()));
  }
  for (auto component = components.rbegin(); component != components.rend(); ++component) {
    if (!location.path.empty()) location.path += '/';
    location.path += *component;
  }
  if (location.start) location.start_bytes = location.path.size() - bytes_after_start;
  location.directory_id = directory.attr.id;
  return location;
}

std::optional<Location> InodeTable::locate(const CachedInode& inode) const {
  std::optional<Location> location;
  if (!inode.names.empty())
    location = locate_name(*inode.names.back().parent, inode.names.back().text);
  if (!location && !inode.is_pinned() && &inode != root_) return std::nullopt;
  if (!location)
    location = Location{.path = &inode == root_ ? "" : "/" + std::to_string(raw(inode.ino()))};
  location->file = open_file_of(inode);
  location->inode_id = inode.attr.id;
  location->directory_id = std::nullopt;
  return location;
}

CachedInode& InodeTable::add(const SourceAttr& attr) {
  CachedInode& inode = inode_lru_.emplace_back();
  inode.lru_position = std::prev(inode_lru_.end());
  inode.attr = attr;
  inode.attr.ino = Ino{++last_ino_};
  by_ino_[inode.ino()] = &inode;
  if (attr.is_directory()) {
    inode.dir_state = std::make_unique<DirState>();
  } else if (inode.exists()) {
    by_source_ino_[attr.source_ino] = &inode;
  }
  inode_bytes_ += bytes_of(inode);
  return inode;
}

DirState::Dentry& InodeTable::set_name(CachedInode& directory, std::string_view text,
                                       CachedInode& inode) {
  DirState::Dentry& child = directory.dir_state->children[std::string(text)];
  CachedInode* const previous = std::exchange(child.inode, &inode);
  if (previous == &inode && inode.names.size() == 1) return child;
  if (previous != nullptr) {
    detach(*previous, directory, text);
  } else if (std::optional<Unfolded> entry = unfolded_entry(text)) {
    inode_bytes_ += bytes_of(*entry);
    directory.dir_state->unfolded.insert(*std::move(entry));
  }
  inode.names.push_back({&directory, std::string(text)});
  inode.removed_here = false;
  inode_bytes_ += 2 * text.size();
  if (previous != nullptr && previous != &inode) reclaim_if_unused(*previous);
  return child;
}

void InodeTable::remove_name(CachedInode& directory, std::string_view text) {
  auto& children = directory.dir_state->children;
  const auto found = children.find(absl::string_view(text.data(), text.size()));
  if (found == children.end()) return;
  CachedInode& inode = *found->second.inode;
  children.erase(found);
  if (const std::optional<Unfolded> entry = unfolded_entry(text)) {
    inode_bytes_ -= bytes_of(*entry);
    directory.dir_state->unfolded.erase(*entry);
  }
  // A hash table never shrinks by itself.
  if (children.size() < children.capacity() / 8) children.rehash(0);
  detach(inode, directory, text);
  reclaim_if_unused(inode);
  if (directory.unevictable && !in_use(directory)) touch(directory);
}

void InodeTable::detach(CachedInode& inode, CachedInode& directory, std::string_view text) {
  inode_bytes_ -= 2 * text.size();
  inode.names.erase(std::ranges::find_if(inode.names, [&](const CachedInode::Name& name) {
    return name.parent == &directory && name.text == text;
  }));
}

void InodeTable::retain(CachedInode& inode) {
  ++inode.lookup_count;
  touch(inode);
}

void InodeTable::release(CachedInode& inode, uint64_t lookup_count) {
  inode.lookup_count -= std::min(lookup_count, inode.lookup_count);
  if (inode.dir_state) unpin_if_unneeded(inode);
  reclaim_if_unused(inode);
}

void InodeTable::touch(CachedInode& inode) {
  stop_releasing(inode);
  inode_lru_.splice(inode_lru_.end(),
                    std::exchange(inode.unevictable, false) ? unevictable_ : inode_lru_,
                    inode.lru_position);
}

void InodeTable::pin(CachedInode& directory, std::shared_ptr<SourceFile> file, const FileId& id) {
  // The root is never pinned, so that it can follow the source to a new mount.
  if (&directory == root_ || directory.dir_state->pin || id.number == kNoIno) return;
  directory.dir_state->pin = std::move(file);
  directory.attr.id = id;
  pinned_.insert(&directory);
}

void InodeTable::unpin_if_unneeded(CachedInode& directory) {
  DirState& state = *directory.dir_state;
  const bool needed = state.openers > 0 || state.parent_unsearchable || directory.names.empty();
  if (!state.pin || (needed && directory.lookup_count > 0)) return;
  state.pin = nullptr;
  state.parent_unsearchable = false;
  pinned_.erase(&directory);
}

void InodeTable::parent_became_searchable(CachedInode& directory) {
  directory.dir_state->parent_unsearchable = false;
  unpin_if_unneeded(directory);
}

void InodeTable::unpin_all() {
  for (CachedInode* const directory : std::exchange(pinned_, {}))
    directory->dir_state->pin = nullptr;
}

void InodeTable::stop_releasing(CachedInode& inode) {
  if (std::exchange(inode.releasing, false)) releasing_ -= bytes_of(inode);
}

bool InodeTable::in_use(const CachedInode& inode) {
  return inode.lookup_count > 0 || inode.ino() == kRootIno ||
         (inode.dir_state && (inode.dir_state->cached_scan || !inode.dir_state->children.empty()));
}

void InodeTable::reclaim_if_unused(CachedInode& inode) {
  if (in_use(inode)) return;
  if (inode.names.empty()) return destroy(inode);
  if (!std::exchange(inode.unevictable, false)) return;
  stop_releasing(inode);
  inode_lru_.splice(inode_lru_.begin(), unevictable_, inode.lru_position);
}

void InodeTable::destroy(CachedInode& inode) {
  drop_contents(inode);
  drop_xattrs(inode);
  stop_releasing(inode);
  inode_bytes_ -= bytes_of(inode);
  by_ino_.erase(inode.ino());
  unindex(inode);
  (inode.unevictable ? unevictable_ : inode_lru_).erase(inode.lru_position);
}

std::shared_ptr<DirScan> InodeTable::add_scan(CachedInode& directory) {
  std::vector<std::weak_ptr<DirScan>>& scans = directory.dir_state->scans;
  std::erase_if(scans, [](const std::weak_ptr<DirScan>& scan) { return scan.expired(); });
  // Not make_shared, whose one block the weak pointers would keep.
  const std::shared_ptr<DirScan> scan = std::make_unique<DirScan>(scan_bytes_);
  scans.push_back(scan);
  return scan;
}

void InodeTable::cache_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan) {
  DirState& state = *directory.dir_state;
  if (state.cached_scan) scan_lru_.erase(state.scan_lru_position);
  state.scan_lru_position = scan_lru_.insert(scan_lru_.end(), &directory);
  state.latest_scan = state.cached_scan = scan;
}

void InodeTable::drop_scan(CachedInode& directory) {
  DirState& state = *directory.dir_state;
  if (!state.cached_scan) return;
  scan_lru_.erase(state.scan_lru_position);
  state.cached_scan = nullptr;
  if (directory.unevictable && !in_use(directory)) touch(directory);
}

void InodeTable::park_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan) {
  if (directory.dir_state->latest_scan.lock() != scan) return;
  cache_scan(directory, scan);
  if (!scan->stream) return;
  std::erase_if(parked_, [&](const auto& parked) {
    const std::shared_ptr<DirScan> other = parked.second.lock();
    return !other || other == scan || !other->stream || other->readers > 0;
  });
  parked_.emplace_back(directory.ino(), scan);
  if (parked_.size() <= kMaxParkedScans) return;
  CachedInode* const oldest = find(parked_.front().first);
  if (oldest != nullptr && oldest->dir_state->cached_scan == parked_.front().second.lock()) {
    drop_scan(*oldest);
  }
  parked_.pop_front();
}

void InodeTable::trim_scan(DirScan& scan, Ordinal position) {
  // After `shrink`, scan memory beyond half of the budget belongs to open listings.
  const bool over_budget = scan_bytes_ > budget_ / 4 * 3 && bytes() > budget_;
  scan.trim(position, over_budget ? 0 : budget_ / 2);
}

void InodeTable::cache_contents(CachedInode& inode, std::shared_ptr<Contents> contents) {
  drop_contents(inode);
  FileState& state = inode.ensure_file_state();
  contents_bytes_ += bytes_of(*contents);
  state.contents = std::move(contents);
  state.contents_lru_position = contents_lru_.insert(contents_lru_.end(), &inode);
}

void InodeTable::drop_contents(CachedInode& inode) {
  if (!inode.file_state || !inode.file_state->contents) return;
  contents_bytes_ -= bytes_of(*inode.file_state->contents);
  contents_lru_.erase(inode.file_state->contents_lru_position);
  inode.file_state->contents = nullptr;
  inode.file_state->prefetched = false;
}

void InodeTable::change_xattrs(CachedInode& inode, absl::FunctionRef<void(Xattrs&)> change) {
  if (inode.xattrs) {
    inode_bytes_ -= inode.xattrs->bytes();
  } else {
    inode.xattrs = std::make_unique<Xattrs>();
  }
  change(*inode.xattrs);
  inode_bytes_ += inode.xattrs->bytes();
}

void InodeTable::drop_xattrs(CachedInode& inode) {
  if (inode.xattrs) inode_bytes_ -= std::exchange(inode.xattrs, nullptr)->bytes();
}

// Scans may always keep half of the budget and contents a quarter, so that a stat of many files
// does not evict the listings, which are far cheaper to keep.
void InodeTable::shrink() {
  for (; bytes() - releasing_ > budget_; ++evictions_) {
    const bool no_inodes = inode_lru_.empty();
    if (!contents_lru_.empty() && (contents_bytes_ > budget_ / 4 || no_inodes)) {
      drop_contents(*contents_lru_.front());
    } else if (!scan_lru_.empty() && (scan_bytes_ > budget_ / 2 || no_inodes)) {
      drop_scan(*scan_lru_.front());
    } else if (!no_inodes) {
      evict_oldest_inode();
    } else {
      return;
    }
  }
}

void InodeTable::evict_oldest_inode() {
  CachedInode& inode = inode_lru_.front();
  if (!in_use(inode)) {
    if (inode.names.empty()) return destroy(inode);
    for (size_t left = inode.names.size(); left > 0; --left) {
      const CachedInode::Name last = inode.names.back();
      remove_name(*last.parent, last.text);
    }
    return;
  }
  inode.unevictable = true;
  unevictable_.splice(unevictable_.end(), inode_lru_, inode.lru_position);
  // Evicting a directory from the kernel would detach the processes and mounts inside it.
  if (inode.dir_state || inode.is_open() || inode.names.empty() || !changes_.has_subscriber())
    return;
  inode.releasing = true;
  for (const CachedInode::Name& name : inode.names)
    changes_.raise({Change::Kind::kEntryEvicted, name.parent->ino(), name.text});
  releasing_ += bytes_of(inode);
}

void InodeTable::drop_all_scans() {
  while (!scan_lru_.empty()) drop_scan(*scan_lru_.front());
}

}  // namespace bigdir::proxy
