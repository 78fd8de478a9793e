#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <deque>
#include <list>

#include "fs/proxy/front_link.h"
#include "fs/proxy/node.h"

namespace bigdir::proxy {

// Owns the nodes, their names, scans and contents, and keeps them within a budget of memory. It
// knows nothing of what is still true. Needs the caller's lock.
//
// A node that nobody holds may be destroyed by `shrink`, and by losing its last name or hold.
class Tree {
 public:
  // Roughly, for a node with a short name.
  static constexpr uint64_t kNodeBytes = sizeof(Node) + 240;

  Tree(uint64_t budget_bytes, FrontLink& front);

  Node& root() { return *root_; }
  Node* find(Ino ino);
  // The latest node of this number that is no directory.
  Node* find_in_source(Ino source_ino);
  // Makes it the latest of its number, unless there is one.
  void index(Node& node);
  void unindex(const Node& node);
  void unindex_all() { by_source_ino_.clear(); }
  static Directory::Child* child(const Node& directory, std::string_view name);
  // The other names of children that a source may take for this one.
  static std::vector<std::string> other_spellings(const Node& directory, std::string_view name);
  // The same, and the name's spellings in each other node that may stand for its directory.
  static std::vector<Node::Name> aliases(Node& directory, std::string_view name);
  // None if neither the root nor anything pinned leads there.
  std::optional<Place> place_of(const Node& node) const;
  std::optional<Place> place_in(const Node& directory, std::string_view name) const;

  Node& add(const SourceAttr& attr);
  // Takes the name from whichever node had it.
  Directory::Child& name(Node& directory, std::string_view text, Node& node);
  void unname(Node& directory, std::string_view text);
  void hold(Node& node);
  void release(Node& node, uint64_t holds);
  void touch(Node& node);

  // Ends by itself, at a `release` after which there is no more reason for it.
  void pin(Node& directory, std::shared_ptr<SourceFile> file, const FileId& id);
  // It is no longer shut in.
  void let_out(Node& directory);
  void unpin_all();
  size_t pins() const { return pinned_.size(); }

  std::shared_ptr<Scan> add_scan(Node& directory);
  // Makes it the directory's latest, and the last to be evicted.
  void keep_scan(Node& directory, const std::shared_ptr<Scan>& scan);
  void drop_scan(Node& directory);
  // Nobody is reading or filling it. Only so many may keep their directory open on the source.
  void park_scan(Node& directory, const std::shared_ptr<Scan>& scan);
  // Lets go of entries before `position` if the scan has outgrown its share.
  void trim_scan(Scan& scan, Ordinal position);

  void keep_contents(Node& node, std::shared_ptr<const Contents> contents);
  void drop_contents(Node& node);
  void change_xattrs(Node& node, absl::FunctionRef<void(Xattrs&)> change);
  void drop_xattrs(Node& node);

  void shrink();
  void drop_all_scans();

  uint64_t bytes() const { return node_bytes_ + scan_bytes_ + contents_bytes_; }
  uint64_t size() const { return by_ino_.size(); }
  uint64_t evictions() const { return evictions_; }

 private:
  static bool in_use(const Node& node);
  void detach(Node& node, Node& directory, std::string_view text);
  void reconsider(Node& node);
  void reconsider_pin(Node& directory);
  void evict_oldest_node();
  void destroy(Node& node);
  void stop_releasing(Node& node);

  const uint64_t budget_;
  FrontLink& front_;
  std::atomic<uint64_t> scan_bytes_ = 0;
  uint64_t node_bytes_ = 0;
  uint64_t contents_bytes_ = 0;
  uint64_t releasing_ = 0;
  uint64_t evictions_ = 0;
  uint64_t last_ino_ = 0;

  // Each list has its oldest first.
  std::list<Node> recent_;
  std::list<Node> set_aside_;
  std::list<Node*> kept_scans_;
  std::list<Node*> kept_contents_;
  std::deque<std::pair<Ino, std::weak_ptr<Scan>>> parked_;

  absl::flat_hash_map<Ino, Node*> by_ino_;
  absl::flat_hash_map<Ino, Node*> by_source_ino_;
  absl::flat_hash_set<Node*> pinned_;
  Node* root_;
};

}  // namespace bigdir::proxy
