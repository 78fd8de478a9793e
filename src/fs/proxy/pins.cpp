#include "fs/proxy/pins.h"

#include <algorithm>

#include "base/wait.h"

namespace bigdir::proxy {
namespace {

// Each takes a descriptor for as long as the kernel remembers the directory.
constexpr size_t kMaxPinsForClosedDirectories = 1024;
// Long enough that a tree walk closes most files first, which then cost no request.
constexpr Duration kPinDelay = std::chrono::milliseconds(100);
constexpr Duration kLongestPrefetch = std::chrono::milliseconds(250);

bool lacks_pin(const CachedInode& inode) {
  if (inode.dir_state) return inode.is_open() && !inode.dir_state->pin && inode.ino() != kRootIno;
  return inode.file_state && std::ranges::any_of(inode.file_state->handles, &Handle::lacks_file);
}

void pin_directory(ProxyState& proxy, Ino ino, const Location& location) {
  const Result<std::shared_ptr<SourceFile>> opened = proxy.source->open_path(location);
  if (!opened.ok()) return;
  const FileId id = (*opened)->id();
  const Lock lock(proxy.mutex);
  proxy.cache.inodes.pin(proxy.inode(ino), proxy.close_on_pool(*opened), id);
}

// Each handle needs a description of its own, for its locks. False if all have one, or on failure.
bool pin_one_handle(ProxyState& proxy, Ino ino, const Location& location) {
  const auto unpinned_handle = [&]() -> Handle* {
    proxy.mutex.assume_held();
    const std::vector<Handle*>& handles = proxy.inode(ino).file_state->handles;
    const auto found = std::ranges::find_if(handles, &Handle::lacks_file);
    return found == handles.end() ? nullptr : *found;
  };
  int flags = 0;
  {
    const Lock lock(proxy.mutex);
    if (unpinned_handle() == nullptr) return false;
    flags = unpinned_handle()->flags;
  }
  Result<std::shared_ptr<SourceFile>> opened =
      location.file ? location.file->reopen(flags) : proxy.source->open(location, flags);
  if (!opened.ok() || (!location.file && !location.inode_id->may_be((*opened)->id()))) return false;
  const Lock lock(proxy.mutex);
  if (Handle* const handle = unpinned_handle(); handle != nullptr && handle->flags == flags)
    handle->take(*opened);
  return true;
}

void process_pin_queue(ProxyState& proxy) {
  const Lock lock(proxy.mutex);
  while (!proxy.pin_queue.empty() && !proxy.stopping) {
    const Ino ino = proxy.pin_queue.front().second;
    const CachedInode* const inode = proxy.cache.inodes.find(ino);
    if (inode != nullptr && lacks_pin(*inode)) {
      if (proxy.cache.now() < proxy.pin_queue.front().first) {
        proxy.stop_requested.wait_for(proxy.mutex, kPinDelay);
        continue;
      }
      proxy.mutex.unlock();
      (void)proxy.execute({{Operand::kInode, ino}}, [&proxy, ino](Request& request) {
        pin_if_open(proxy, ino, request.locations[0]);
        return Status();
      });
      proxy.mutex.lock();
    }
    proxy.pin_queue.pop_front();
  }
}

}  // namespace

void pin_if_open(ProxyState& proxy, Ino ino, const Location& location) {
  {
    const Lock lock(proxy.mutex);
    if (!lacks_pin(proxy.inode(ino))) return;
  }
  if (location.inode_id->type == FileType::kDirectory) return pin_directory(proxy, ino, location);
  while (pin_one_handle(proxy, ino, location)) {
  }
}

void pin_subdirectories(ProxyState& proxy, Ino ino) {
  std::vector<std::pair<Ino, Location>> wanted;
  {
    const Lock lock(proxy.mutex);
    InodeTable& inodes = proxy.cache.inodes;
    for (const auto& [name, child] : proxy.inode(ino).dir_state->children) {
      if (inodes.pins() + wanted.size() >= kMaxPinsForClosedDirectories) break;
      if (!child.inode->dir_state || child.inode->lookup_count == 0) continue;
      if (std::optional<Location> location = inodes.locate(*child.inode)) {
        inodes.retain(*child.inode);
        child.inode->dir_state->parent_unsearchable = true;
        wanted.emplace_back(child.inode->ino(), *std::move(location));
      }
    }
  }
  for (const auto& [below, location] : wanted) {
    pin_directory(proxy, below, location);
    proxy.release(below, 1);
  }
}

NamePin::NamePin(ProxyState& proxy, Ino dir, std::string_view name) : proxy_(proxy) {
  std::optional<Location> location;
  {
    const Lock lock(proxy.mutex);
    const DirState::Dentry* child = InodeTable::child(proxy.inode(dir), name);
    if (child == nullptr || child->inode->lookup_count == 0) return;
    CachedInode& inode = *child->inode;
    ino_ = inode.ino();
    proxy.cache.inodes.retain(inode);
    if (inode.dir_state) ++inode.dir_state->openers;
    // NFS and FUSE would keep a file that a prefetch has open, under a hidden name.
    const auto is_closed = [&] { return !inode.file_state || !inode.file_state->loading; };
    (void)wait_until(proxy.progress, proxy.mutex, is_closed, kLongestPrefetch);
    location = proxy.cache.inodes.locate(inode);
  }
  if (location) pin_if_open(proxy, ino_, *location);
}

NamePin::~NamePin() {
  if (ino_ == kNoIno) return;
  const Lock lock(proxy_.mutex);
  CachedInode& inode = proxy_.inode(ino_);
  if (inode.dir_state) --inode.dir_state->openers;
  proxy_.cache.inodes.release(inode, 1);
}

void pin_later(ProxyState& proxy, const CachedInode& inode) {
  if (proxy.stopping || !lacks_pin(inode)) return;
  if (proxy.pin_queue.empty()) proxy.pin_pool.submit([&proxy] { process_pin_queue(proxy); });
  proxy.pin_queue.emplace_back(proxy.cache.now() + kPinDelay, inode.ino());
}

}  // namespace bigdir::proxy
