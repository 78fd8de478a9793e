#include "fs/proxy/cache.h"

#include "base/hash.h"
#include "fs/proxy/spelling.h"

namespace bigdir::proxy {
namespace {

// The kernel counts a lifetime from when the reply reaches it, and rounds it up to its ticks.
constexpr Duration kKernelSlack = std::chrono::milliseconds(25);
// FAT's. Two changes that are closer together may leave the same times.
constexpr Duration kCoarsestTimestamp = std::chrono::seconds(2);

bool same_edition(const Attr& a, const Attr& b) {
  return a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime && a.mode == b.mode;
}

}  // namespace

Cache::Cache(const AheadOptions& options, Environment& environment, FrontLink& front)
    : tree(options.memory_bytes, front),
      stale_(options.stale),
      environment_(environment),
      front_(front),
      stamps_(kStamps) {}

// While a file is open for writing, an old size or old bytes could decide what is written.
bool Cache::is_fresh(const Node& node) const { return now() < node.expires && !node.has_writers(); }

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
  return scan && scan->whole() && !scan->find(name) && !scan->has_other_spelling(name) &&
         !may_be_short_name(name);
}

std::shared_ptr<const Contents> Cache::fresh_contents(const Node& node) const {
  if (!node.body || !node.body->contents || now() >= node.body->contents->expires) return nullptr;
  return node.body->contents;
}

std::optional<Result<std::string>> Cache::fresh_xattr(const Node& node,
                                                      std::string_view name) const {
  if (xattr_support.lacks(node.attr.id, XattrSupport::kGet, name, now())) return Error(EOPNOTSUPP);
  return node.xattrs ? node.xattrs->find(name, now()) : std::nullopt;
}

std::shared_ptr<Scan> Cache::fresh_scan(const Node& directory) const {
  std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  const bool fresh = scan && scan->first() == 0 && !scan->failure && !scan->misspelled() &&
                     scan->expires > std::max(now(), directory.directory->outdated);
  return fresh ? scan : nullptr;
}

Attr Cache::reply(const Node& node, Duration name_expires) const {
  Attr attr = static_cast<const Attr&>(node.attr);
  const Duration left =
      std::min({node.expires, name_expires, pages_due(node)}) - now() - kKernelSlack;
  attr.lifetime.left = is_fresh(node) ? std::max(left, Duration::zero()) : Duration::zero();
  return attr;
}

bool Cache::keeps_pages(Node& node, bool writes, Duration expires) {
  Body& body = *node.body;
  if (!writes && body.pages_edition == node.edition && now() < body.pages_expire) return true;
  body.pages_edition = node.edition;
  body.pages_expire = expires;
  body.pages_dropped = now();
  body.pages_trusted = false;
  return false;
}

Duration Cache::pages_due(const Node& node) {
  if (node.directory || !node.is_open()) return Duration::max();
  const Body& body = *node.body;
  if (body.pages_trusted && body.pages_edition == node.edition) return Duration::max();
  return std::max(body.pages_expire, body.pages_dropped + kCoarsestTimestamp);
}

bool Cache::pages_lapse(Node& node) {
  if (now() < pages_due(node)) return false;
  const bool at_rest = node.body->pages_edition == node.edition;
  keeps_pages(node, true, now() + stale_);
  node.body->pages_trusted = at_rest;
  return true;
}

size_t Cache::stamp_index(const Node& directory, std::string_view name) {
  return keyed_hash(folded(name), raw(directory.ino())) % kStamps;
}

size_t Cache::stamp_index(const Node& node) {
  return keyed_hash("inode", raw(node.attr.source_ino)) % kStamps;
}

size_t Cache::xattr_stamp_index(const Node& node) {
  return keyed_hash("xattrs", raw(node.attr.source_ino)) % kStamps;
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

bool Cache::is_same_file(const Node& node, const SourceAttr& found) {
  if (node.ino() == kRootIno) return found.is_directory();
  const FileId& id = node.attr.id;
  return id.may_be(found.id) && (!node.is_pinned() || id.automount || id.number == found.id.number);
}

// The node of a file that is known by another name.
Node* Cache::twin_of(const SourceAttr& found) {
  Node* const twin = found.is_directory() ? nullptr : tree.find_in_source(found.source_ino);
  if (twin == nullptr || !is_same_file(*twin, found)) return nullptr;
  const bool certain = twin->is_pinned() || twin->attr.id.is(found.id);
  const bool as_before = same_edition(twin->attr, found);
  // Or else the number may have been reused, and counts only where a second name is to be expected.
  if (!certain && (twin->attr.links == 0 || found.links < 2 || (twin->is_open() && !as_before)))
    return nullptr;
  if (twin->names.size() >= found.links || (!certain && !as_before)) {
    for (const Node::Name& name : twin->names) expire_name(name);
  }
  return twin;
}

Node& Cache::node_for(Node& directory, std::string_view name, const SourceAttr& found) {
  const Directory::Child* child = Tree::child(directory, name);
  if (child != nullptr && is_same_file(*child->node, found)) return *child->node;
  for (const std::string& spelling : Tree::other_spellings(directory, name)) {
    child = Tree::child(directory, spelling);
    if (child == nullptr || child->node->attr.id.number != found.id.number ||
        !is_same_file(*child->node, found)) {
      continue;
    }
    // A directory has one name at a time, as it has in the kernel.
    Node& node = *child->node;
    tree.name(directory, name, node).expires = {};
    if (node.directory) tree.unname(directory, spelling);
    return node;
  }
  Node* const twin = twin_of(found);
  return twin != nullptr ? *twin : tree.add(found);
}

Node& Cache::learn(Node& directory, std::string_view name, const SourceAttr& found, Moment since) {
  Node& node = node_for(directory, name, found);
  const Directory::Child* known = Tree::child(directory, name);
  const bool overtaken = known != nullptr && known->expires > since.expires && known->node != &node;
  tree.name(directory, name, node).expires =
      overtaken || all_changed_ > since.tick || may_be_short_name(name) ? Duration()
                                                                        : since.expires;
  tree.touch(node);
  tree.index(node);
  learn_attributes(node, found, since);
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  if (scan && (scan->find(name) || (scan->whole() && since.expires > scan->expires &&
                                    !scan->has_other_spelling(name) && !may_be_short_name(name)))) {
    scan->put(name, node.attr.source_ino, found.type(), true);
  }
  return node;
}

void Cache::learn_absence(Node& directory, std::string_view name, Moment since) {
  const Directory::Child* known = Tree::child(directory, name);
  if (known != nullptr && known->expires > since.expires) return;
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  if (scan && since.expires > scan->expires && scan->find(name)) scan->remove(name);
  if (all_changed_ > since.tick || may_be_short_name(name)) return tree.unname(directory, name);
  Node& node = known != nullptr && !known->node->exists() ? *known->node : tree.add({});
  tree.name(directory, name, node).expires = since.expires;
  tree.touch(node);
}

// The cache must not show what the source no longer lets its owner see.
void Cache::follow_mode(Node& directory, uint32_t mode) {
  if ((directory.attr.mode & ~mode & (S_IRUSR | S_IXUSR)) != 0) doubt_subtree(directory);
  if ((~directory.attr.mode & mode & S_IXUSR) == 0) return;
  for (const auto& [name, child] : directory.directory->children) {
    if (child.node->directory) tree.let_out(*child.node);
  }
}

void Cache::learn_attributes(Node& node, const SourceAttr& found, Moment since) {
  if (node.expires > since.expires) return;
  if (node.directory) follow_mode(node, found.mode);
  if (!same_edition(node.attr, found)) {
    new_edition(node);
    // Above all, a new mode must not be shown beside an old ACL.
    if (!node.has_writers() || node.attr.mode != found.mode) drop_xattrs(node);
    // A new time beside an old listing would mislead programs that remember both, as git does.
    const bool known_before = node.attr.source_ino != kNoIno;
    if (node.directory && known_before && !node.directory->changed_here) outdate(node);
  }
  const SourceAttr old = std::exchange(node.attr, found);
  node.attr.ino = old.ino;
  if (old.source_ino != kNoIno && old.id.filesystem == found.id.filesystem)
    node.attr.source_ino = old.source_ino;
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

void Cache::learn_xattr(Node& node, std::string_view name, const Result<std::string>& answer,
                        Moment since) {
  if (all_changed_ > since.tick || now() >= since.expires) return;
  xattr_support.learn(node.attr.id, XattrSupport::kGet, name, answer.code(), since.expires);
  const bool current = answer.ok() ? unchanged(stamp_index(node), since) : answer.code() == ENODATA;
  if (!current || !unchanged(xattr_stamp_index(node), since)) return;
  tree.change_xattrs(node, [&](Xattrs& xattrs) { xattrs.put(name, answer, since.expires); });
}

std::shared_ptr<Scan> Cache::begin_scan(Node& directory, std::shared_ptr<Scan> scan) {
  scan->expires = now() + stale_;
  tree.keep_scan(directory, scan);
  return scan;
}

}  // namespace bigdir::proxy
