#include "ahead/cache.h"

#include "base/hash.h"

namespace bigdir::ahead {
namespace {

// The kernel counts a lifetime from when the reply reaches it, and rounds it up to its ticks.
constexpr Duration kKernelSlack = std::chrono::milliseconds(25);

bool same_edition(const Attr& a, const Attr& b) {
  return a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime && a.mode == b.mode;
}

void for_each_scan(Node& directory, absl::FunctionRef<void(Scan&)> visit) {
  for (const std::weak_ptr<Scan>& weak : directory.directory->scans) {
    if (const std::shared_ptr<Scan> scan = weak.lock()) visit(*scan);
  }
}

}  // namespace

Cache::Cache(const AheadOptions& options, Environment& environment, FrontLink& front,
             bool stable_numbers)
    : tree(options.memory_bytes, front),
      stale_(options.stale),
      stable_numbers_(stable_numbers),
      environment_(environment),
      front_(front),
      stamps_(kStamps) {}

// While a file is open for writing, an old size or old bytes could decide what is written.
bool Cache::is_fresh(const Node& node) const {
  return now() < node.expires && !(node.body && node.body->writers > 0);
}

Node* Cache::fresh_child(const Node& directory, std::string_view name) const {
  const Directory::Child* child = Tree::child(directory, name);
  if (child == nullptr || now() >= child->expires) return nullptr;
  if (child->node->exists()) return is_fresh(*child->node) ? child->node : nullptr;
  // A name that a later listing shows must not fail to be looked up.
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  const bool refuted =
      child->expires <= directory.directory->outdated || (scan && scan->find(name));
  return refuted ? nullptr : child->node;
}

bool Cache::is_absent(const Node& directory, std::string_view name) const {
  if (const Node* node = fresh_child(directory, name)) return !node->exists();
  const std::shared_ptr<Scan> scan = fresh_scan(directory);
  return scan && scan->whole() && !scan->find(name);
}

std::shared_ptr<const Contents> Cache::fresh_contents(const Node& node) const {
  if (!node.body || !node.body->contents || now() >= node.body->contents->expires) return nullptr;
  return node.body->contents;
}

std::shared_ptr<Scan> Cache::fresh_scan(const Node& directory) const {
  std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  const bool fresh = scan && scan->first() == 0 && !scan->failure &&
                     scan->expires > std::max(now(), directory.directory->outdated);
  return fresh ? scan : nullptr;
}

Attr Cache::reply(const Node& node, Duration name_expires) const {
  Attr attr = node.attr;
  const Duration left = std::min(node.expires, name_expires) - now() - kKernelSlack;
  attr.lifetime.left = is_fresh(node) ? std::max(left, Duration::zero()) : Duration::zero();
  return attr;
}

size_t Cache::stamp_index(const Node& directory, std::string_view name) {
  return keyed_hash(name, raw(directory.ino())) % kStamps;
}

size_t Cache::stamp_index(const Node& node) {
  return keyed_hash("inode", raw(node.attr.source_ino)) % kStamps;
}

bool Cache::unchanged(size_t stamp, Moment since) const {
  return std::max(stamps_[stamp], all_changed_) < since.tick;
}

bool Cache::undisturbed(const Node& directory, std::string_view name, Moment since) const {
  for (const Node* at = &directory; unchanged(stamp_index(*at, name), since);) {
    if (at->names.empty()) return at->ino() == kRootIno;
    name = at->names.back().text;
    at = at->names.back().directory;
  }
  return false;
}

// A directory that seemed replaced would cut off the processes inside it, so it needs proof.
bool Cache::is_same_file(const Node& node, const Attr& found) const {
  if (node.attr.type() != found.type()) return false;
  return node.attr.source_ino == found.source_ino ||
         (node.directory && (!stable_numbers_ || node.ino() == kRootIno));
}

Node& Cache::node_for(const Node& directory, std::string_view name, const Attr& found) {
  const Directory::Child* child = Tree::child(directory, name);
  if (child != nullptr && is_same_file(*child->node, found)) return *child->node;
  // Sources reuse numbers, so an equal one counts only where a second name is to be expected.
  Node* const twin = found.is_directory() ? nullptr : tree.find_in_source(found.source_ino);
  const bool linked = twin != nullptr && is_same_file(*twin, found) &&
                      (twin->is_open() || (twin->attr.links > 0 && found.links > 1));
  return linked ? *twin : tree.add(found);
}

Node& Cache::learn(Node& directory, std::string_view name, const Attr& found, Moment since) {
  Node& node = node_for(directory, name, found);
  const Directory::Child* known = Tree::child(directory, name);
  const bool overtaken = known != nullptr && known->expires > since.expires && known->node != &node;
  tree.name(directory, name, node).expires =
      overtaken || all_changed_ > since.tick ? Duration() : since.expires;
  tree.touch(node);
  learn_attributes(node, found, since);
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  if (scan && (scan->find(name) || (scan->whole() && since.expires > scan->expires))) {
    scan->put(name, node.attr.source_ino, found.type(), true);
  }
  return node;
}

void Cache::learn_absence(Node& directory, std::string_view name, Moment since) {
  const Directory::Child* known = Tree::child(directory, name);
  if (known != nullptr && known->expires > since.expires) return;
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  if (scan && since.expires > scan->expires && scan->find(name)) scan->remove(name);
  if (all_changed_ > since.tick) return tree.unname(directory, name);
  Node& node = known != nullptr && !known->node->exists() ? *known->node : tree.add({});
  tree.name(directory, name, node).expires = since.expires;
  tree.touch(node);
}

void Cache::learn_attributes(Node& node, const Attr& found, Moment since) {
  if (node.expires > since.expires) return;
  if (!same_edition(node.attr, found)) {
    new_edition(node);
    // A new time beside an old listing would mislead programs that remember both, as git does.
    const bool known_before = node.attr.source_ino != kNoIno;
    if (node.directory && known_before && !node.directory->changed_here) outdate(node);
  }
  const Attr old = std::exchange(node.attr, found);
  node.attr.ino = old.ino;
  if (old.source_ino != kNoIno) node.attr.source_ino = old.source_ino;
  const bool current = unchanged(stamp_index(node), since);
  node.expires = current ? since.expires : Duration();
  node.granted = 0;
  if (node.directory && current) node.directory->changed_here = false;
}

std::shared_ptr<const Contents> Cache::learn_contents(Node& node, std::string bytes, Moment since) {
  auto contents = std::make_shared<const Contents>(std::move(bytes), since.expires, node.edition);
  if (unchanged(stamp_index(node), since) && now() < since.expires) {
    tree.keep_contents(node, contents);
  }
  return contents;
}

std::shared_ptr<Scan> Cache::begin_scan(Node& directory, std::shared_ptr<Scan> scan) {
  scan->expires = now() + stale_;
  tree.keep_scan(directory, scan);
  return scan;
}

void Cache::new_edition(Node& node) {
  ++node.edition;
  tree.drop_contents(node);
}

void Cache::modified(Node& node) {
  stamps_[stamp_index(node)] = ++tick_;
  node.expires = {};
  new_edition(node);
  if (node.directory) node.directory->changed_here = true;
}

void Cache::name_changed(Node& directory, std::string_view name) {
  stamps_[stamp_index(directory, name)] = ++tick_;
  modified(directory);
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

Node& Cache::created(Node& directory, std::string_view name, const Attr& found, Moment since) {
  name_changed(directory, name);
  Node& node = node_for(directory, name, found);
  tree.name(directory, name, node).expires = since.expires;
  tree.touch(node);
  learn_attributes(node, found, since);
  put_in_scans(directory, name, node, false);
  return node;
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
  std::vector<Ino> held;
  for (std::vector<Node*> pending{&top}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    node.expires = {};
    new_edition(node);
    const bool is_held = node.holds > 0 || node.ino() == kRootIno;
    if (is_held) held.push_back(node.ino());
    for (const Node::Name& name : node.names) {
      Tree::child(*name.directory, name.text)->expires = {};
      if (!is_held) continue;
      front_.tell([&](FrontCache& front) { front.expire_name(name.directory->ino(), name.text); });
    }
    if (!node.directory) continue;
    outdate(node);
    tree.drop_scan(node);
    for (const auto& [name, child] : node.directory->children) pending.push_back(child.node);
  }
  return held;
}

}  // namespace bigdir::ahead
