#include "fs/volume/diff.h"

#include "engine/backend/forwarding_backend.h"
#include "engine/diff.h"
#include "fs/volume/paths.h"
#include "fs/volume/records.h"

namespace bigdir {
namespace {

using StoredValue = std::optional<std::string_view>;
using ChangeKind = PathChange::Kind;

// To pair a file's old names with its new ones takes all of them. Past so many, each is told as
// removed or added.
constexpr uint32_t kMaxPairedLinks = 64;
// To list the pages of such a file is quicker than to go down both trees for what they share.
constexpr uint64_t kMaxScannedFileBytes = kMiB;

bool has_name(const std::vector<NameIn>& names, const NameIn& name) {
  return std::ranges::find(names, name) != names.end();
}

Result<std::string> xattrs_in(PathFinder& state, const Inode& inode) {
  return state.volume().view(
      [&](ReadTransaction& tx) { return tx.property(inode, Property::kXattrs); });
}

Result<std::vector<std::pair<Key, std::string>>> records_in(Engine& engine, KeyRange range) {
  std::vector<std::pair<Key, std::string>> records;
  TRY(engine.view([&](kv::ReadTransaction& tx) {
    return tx.scan(range, [&](Key key, std::string_view value) -> Result<bool> {
      records.emplace_back(key, value);
      range.begin = key.successor();
      return true;
    });
  }));
  return records;
}

// What has become, in one state, of a name that another has.
struct Fate {
  bool is_kept = false;
  std::optional<NameIn> new_name;
  bool is_in_removed_tree = false;  // Its inode is still there, and waits to be freed.
};

// A removal from one state is an addition to the other, so most of this works in both directions.
class Diff {
 public:
  Diff(Volume& from, Volume& to, PathChangeVisitor visit) : from_(from), to_(to), visit_(visit) {}

  Status run() {
    TRY(prepare_paths());
    TRY(for_each(RecordKind::kEntry, [&](Key key, StoredValue before, StoredValue /*after*/) {
      return before ? report_name(ChangeKind::kRemoved, key, *before) : Status();
    }));
    TRY(for_each(RecordKind::kEntry, [&](Key key, StoredValue /*before*/, StoredValue after) {
      return after ? report_name(ChangeKind::kAdded, key, *after) : Status();
    }));
    return for_each(
        RecordKind::kInode, [&](Key key, StoredValue before, StoredValue after) -> Status {
          if (!before || !after) return {};
          const Ino ino{key.object()};
          return report_inode(TRY(decode_inode(ino, *before)), TRY(decode_inode(ino, *after)));
        });
  }

 private:
  struct Named {
    NameIn name;
    Ino ino;
    FileType type;
  };

  Status for_each(RecordKind kind, DifferenceVisitor visit) {
    return for_each_difference(from_.volume().engine(), to_.volume().engine(), all_records(kind),
                               visit);
  }

  // A state of format 1 must be searched for the names of the files that have changed.
  Status prepare_paths() {
    if (TRY(from_.knows_names()) && TRY(to_.knows_names())) return {};
    absl::flat_hash_set<Ino> files;
    TRY(for_each(RecordKind::kEntry, [&](Key key, StoredValue before, StoredValue after) -> Status {
      for (const StoredValue& value : {before, after}) {
        if (value) files.insert(TRY(decode_entry(key, *value)).ino);
      }
      return {};
    }));
    TRY(for_each(RecordKind::kInode, [&](Key key, StoredValue before, StoredValue after) -> Status {
      const Ino ino{key.object()};
      // Counting has rewritten every inode.
      if (!before || !after ||
          TRY(decode_inode(ino, *before)).attr != TRY(decode_inode(ino, *after)).attr) {
        files.insert(ino);
      }
      return {};
    }));
    for (PathFinder* state : {&from_, &to_}) {
      if (!TRY(state->knows_names())) TRY(state->search_for(files));
    }
    return {};
  }

  static Result<std::optional<Named>> find(PathFinder& state, const NameIn& name) {
    const std::optional<Inode> dir = TRY(state.inode(name.dir));
    if (!dir || !TRY(state.path_of(name.dir))) return std::nullopt;
    const std::optional<Entry> entry =
        TRY(state.volume().view([&](ReadTransaction& tx) { return tx.find(*dir, name.name); }));
    if (!entry) return std::nullopt;
    return Named{name, entry->ino, entry->type};
  }

  // The names that a file has lost are paired, in order, with those that it has gained.
  static Result<Fate> fate_of(const Named& named, PathFinder& here, PathFinder& there) {
    const std::optional<Inode> other = TRY(there.inode(named.ino));
    if (!other) return Fate();
    const Inode own = TRY(here.inode(named.ino)).value_or(Inode());
    if (!own.attr.is_directory() && std::max(own.attr.links, other->attr.links) > kMaxPairedLinks) {
      const std::optional<Named> same = TRY(find(there, named.name));
      return Fate{.is_kept = same && same->ino == named.ino};
    }
    const std::vector<NameIn> others = TRY(there.names_of(*other));
    // Only damage can name a directory elsewhere than in its parent, and that may be a cycle.
    if (others.empty()) return Fate{.is_in_removed_tree = own.parent == named.name.dir};
    if (has_name(others, named.name)) return Fate{.is_kept = true};

    const std::vector<NameIn> names = TRY(here.names_of(own));
    auto gained = others.begin();
    for (const NameIn& name : names) {
      if (has_name(others, name)) continue;
      while (gained != others.end() && has_name(names, *gained)) ++gained;
      if (gained == others.end()) break;
      if (name == named.name) return Fate{.new_name = *gained};
      ++gained;
    }
    return Fate();
  }

  // Whether another file of its type has taken its name, as when an editor saves one.
  static Result<bool> is_replaced(const Named& named, PathFinder& here, PathFinder& there) {
    if (named.type == FileType::kDirectory) return false;
    const std::optional<Named> other = TRY(find(there, named.name));
    if (!other || other->type != named.type) return false;
    return !TRY(fate_of(*other, there, here)).new_name;
  }

  Status report_name(ChangeKind kind, Key key, std::string_view value) {
    const bool is_removal = kind == ChangeKind::kRemoved;
    PathFinder& here = is_removal ? from_ : to_;
    PathFinder& there = is_removal ? to_ : from_;
    const Entry entry = TRY(decode_entry(key, value));
    if (!TRY(here.path_of(Ino{key.object()}))) return {};
    return report_named(kind, {{Ino{key.object()}, std::string(entry.name)}, entry.ino, entry.type},
                        here, there);
  }

  Status report_named(ChangeKind kind, Named first, PathFinder& here, PathFinder& there) {
    // Directories of a removed tree, and how far each has been listed.
    std::vector<posix::Link> open;
    for (std::optional<Named> named = std::move(first); named;
         named = TRY(next_common_entry(open, here, there))) {
      const Fate fate = TRY(fate_of(*named, here, there));
      if (fate.is_kept) continue;
      if (fate.new_name) {
        if (kind == ChangeKind::kAdded) continue;
        TRY(visit_({ChangeKind::kRenamed, named->type, TRY(path_to(here, named->name)),
                    TRY(path_to(there, *fate.new_name))}));
        continue;
      }
      const bool is_modified = TRY(is_replaced(*named, here, there));
      if (is_modified && kind == ChangeKind::kRemoved) continue;
      TRY(visit_({is_modified ? ChangeKind::kModified : kind, named->type,
                  TRY(path_to(here, named->name))}));
      if (fate.is_in_removed_tree && named->type == FileType::kDirectory)
        open.push_back({named->ino});
    }
    return {};
  }

  // The entries of a tree that has not been freed yet are no difference between the states.
  static Result<std::optional<Named>> next_common_entry(std::vector<posix::Link>& open,
                                                        PathFinder& here, PathFinder& there) {
    while (!open.empty()) {
      posix::Link& last = open.back();
      const KeyRange rest = KeyRange::from(entry_key(last.dir, next_position(last.position)));
      std::optional<Key> key;
      std::string value;
      TRY(there.volume().engine().view([&](kv::ReadTransaction& tx) {
        return tx.scan(rest, [&](Key found, std::string_view bytes) -> Result<bool> {
          key = found;
          value = bytes;
          return false;
        });
      }));
      if (!key) {
        open.pop_back();
        continue;
      }
      last.position = Position{key->offset};
      bool is_common = false;
      TRY(here.volume().engine().view([&](kv::ReadTransaction& tx) -> Status {
        is_common = TRY(tx.get(*key)) == value;
        return {};
      }));
      const Entry entry = TRY(decode_entry(*key, value));
      if (is_common) return Named{{last.dir, std::string(entry.name)}, entry.ino, entry.type};
    }
    return std::nullopt;
  }

  static Result<std::string> path_to(PathFinder& state, const NameIn& name) {
    return TRY(state.path_of(name.dir)).value_or("") + "/" + name.name;
  }

  Result<bool> is_modified(const Inode& before, const Inode& after) {
    const Attr& a = before.attr;
    const Attr& b = after.attr;
    if (a.mode != b.mode || a.uid != b.uid || a.gid != b.gid ||
        TRY(xattrs_in(from_, before)) != TRY(xattrs_in(to_, after))) {
      return true;
    }
    if (a.is_directory()) return false;
    if (a.size != b.size || a.blocks != b.blocks || a.mtime != b.mtime) return true;
    if (a.ctime == b.ctime) return false;
    if (a.links == b.links && TRY(from_.names_of(before)) == TRY(to_.names_of(after))) return true;
    // A change of names explains the ctime, but may hide a write whose mtime was set back.
    return has_other_pages(a);
  }

  Result<bool> has_other_pages(const Attr& file) {
    const KeyRange pages = KeyRange::from(page_key(file.ino, 0));
    Engine& first = from_.volume().engine();
    Engine& second = to_.volume().engine();
    if (file.blocks == 0) return false;
    if (file.blocks * S_BLKSIZE <= kMaxScannedFileBytes)
      return TRY(records_in(first, pages)) != TRY(records_in(second, pages));
    bool differs = false;
    TRY(for_each_difference(first, second, pages, [&](Key, StoredValue, StoredValue) {
      differs = true;
      return Status();
    }));
    return differs;
  }

  Status report_inode(const Inode& before, const Inode& after) {
    if (!TRY(is_modified(before, after))) return {};
    const FileType type = after.attr.type();
    if (after.ino() == kRootIno) return visit_({ChangeKind::kModified, type, "/"});
    for (const NameIn& name : TRY(to_.names_of(after))) {
      const Fate fate = TRY(fate_of({name, after.ino(), type}, to_, from_));
      if (fate.is_kept || fate.new_name)
        TRY(visit_({ChangeKind::kModified, type, TRY(path_to(to_, name))}));
    }
    return {};
  }

  PathFinder from_;
  PathFinder to_;
  const PathChangeVisitor visit_;
};

}  // namespace

Status diff_volume(Backend& backend, const std::string& from, const std::string& to,
                   VolumeOptions options, Environment& environment, PathChangeVisitor visit) {
  options.read_only = true;
  options.follow = false;
  options.memory_bytes /= 2;
  const auto open = [&](const std::string& snapshot) {
    options.snapshot = snapshot;
    return open_volume(std::make_unique<ForwardingBackend>(backend), options, environment);
  };
  const std::unique_ptr<Volume> before = TRY(open(from));
  const std::unique_ptr<Volume> after = TRY(open(to));
  return Diff(*before, *after, visit).run();
}

}  // namespace bigdir
