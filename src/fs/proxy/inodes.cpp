#include "fs/proxy/inodes.h"

#include "base/blocking.h"

namespace bigdir::proxy {
namespace {

bool changes_nothing(const AttrChange& change) {
  return !change.mode && !change.uid && !change.gid && !change.size && !change.atime &&
         !change.mtime;
}

}  // namespace

Result<Attr> fetch_attributes(Core& core, Ino ino, Turn& turn) {
  const Result<SourceAttr> found = core.source->stat(turn.places[0]);
  const Lock lock(core.mutex);
  Node& node = core.node(ino);
  if (found.code() == ENOENT) return Error(Error::kStale);
  if (!Cache::is_same_file(node, TRY(found)) && !turn.places[0].file) return Error(Error::kStale);
  core.cache.learn_attributes(node, *found, turn.since);
  return core.cache.reply(node);
}

Status change_inode(Core& core, Ino ino, Turn& turn,
                    absl::FunctionRef<Status(const Place&)> change) {
  const Place& place = turn.places[0];
  bool has_aliases = false;
  {
    const Lock lock(core.mutex);
    has_aliases = core.node(ino).names.size() > 1;
  }
  // Nothing tells which of its names the caller means.
  if (has_aliases && !place.file) TRY(core.fetcher.confirm_names(ino));
  pin_if_open(core, ino, place);
  Status changed = change(place);
  const Lock lock(core.mutex);
  core.cache.modified(core.node(ino));
  turn.since = core.cache.begin();
  return changed;
}

Result<Attr> get_attributes(Core& core, Ino ino) {
  {
    const Lock lock(core.mutex);
    const Node& node = *TRY(core.find(ino));
    const bool fresh = core.cache.is_fresh(node);
    core.counters.attributes.count(fresh);
    if (fresh) return core.cache.reply(node);
  }
  Result<Attr> attr = core.ask({{Need::kInode, ino}}, [&core, ino](Turn& turn) {
    return fetch_attributes(core, ino, turn);
  });
  if (!attr.is(Error::kStale)) return attr;
  // No name leads there any more, but fstat must go on working.
  const Lock lock(core.mutex);
  const Node& node = *TRY(core.find(ino));
  const bool lasts = node.is_open() || (node.removed_here && node.names.empty());
  return lasts ? core.cache.reply(node) : attr;
}

Result<Attr> hold_by_number(Core& core, Ino ino) {
  const Attr attr = TRY(get_attributes(core, ino));
  const Lock lock(core.mutex);
  Node& node = *TRY(core.find(ino));
  if (ino != kRootIno && (node.names.empty() || node.removed_here)) return Error(Error::kStale);
  core.cache.tree.hold(node);
  return attr;
}

Result<Attr> hold_parent(Core& core, Ino dir) {
  Ino parent = kRootIno;
  if (dir != kRootIno) {
    const Lock lock(core.mutex);
    const Node& node = *TRY(core.find(dir));
    if (!node.directory) return Error(ENOTDIR);
    if (node.names.empty()) return Error(node.removed_here ? ENOENT : ESTALE);
    parent = node.names.back().directory->ino();
  }
  return hold_by_number(core, parent);
}

Result<Attr> set_attributes(Core& core, Ino ino, const AttrChange& change) {
  const auto work = [&core, ino, change](Turn& turn) -> Result<Attr> {
    if (turn.places[0].inode->type == FileType::kDirectory &&
        (~change.mode.value_or(~0U) & S_IXUSR) != 0) {
      pin_subdirectories(core, ino);
    }
    TRY(change_inode(core, ino, turn, [&](const Place& place) -> Status {
      if (!changes_nothing(change)) return core.source->set_attr(place, change);
      // That is chown to -1, or the kernel's word that a writer may not keep set-id bits. If it is
      // not the owner, the source clears them at the write.
      const Status status = core.source->set_attr(place, {.uid = ~0U});
      return status.code() == EPERM ? Status() : status;
    }));
    return fetch_attributes(core, ino, turn);
  };
  return core.ask({{Need::kInode, ino}}, work,
                  change.size ? Patience::kWhileAlive : Patience::kTimeout);
}

Status check_access(Core& core, Ino ino, int mask) {
  if ((mask & W_OK) != 0 && core.options.read_only) return Error(EROFS);
  {
    const Lock lock(core.mutex);
    const Node& node = *TRY(core.find(ino));
    if (core.cache.is_fresh(node) && (mask & ~node.granted) == 0) return {};
  }
  return core.ask({{Need::kInode, ino}}, [&core, ino, mask](Turn& turn) -> Status {
    TRY(core.source->access(turn.places[0], mask));
    const Lock lock(core.mutex);
    // Attributes that are newer than this answer would outlive it.
    if (core.node(ino).expires <= turn.since.expires) core.node(ino).granted |= mask;
    return {};
  });
}

Result<std::string> read_target(Core& core, Ino ino) {
  {
    const Lock lock(core.mutex);
    Node& node = *TRY(core.find(ino));
    if (!S_ISLNK(node.attr.mode)) return Error(EINVAL);
    core.guesser.reading_link();
    const std::shared_ptr<const Contents> target = core.cache.fresh_contents(node);
    core.counters.contents.count(target != nullptr);
    if (target) {
      core.counters.guesses_used += std::exchange(node.body->guessed, false);
      return target->bytes;
    }
  }
  return core.ask({{Need::kInode, ino}}, [&core, ino](Turn& turn) -> Result<std::string> {
    const std::string target = TRY(core.source->read_link(turn.places[0]));
    const Lock lock(core.mutex);
    core.cache.learn_contents(core.node(ino), target, turn.since);
    return target;
  });
}

void forget_path(Core& core, std::string_view path) {
  std::vector<Ino> held;
  {
    const Lock lock(core.mutex);
    Node* node = &core.cache.tree.root();
    while (!path.empty() && node->directory) {
      const std::string_view name = path.substr(0, path.find('/'));
      path.remove_prefix(std::min(path.size(), name.size() + 1));
      if (name.empty() || name == ".") continue;
      const Directory::Child* child = Tree::child(*node, name);
      // The name may have come or gone, so its directory's listing is in doubt too.
      if (path.empty() || child == nullptr) core.cache.doubt_name(*node, name);
      if (child == nullptr) return;
      if (!child->node->exists()) return core.cache.doubt_name(*node, name);
      node = child->node;
    }
    held = core.cache.doubt_subtree(*node);
  }
  const BlockingScope blocking;
  core.front.tell([&](FrontCache& front) {
    for (const Ino ino : held) front.drop_contents(ino);
  });
}

}  // namespace bigdir::proxy
