#include "fs/proxy/tree.h"

#include "base/hash.h"
#include "fs/proxy/spelling.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxParkedScans = 64;

uint64_t bytes_of(const Node& node) {
  return Tree::kNodeBytes + (node.directory ? sizeof(Directory) : sizeof(Body) / 2);
}

uint64_t bytes_of(const Contents& contents) {
  return sizeof(Body) + sizeof contents + contents.bytes.capacity();
}

using Unfolded = std::pair<uint64_t, std::string>;

std::optional<Unfolded> unfolded_entry(std::string_view name) {
  const std::string key = folded(name);
  if (key == name) return std::nullopt;
  return Unfolded(checksum(key), name);
}

uint64_t bytes_of(const Unfolded& entry) { return 3 * sizeof entry / 2 + entry.second.size(); }

// Preferably a writable one, since a file's mode may forbid opening it again to truncate it.
std::shared_ptr<SourceFile> open_file_of(const Node& node) {
  if (node.directory) return node.directory->pin;
  std::shared_ptr<SourceFile> best;
  if (!node.body) return best;
  for (const Handle* handle : node.body->handles) {
    if (handle->file && (!best || handle->writes())) best = handle->file;
  }
  return best;
}

}  // namespace

Tree::Tree(uint64_t budget_bytes, FrontLink& front)
    : budget_(budget_bytes),
      front_(front),
      root_(&add({{.mode = S_IFDIR}, {.type = FileType::kDirectory}})) {
  CHECK(root_->ino() == kRootIno);
}

Node* Tree::find(Ino ino) {
  const auto found = by_ino_.find(ino);
  return found == by_ino_.end() ? nullptr : found->second;
}

Node* Tree::find_in_source(Ino source_ino) {
  const auto found = by_source_ino_.find(source_ino);
  return found == by_source_ino_.end() ? nullptr : found->second;
}

void Tree::index(Node& node) {
  if (!node.directory) by_source_ino_.try_emplace(node.attr.source_ino, &node);
}

void Tree::unindex(const Node& node) {
  if (find_in_source(node.attr.source_ino) == &node) by_source_ino_.erase(node.attr.source_ino);
}

Directory::Child* Tree::child(const Node& directory, std::string_view name) {
  const auto found =
      directory.directory->children.find(absl::string_view(name.data(), name.size()));
  return found == directory.directory->children.end() ? nullptr : &found->second;
}

std::vector<std::string> Tree::other_spellings(const Node& directory, std::string_view name) {
  std::vector<std::string> others;
  const std::string key = folded(name);
  if (key != name && child(directory, key) != nullptr) others.push_back(key);
  const auto& unfolded = directory.directory->unfolded;
  const uint64_t hash = checksum(key);
  for (auto at = unfolded.lower_bound({hash, ""}); at != unfolded.end() && at->first == hash;
       ++at) {
    if (at->second != name) others.push_back(at->second);
  }
  return others;
}

std::vector<Node::Name> Tree::aliases(Node& directory, std::string_view name) {
  std::vector<Node*> directories{&directory};
  // Where numbers last, they tell that two spellings lead to one directory, which has one node.
  if (!directory.attr.id.lasting && !directory.names.empty()) {
    const Node::Name& own = directory.names.back();
    for (const Node::Name& alias : aliases(*own.directory, own.text)) {
      const Directory::Child* other = child(*alias.directory, alias.text);
      if (other != nullptr && other->node->directory) directories.push_back(other->node);
    }
  }
  std::vector<Node::Name> names;
  for (Node* const within : directories) {
    if (within != &directory) names.push_back({within, std::string(name)});
    for (std::string& text : other_spellings(*within, name))
      names.push_back({within, std::move(text)});
  }
  return names;
}

std::optional<Place> Tree::place_in(const Node& directory, std::string_view name) const {
  Place place;
  absl::InlinedVector<std::string_view, 16> steps{name};
  size_t bytes_after_start = name.size() + 1;
  const Node* at = &directory;
  for (;; at = at->names.back().directory) {
    if (!place.start) place.start = at->directory->pin;
    if (at->names.empty()) break;
    steps.push_back(at->names.back().text);
    if (!place.start) bytes_after_start += steps.back().size() + 1;
  }
  if (at != root_) {
    if (!place.start) return std::nullopt;
    place.path = "/" + std::to_string(raw(at->ino()));
  }
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (!place.path.empty()) place.path += '/';
    place.path += *step;
  }
  if (place.start) place.start_bytes = place.path.size() - bytes_after_start;
  place.directory = directory.attr.id;
  return place;
}

std::optional<Place> Tree::place_of(const Node& node) const {
  std::optional<Place> place;
  if (!node.names.empty()) place = place_in(*node.names.back().directory, node.names.back().text);
  if (!place && !node.is_pinned() && &node != root_) return std::nullopt;
  if (!place) place = Place{.path = &node == root_ ? "" : "/" + std::to_string(raw(node.ino()))};
  place->file = open_file_of(node);
  place->inode = node.attr.id;
  place->directory = std::nullopt;
  return place;
}

Node& Tree::add(const SourceAttr& attr) {
  Node& node = recent_.emplace_back();
  node.age = std::prev(recent_.end());
  node.attr = attr;
  node.attr.ino = Ino{++last_ino_};
  by_ino_[node.ino()] = &node;
  if (attr.is_directory()) {
    node.directory = std::make_unique<Directory>();
  } else if (node.exists()) {
    by_source_ino_[attr.source_ino] = &node;
  }
  node_bytes_ += bytes_of(node);
  return node;
}

Directory::Child& Tree::name(Node& directory, std::string_view text, Node& node) {
  Directory::Child& child = directory.directory->children[std::string(text)];
  Node* const previous = std::exchange(child.node, &node);
  if (previous == &node && node.names.size() == 1) return child;
  if (previous != nullptr) {
    detach(*previous, directory, text);
  } else if (std::optional<Unfolded> entry = unfolded_entry(text)) {
    node_bytes_ += bytes_of(*entry);
    directory.directory->unfolded.insert(*std::move(entry));
  }
  node.names.push_back({&directory, std::string(text)});
  node.removed_here = false;
  node_bytes_ += 2 * text.size();
  if (previous != nullptr && previous != &node) reconsider(*previous);
  return child;
}

void Tree::unname(Node& directory, std::string_view text) {
  auto& children = directory.directory->children;
  const auto found = children.find(absl::string_view(text.data(), text.size()));
  if (found == children.end()) return;
  Node& node = *found->second.node;
  children.erase(found);
  if (const std::optional<Unfolded> entry = unfolded_entry(text)) {
    node_bytes_ -= bytes_of(*entry);
    directory.directory->unfolded.erase(*entry);
  }
  // A table never gives back its memory by itself.
  if (children.size() < children.capacity() / 8) children.rehash(0);
  detach(node, directory, text);
  reconsider(node);
  if (directory.set_aside && !in_use(directory)) touch(directory);
}

void Tree::detach(Node& node, Node& directory, std::string_view text) {
  node_bytes_ -= 2 * text.size();
  node.names.erase(std::ranges::find_if(node.names, [&](const Node::Name& name) {
    return name.directory == &directory && name.text == text;
  }));
}

void Tree::hold(Node& node) {
  ++node.holds;
  touch(node);
}

void Tree::release(Node& node, uint64_t holds) {
  node.holds -= std::min(holds, node.holds);
  if (node.directory) reconsider_pin(node);
  reconsider(node);
}

void Tree::touch(Node& node) {
  stop_releasing(node);
  recent_.splice(recent_.end(), std::exchange(node.set_aside, false) ? set_aside_ : recent_,
                 node.age);
}

void Tree::pin(Node& directory, std::shared_ptr<SourceFile> file, const FileId& id) {
  // The root follows the source to a new mount.
  if (&directory == root_ || directory.directory->pin || id.number == kNoIno) return;
  directory.directory->pin = std::move(file);
  directory.attr.id = id;
  pinned_.insert(&directory);
}

void Tree::reconsider_pin(Node& directory) {
  Directory& state = *directory.directory;
  const bool needed = state.openers > 0 || state.shut_in || directory.names.empty();
  if (!state.pin || (needed && directory.holds > 0)) return;
  state.pin = nullptr;
  state.shut_in = false;
  pinned_.erase(&directory);
}

void Tree::let_out(Node& directory) {
  directory.directory->shut_in = false;
  reconsider_pin(directory);
}

void Tree::unpin_all() {
  for (Node* const directory : std::exchange(pinned_, {})) directory->directory->pin = nullptr;
}

void Tree::stop_releasing(Node& node) {
  if (std::exchange(node.releasing, false)) releasing_ -= bytes_of(node);
}

bool Tree::in_use(const Node& node) {
  return node.holds > 0 || node.ino() == kRootIno ||
         (node.directory && (node.directory->kept || !node.directory->children.empty()));
}

void Tree::reconsider(Node& node) {
  if (in_use(node)) return;
  if (node.names.empty()) return destroy(node);
  if (!std::exchange(node.set_aside, false)) return;
  stop_releasing(node);
  recent_.splice(recent_.begin(), set_aside_, node.age);
}

void Tree::destroy(Node& node) {
  drop_contents(node);
  drop_xattrs(node);
  stop_releasing(node);
  node_bytes_ -= bytes_of(node);
  by_ino_.erase(node.ino());
  unindex(node);
  (node.set_aside ? set_aside_ : recent_).erase(node.age);
}

std::shared_ptr<Scan> Tree::add_scan(Node& directory) {
  std::vector<std::weak_ptr<Scan>>& scans = directory.directory->scans;
  std::erase_if(scans, [](const std::weak_ptr<Scan>& scan) { return scan.expired(); });
  // Not make_shared, whose one block the weak pointers would keep.
  const std::shared_ptr<Scan> scan = std::make_unique<Scan>(scan_bytes_);
  scans.push_back(scan);
  return scan;
}

void Tree::keep_scan(Node& directory, const std::shared_ptr<Scan>& scan) {
  Directory& state = *directory.directory;
  if (state.kept) kept_scans_.erase(state.kept_age);
  state.kept_age = kept_scans_.insert(kept_scans_.end(), &directory);
  state.latest = state.kept = scan;
}

void Tree::drop_scan(Node& directory) {
  Directory& state = *directory.directory;
  if (!state.kept) return;
  kept_scans_.erase(state.kept_age);
  state.kept = nullptr;
  if (directory.set_aside && !in_use(directory)) touch(directory);
}

void Tree::park_scan(Node& directory, const std::shared_ptr<Scan>& scan) {
  if (directory.directory->latest.lock() != scan) return;
  keep_scan(directory, scan);
  if (!scan->stream) return;
  std::erase_if(parked_, [&](const auto& parked) {
    const std::shared_ptr<Scan> other = parked.second.lock();
    return !other || other == scan || !other->stream || other->readers > 0;
  });
  parked_.emplace_back(directory.ino(), scan);
  if (parked_.size() <= kMaxParkedScans) return;
  Node* const oldest = find(parked_.front().first);
  if (oldest != nullptr && oldest->directory->kept == parked_.front().second.lock()) {
    drop_scan(*oldest);
  }
  parked_.pop_front();
}

void Tree::trim_scan(Scan& scan, Ordinal position) {
  // What `shrink` has left of the names' half belongs to listings that are open.
  const bool crowded = scan_bytes_ > budget_ / 4 * 3 && bytes() > budget_;
  scan.trim(position, crowded ? 0 : budget_ / 2);
}

void Tree::keep_contents(Node& node, std::shared_ptr<const Contents> contents) {
  drop_contents(node);
  Body& body = node.ensure_body();
  contents_bytes_ += bytes_of(*contents);
  body.contents = std::move(contents);
  body.contents_age = kept_contents_.insert(kept_contents_.end(), &node);
}

void Tree::drop_contents(Node& node) {
  if (!node.body || !node.body->contents) return;
  contents_bytes_ -= bytes_of(*node.body->contents);
  kept_contents_.erase(node.body->contents_age);
  node.body->contents = nullptr;
  node.body->guessed = false;
}

void Tree::change_xattrs(Node& node, absl::FunctionRef<void(Xattrs&)> change) {
  if (node.xattrs) {
    node_bytes_ -= node.xattrs->bytes();
  } else {
    node.xattrs = std::make_unique<Xattrs>();
  }
  change(*node.xattrs);
  node_bytes_ += node.xattrs->bytes();
}

void Tree::drop_xattrs(Node& node) {
  if (node.xattrs) node_bytes_ -= std::exchange(node.xattrs, nullptr)->bytes();
}

// Names may always have half of the budget and contents a quarter, so that one pass with stat over
// many files does not cost the listings, which are far cheaper to keep.
void Tree::shrink() {
  for (; bytes() - releasing_ > budget_; ++evictions_) {
    const bool no_nodes = recent_.empty();
    if (!kept_contents_.empty() && (contents_bytes_ > budget_ / 4 || no_nodes)) {
      drop_contents(*kept_contents_.front());
    } else if (!kept_scans_.empty() && (scan_bytes_ > budget_ / 2 || no_nodes)) {
      drop_scan(*kept_scans_.front());
    } else if (!no_nodes) {
      evict_oldest_node();
    } else {
      return;
    }
  }
}

void Tree::evict_oldest_node() {
  Node& node = recent_.front();
  if (!in_use(node)) {
    if (node.names.empty()) return destroy(node);
    for (size_t left = node.names.size(); left > 0; --left) {
      const Node::Name last = node.names.back();
      unname(*last.directory, last.text);
    }
    return;
  }
  node.set_aside = true;
  set_aside_.splice(set_aside_.end(), recent_, node.age);
  // Taking a directory from the kernel would detach the processes and mounts inside it.
  if (node.directory || node.is_open() || node.names.empty()) return;
  node.releasing = front_.tell([&](FrontCache& front) {
    for (const Node::Name& name : node.names) front.release_name(name.directory->ino(), name.text);
  });
  if (node.releasing) releasing_ += bytes_of(node);
}

void Tree::drop_all_scans() {
  while (!kept_scans_.empty()) drop_scan(*kept_scans_.front());
}

}  // namespace bigdir::proxy
