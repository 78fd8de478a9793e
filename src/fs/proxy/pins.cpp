#include "fs/proxy/pins.h"

#include <algorithm>

#include "fs/proxy/core.h"

namespace bigdir::proxy {
namespace {

// Each takes a descriptor for as long as the kernel remembers the directory.
constexpr size_t kMaxPinsForClosedDirectories = 1024;

bool lacks_pin(const Node& node) {
  if (node.directory) return node.is_open() && !node.directory->pin && node.ino() != kRootIno;
  return node.body && std::ranges::any_of(node.body->handles, &Handle::lacks_file);
}

void pin_directory(Core& core, Ino ino, const Place& place) {
  const Result<std::shared_ptr<SourceFile>> opened = core.source->open_path(place);
  if (!opened.ok()) return;
  const FileId id = (*opened)->id();
  const Lock lock(core.mutex);
  core.cache.tree.pin(core.node(ino), core.closed_by_crew(*opened), id);
}

// Each handle needs a description of its own, for its locks. False if none is left, or it fails.
bool pin_one_handle(Core& core, Ino ino, const Place& place) {
  const auto lacking = [&]() -> Handle* {
    core.mutex.assume_held();
    const std::vector<Handle*>& handles = core.node(ino).body->handles;
    const auto found = std::ranges::find_if(handles, &Handle::lacks_file);
    return found == handles.end() ? nullptr : *found;
  };
  int flags = 0;
  {
    const Lock lock(core.mutex);
    if (lacking() == nullptr) return false;
    flags = lacking()->flags;
  }
  Result<std::shared_ptr<SourceFile>> opened =
      place.file ? place.file->reopen(flags) : core.source->open(place, flags & ~O_TRUNC);
  if (!opened.ok() || (!place.file && !place.inode->may_be((*opened)->id()))) return false;
  const Lock lock(core.mutex);
  if (Handle* const handle = lacking(); handle != nullptr && handle->flags == flags)
    handle->take(*opened);
  return true;
}

}  // namespace

void pin_if_open(Core& core, Ino ino, const Place& place) {
  {
    const Lock lock(core.mutex);
    if (!lacks_pin(core.node(ino))) return;
  }
  if (place.inode->type == FileType::kDirectory) return pin_directory(core, ino, place);
  while (pin_one_handle(core, ino, place)) {
  }
}

void pin_subdirectories(Core& core, Ino ino) {
  std::vector<std::pair<Ino, Place>> wanted;
  {
    const Lock lock(core.mutex);
    Tree& tree = core.cache.tree;
    for (const auto& [name, child] : core.node(ino).directory->children) {
      if (tree.pins() + wanted.size() >= kMaxPinsForClosedDirectories) break;
      if (!child.node->directory || child.node->holds == 0) continue;
      if (std::optional<Place> place = tree.place_of(*child.node)) {
        tree.hold(*child.node);
        child.node->directory->shut_in = true;
        wanted.emplace_back(child.node->ino(), *std::move(place));
      }
    }
  }
  for (const auto& [below, place] : wanted) {
    pin_directory(core, below, place);
    core.release(below, 1);
  }
}

NamePin::NamePin(Core& core, Ino dir, std::string_view name) : core_(core) {
  std::optional<Place> place;
  {
    const Lock lock(core.mutex);
    const Directory::Child* child = Tree::child(core.node(dir), name);
    if (child == nullptr || child->node->holds == 0) return;
    Node& node = *child->node;
    ino_ = node.ino();
    core.cache.tree.hold(node);
    if (node.directory) ++node.directory->openers;
    place = core.cache.tree.place_of(node);
  }
  if (place) pin_if_open(core, ino_, *place);
}

NamePin::~NamePin() {
  if (ino_ == kNoIno) return;
  const Lock lock(core_.mutex);
  Node& node = core_.node(ino_);
  if (node.directory) --node.directory->openers;
  core_.cache.tree.release(node, 1);
}

void Pinner::opened(const Node& node) {
  core_.mutex.assume_held();
  if (core_.stopping || !lacks_pin(node)) return;
  if (due_.empty()) pool_.submit([this] { work(); });
  due_.emplace_back(core_.cache.now() + kDelay, node.ino());
}

void Pinner::work() {
  const Lock lock(core_.mutex);
  while (!due_.empty() && !core_.stopping) {
    const Ino ino = due_.front().second;
    const Node* const node = core_.cache.tree.find(ino);
    if (node != nullptr && lacks_pin(*node)) {
      if (core_.cache.now() < due_.front().first) {
        stopped_.wait_for(core_.mutex, kDelay);
        continue;
      }
      core_.mutex.unlock();
      (void)core_.ask({{Need::kInode, ino}}, [&core = core_, ino](Turn& turn) {
        pin_if_open(core, ino, turn.places[0]);
        return Status();
      });
      core_.mutex.lock();
    }
    due_.pop_front();
  }
}

bool Pinner::stop(Duration patience) {
  stopped_.notify_all();
  return pool_.wait_until_idle(patience);
}

}  // namespace bigdir::proxy
