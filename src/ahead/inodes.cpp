#include "ahead/inodes.h"

#include "base/blocking.h"

namespace bigdir::ahead {
namespace {

Result<Attr> fetch_attributes(Core& core, Ino ino, const Place& place, Moment since) {
  const Result<Attr> found = core.source->stat(place);
  const Lock lock(core.mutex);
  Node& node = core.node(ino);
  if (found.code() == ENOENT) return Error(ESTALE);
  if (!core.cache.is_same_file(node, TRY(found)) && !place.file) return Error(ESTALE);
  core.cache.learn_attributes(node, *found, since);
  return core.cache.reply(node);
}

}  // namespace

Result<Attr> get_attributes(Core& core, Ino ino) {
  {
    const Lock lock(core.mutex);
    const Node& node = *TRY(core.find(ino));
    const bool fresh = core.cache.is_fresh(node);
    core.counters.attributes.count(fresh);
    if (fresh) return core.cache.reply(node);
  }
  Result<Attr> attr = core.ask({{Need::kInode, ino}}, [&core, ino](Turn& turn) {
    return fetch_attributes(core, ino, turn.places[0], turn.since);
  });
  if (attr.code() != ESTALE) return attr;
  // No name leads there any more, but fstat must go on working.
  const Lock lock(core.mutex);
  const Node& node = *TRY(core.find(ino));
  return node.is_open() || (node.removed_here && node.names.empty()) ? core.cache.reply(node)
                                                                     : attr;
}

Result<Attr> set_attributes(Core& core, Ino ino, const AttrChange& change) {
  const auto work = [&core, ino, change](Turn& turn) -> Result<Attr> {
    const Place& place = turn.places[0];
    bool path_is_doubtful = false;
    {
      const Lock lock(core.mutex);
      path_is_doubtful = core.node(ino).names.size() > 1 || core.node(ino).is_open();
    }
    if (path_is_doubtful && !place.file) TRY(core.fetcher.confirm_names(ino));
    const Status changed = core.source->set_attr(place, change);
    {
      const Lock lock(core.mutex);
      Node& node = core.node(ino);
      core.cache.modified(node);
      // The cache must not show what the source no longer lets its owner see.
      const uint32_t lost = node.attr.mode & ~change.mode.value_or(node.attr.mode);
      if (node.directory && (lost & (S_IRUSR | S_IXUSR)) != 0) core.cache.doubt_subtree(node);
      turn.since = core.cache.begin();
    }
    if (!changed.ok()) return changed.error();
    return fetch_attributes(core, ino, place, turn.since);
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

}  // namespace bigdir::ahead
