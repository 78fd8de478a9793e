#pragma once

#include <array>

#include "fs/proxy/ahead.h"
#include "fs/proxy/tree.h"

namespace bigdir::proxy {

// Decides what in the tree is still true. Every answer from the source and every change made
// through this mount enters here, and every reply is built from here. Needs the caller's lock.
class Cache {
 public:
  Cache(const AheadOptions& options, Environment& environment, FrontLink& front);

  Tree tree;
  XattrSupport xattr_support;

  // Call just before asking the source.
  Moment begin() { return {++tick_, now() + stale_}; }
  Duration now() const { return environment_.uptime(); }

  bool is_fresh(const Node& node) const;
  // The name's node, if both are fresh. It may stand for an absence.
  Node* fresh_child(const Node& directory, std::string_view name) const;
  bool is_absent(const Node& directory, std::string_view name) const;
  std::shared_ptr<const Contents> fresh_contents(const Node& node) const;
  // A value, ENODATA or EOPNOTSUPP.
  std::optional<Result<std::string>> fresh_xattr(const Node& node, std::string_view name) const;
  // The latest scan, if a new listing may start from it.
  std::shared_ptr<Scan> fresh_scan(const Node& directory) const;
  // The attributes, with a lifetime that also ends with the name's.
  Attr reply(const Node& node, Duration name_expires = Duration::max()) const;

  // Whether the kernel may keep the pages of a file that is being opened. If not, it is taken to
  // drop them, and to read none that expire before `expires`.
  bool keeps_pages(Node& node, bool writes, Duration expires);
  // True if it must drop those of an open file. By itself it does so only for a new size or mtime.
  bool pages_lapse(Node& node);

  // Whether the name, and those above it, were left alone.
  bool undisturbed(const Node& directory, std::string_view name, Moment since) const;
  static bool is_same_file(const Node& node, const SourceAttr& found);

  // Answers of the source. The name must have been undisturbed; the inode need not.
  Node& learn(Node& directory, std::string_view name, const SourceAttr& found, Moment since);
  void learn_absence(Node& directory, std::string_view name, Moment since);
  void learn_attributes(Node& node, const SourceAttr& found, Moment since);
  std::shared_ptr<const Contents> learn_contents(Node& node, std::string bytes, Moment since);
  void learn_xattr(Node& node, std::string_view name, const Result<std::string>& answer,
                   Moment since);

  // Dates a scan that is about to be read, and makes it the directory's latest.
  std::shared_ptr<Scan> begin_scan(Node& directory, std::shared_ptr<Scan> scan);

  // Changes made through this mount, once the source has answered.
  Node& created(Node& directory, std::string_view name, const SourceAttr& found, Moment since);
  void assume_no_capability(Node& file);
  void created_empty(Node& directory, Moment since);
  void removed(Node& directory, std::string_view name, Moment since);
  void moved(Node& from, std::string_view from_name, Node& to, std::string_view to_name,
             RenameMode mode, Moment since);
  void modified(Node& node);
  // Only its bytes, which gives it no extended attribute.
  void written(Node& node);

  // The source has shown, or a failed change suggests, that this is no longer as it was.
  void doubt_name(Node& directory, std::string_view name);
  void doubt_path(Node& node);
  // Returns the inodes of which the front end may hold attributes or pages.
  std::vector<Ino> doubt_subtree(Node& top);
  // Another mount has taken the source's place, and has numbers of its own.
  void source_moved();

 private:
  // When each name or inode last changed, by hash: a collision only costs a fetch.
  static constexpr size_t kStamps = 1 << 14;
  static size_t stamp_index(const Node& directory, std::string_view name);
  static size_t stamp_index(const Node& node);
  static size_t xattr_stamp_index(const Node& node);
  bool unchanged(size_t stamp, Moment since) const;

  Node* twin_of(const SourceAttr& found);
  Node& node_for(Node& directory, std::string_view name, const SourceAttr& found);
  void name_changed(Node& directory, std::string_view name);
  void doubt_aliases(Node& directory, std::string_view name);
  void expire_name(const Node::Name& name);
  void expire(Node& node);
  void drop_xattrs(Node& node);
  void drop_other_spellings(Node& node, Node& directory, std::string_view name);
  static Duration pages_due(const Node& node);
  void follow_mode(Node& directory, uint32_t mode);
  void lost_name(Node& node);
  void put_in_scans(Node& directory, std::string_view name, const Node& node, bool existed);
  void outdate(Node& directory);
  void new_edition(Node& node);

  const Duration stale_;
  Environment& environment_;
  FrontLink& front_;
  uint64_t tick_ = 0;
  uint64_t all_changed_ = 0;
  std::vector<uint64_t> stamps_;
};

}  // namespace bigdir::proxy
