// What the cache makes of changes through this mount, and of signs that it is wrong.

#include "fs/proxy/cache.h"
#include "fs/proxy/spelling.h"

namespace bigdir::proxy {
namespace {

void for_each_scan(Node& directory, absl::FunctionRef<void(Scan&)> visit) {
  for (const std::weak_ptr<Scan>& weak : directory.directory->scans) {
    if (const std::shared_ptr<Scan> scan = weak.lock()) visit(*scan);
  }
}

}  // namespace

void Cache::new_edition(Node& node) {
  ++node.edition;
  tree.drop_contents(node);
}

void Cache::drop_xattrs(Node& node) {
  stamps_[xattr_stamp_index(node)] = ++tick_;
  tree.drop_xattrs(node);
}

void Cache::expire(Node& node) {
  stamps_[stamp_index(node)] = ++tick_;
  node.expires = {};
  new_edition(node);
  if (node.xattrs) tree.change_xattrs(node, [](Xattrs& xattrs) { xattrs.keep_only_absences(); });
  if (node.directory) node.directory->changed_here = true;
}

void Cache::expire_name(const Node::Name& name) {
  Tree::child(*name.directory, name.text)->expires = {};
  front_.tell([&](FrontCache& front) { front.expire_name(name.directory->ino(), name.text); });
}

void Cache::written(Node& node) {
  expire(node);
  if (node.attr.id.lasting || node.names.empty()) return;
  // Such a source may give each spelling of a name a number of its own.
  const Node::Name& name = node.names.back();
  for (const Node::Name& alias : Tree::aliases(*name.directory, name.text)) {
    const Directory::Child* other = Tree::child(*alias.directory, alias.text);
    if (other == nullptr || other->node == &node || !other->node->exists()) continue;
    expire(*other->node);
    drop_xattrs(*other->node);
    front_.tell([&](FrontCache& front) { front.drop_attributes(other->node->ino()); });
  }
}

void Cache::modified(Node& node) {
  written(node);
  drop_xattrs(node);
}

void Cache::name_changed(Node& directory, std::string_view name) {
  stamps_[stamp_index(directory, name)] = ++tick_;
  written(directory);
  doubt_aliases(directory, name);
  if (may_be_short_name(name)) outdate(directory);
}

void Cache::doubt_aliases(Node& directory, std::string_view name) {
  const Directory::Child* own = Tree::child(directory, name);
  for (const Node::Name& alias : Tree::aliases(directory, name)) {
    if (alias.directory != &directory) {
      stamps_[stamp_index(*alias.directory, name)] = ++tick_;
      outdate(*alias.directory);
    }
    Directory::Child* const other = Tree::child(*alias.directory, alias.text);
    if (other == nullptr) continue;
    Node& node = *other->node;
    if (own != nullptr && own->node != &node && node.attr.id.lasting) continue;
    other->expires = {};
    if (!node.exists()) continue;
    expire_name(alias);
    expire(node);
    // The kernel hears of the name only later. Until then it must not answer by itself.
    const std::vector<Ino> held = node.directory ? doubt_subtree(node) : std::vector{node.ino()};
    front_.tell([&](FrontCache& front) {
      for (const Ino ino : held) front.drop_attributes(ino);
    });
  }
}

// A file with one link that was known by several names has been renamed to `name`. The kernel would
// go on finding it by the others for a moment, so the node gives way to a new one if it can.
void Cache::drop_other_spellings(Node& node, Node& directory, std::string_view name) {
  for (const Node::Name& old : std::vector(node.names.begin(), node.names.end())) {
    if (node.is_open() && old.directory == &directory && old.text == name) continue;
    expire_name(old);
    tree.unname(*old.directory, old.text);
  }
  if (node.names.empty()) tree.unindex(node);
  front_.tell([&](FrontCache& front) { front.drop_attributes(node.ino()); });
}

void Cache::lost_name(Node& node) {
  if (!node.exists()) return;
  modified(node);
  node.attr.links = node.directory ? 0 : std::max(node.attr.links, 1U) - 1;
  node.removed_here = true;
  if (node.directory) tree.drop_scan(node);
}

void Cache::put_in_scans(Node& directory, std::string_view name, const Node& node, bool existed) {
  for_each_scan(directory, [&](Scan& scan) {
    scan.put(name, node.attr.source_ino, node.attr.type(), existed);
  });
  // Or a lock file made a million times would slow every listing.
  if (directory.directory->kept && directory.directory->kept->mostly_gone()) {
    tree.drop_scan(directory);
  }
}

Node& Cache::created(Node& directory, std::string_view name, const SourceAttr& found,
                     Moment since) {
  name_changed(directory, name);
  Node& node = node_for(directory, name, found);
  tree.name(directory, name, node).expires = since.expires;
  tree.touch(node);
  learn_attributes(node, found, since);
  put_in_scans(directory, name, node, false);
  return node;
}

void Cache::assume_no_capability(Node& file) {
  tree.change_xattrs(
      file, [&](Xattrs& xattrs) { xattrs.put(kCapabilityXattr, Error(ENODATA), now() + stale_); });
}

void Cache::created_empty(Node& directory, Moment since) {
  const std::shared_ptr<Scan> scan = tree.add_scan(directory);
  scan->expires = since.expires;
  scan->extend({});
  tree.keep_scan(directory, scan);
}

void Cache::removed(Node& directory, std::string_view name, Moment since) {
  name_changed(directory, name);
  if (const Directory::Child* child = Tree::child(directory, name)) lost_name(*child->node);
  tree.unname(directory, name);
  for_each_scan(directory, [&](Scan& scan) { scan.remove(name); });
  if (!is_absent(directory, name)) learn_absence(directory, name, since);
}

// Both names have been learned, as present or absent, since they were claimed.
void Cache::moved(Node& from, std::string_view from_name, Node& to, std::string_view to_name,
                  RenameMode mode, Moment since) {
  const Directory::Child* source = Tree::child(from, from_name);
  const Directory::Child* target = Tree::child(to, to_name);
  Node* const mover = source != nullptr && source->node->exists() ? source->node : nullptr;
  Node* const other = target != nullptr && target->node->exists() ? target->node : nullptr;
  if (mover == nullptr || mover == other || (mode == RenameMode::kExchange && other == nullptr)) {
    // Two links to one file both stay; anything else means that the source was changed meanwhile.
    if (mover != nullptr && mover == other) return;
    doubt_name(from, from_name);
    return doubt_name(to, to_name);
  }
  const Duration mover_expires = source->expires;
  const Duration other_expires = other != nullptr ? target->expires : Duration();
  name_changed(from, from_name);
  name_changed(to, to_name);
  modified(*mover);
  tree.hold(*mover);
  if (mode == RenameMode::kExchange) {
    modified(*other);
    tree.name(from, from_name, *other).expires = other_expires;
    put_in_scans(from, from_name, *other, true);
  } else {
    if (other != nullptr) lost_name(*other);
    tree.unname(from, from_name);
    removed(from, from_name, since);
  }
  tree.name(to, to_name, *mover).expires = mover_expires;
  put_in_scans(to, to_name, *mover, other != nullptr);
  // The old name may be a spelling of the new one, and is then not absent.
  doubt_aliases(to, to_name);
  if (mover->attr.links == 1 && mover->names.size() > 1) drop_other_spellings(*mover, to, to_name);
  tree.release(*mover, 1);
}

void Cache::outdate(Node& directory) { directory.directory->outdated = now() + stale_; }

void Cache::doubt_name(Node& directory, std::string_view name) {
  name_changed(directory, name);
  outdate(directory);
  if (Directory::Child* child = Tree::child(directory, name)) {
    child->expires = {};
    if (child->node->exists()) modified(*child->node);
  }
}

void Cache::doubt_path(Node& node) {
  node.expires = {};
  new_edition(node);
  for (const Node::Name& name : node.names) {
    for (const Node::Name* at = &name; at != nullptr;) {
      Tree::child(*at->directory, at->text)->expires = {};
      at = at->directory->names.empty() ? nullptr : &at->directory->names.back();
    }
  }
}

std::vector<Ino> Cache::doubt_subtree(Node& top) {
  all_changed_ = ++tick_;
  xattr_support.doubt();
  std::vector<Ino> held;
  for (std::vector<Node*> pending{&top}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    node.expires = {};
    new_edition(node);
    tree.drop_xattrs(node);
    const bool is_held = node.holds > 0 || node.ino() == kRootIno;
    if (is_held) held.push_back(node.ino());
    for (const Node::Name& name : node.names) {
      Tree::child(*name.directory, name.text)->expires = {};
      if (is_held) expire_name(name);
    }
    if (!node.directory) continue;
    outdate(node);
    tree.drop_scan(node);
    for (const auto& [name, child] : node.directory->children) pending.push_back(child.node);
  }
  return held;
}

void Cache::source_moved() {
  tree.unpin_all();
  tree.unindex_all();
  const std::vector<Ino> held = doubt_subtree(tree.root());
  for (const Ino ino : held) {
    Node& node = *tree.find(ino);
    if (node.body) node.body->loading = false;
    // What is open on the old mount stays there, and must not be found by its name.
    while (node.is_pinned() && !node.names.empty()) {
      const Node::Name last = node.names.back();
      tree.unname(*last.directory, last.text);
    }
  }
  front_.tell([&](FrontCache& front) {
    for (const Ino ino : held) front.drop_attributes(ino);
  });
}

}  // namespace bigdir::proxy
