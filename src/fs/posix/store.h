#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/stats.h"
#include "fs/types.h"

namespace bigdir {

// Counts the names ever added to a directory. An entry's birth stamp is the count when it was
// added.
enum class Stamp : uint64_t {};
inline constexpr Stamp kFirstStamp{raw(kFirstNamePosition)};

// What an entry adds to its directory's size, beyond its name.
inline constexpr uint64_t kEntryOverheadBytes = 8;

// Something of variable length that an inode may have. Empty means absent.
enum class Property : uint8_t { kSymlinkTarget, kXattrs };
inline constexpr uint64_t kMaxPropertyBytes = 128 * kKiB;

struct Inode {
  Attr attr;
  // Where its name is, or was last. Of several, this is the oldest, until that is removed. kNoIno
  // for a file that has never had a name. In format 1 it may be wrong once a file has had two.
  Ino parent = kNoIno;
  Position position{};      // A hint for finding that name, which a store need not keep.
  bool has_xattrs = false;  // Kept by set_property.

  // Directories only. The Mutator keeps `entries`, `next_stamp` and `attr.size`.
  bool holds_linked_file = false;  // Some entry has or had a second link. Never cleared.
  uint64_t entries = 0;
  Stamp next_stamp = kFirstStamp;

  Ino ino() const { return attr.ino; }
  friend bool operator==(const Inode&, const Inode&) = default;
};

struct Entry {
  std::string_view name;  // From `find`, the caller's own string; in a visit, valid for the visit.
  Position position{};
  Ino ino = kNoIno;
  FileType type{};
};

// Returns whether to go on. It may read through the transaction, but not change anything.
using EntryVisitor = absl::FunctionRef<Result<bool>(const Entry&)>;

// A note is a few bytes that a store keeps for the layer above: see notes.h.
struct NoteKey {
  Ino file = kNoIno;
  uint64_t number = 0;

  friend auto operator<=>(const NoteKey&, const NoteKey&) = default;
};
struct NoteRange {
  NoteKey begin;
  NoteKey end;
};
inline constexpr size_t kMaxNoteBytes = 50;
// Like an EntryVisitor.
using NoteVisitor = absl::FunctionRef<Result<bool>(NoteKey, std::string_view note)>;

// The space that a change needs. One that frees space is admitted even when the store is full.
struct Demand {
  uint64_t bytes = 0;  // File data or property bytes to be written; records are allowed for.
  bool frees_space = false;
  // It adds no name, inode or property, and lengthens none. A store admits it when full, and leaves
  // it to `write` and `allocate` to refuse bytes that need more space.
  bool in_place = false;
};

inline constexpr uint64_t kMaxAllocationBytes = 512 * kKiB;

// What a punch rewrites at one of its ends.
constexpr uint64_t cut_page_bytes(uint64_t offset) {
  return offset % kPageBytes == 0 ? 0 : kPageBytes;
}

// A consistent view of a store. Any call may fail with kRestart, which means that the store must
// fetch something first. Pass every error up unchanged: the store then runs the body again, so a
// body must have no effects before it fails, or else resume from them.
class ReadTransaction {
 public:
  // kNoInode if there is no such inode.
  virtual Result<Inode> inode(Ino ino) = 0;
  virtual Result<std::optional<Entry>> find(const Inode& dir, std::string_view name) = 0;
  // Visits, in order, the entries beyond `after` that were born before `horizon`. It goes on
  // past entries that are lost, and returns that damage at the end.
  virtual Status list(const Inode& dir, Position after, Stamp horizon, EntryVisitor visit) = 0;
  // Like `list`, for subdirectories alone, at a cost that does not depend on the other entries.
  virtual Status list_subdirectories(const Inode& dir, Position after, EntryVisitor visit) = 0;
  virtual Result<std::string> property(const Inode& inode, Property which) = 0;
  // The range lies within the file. `into` is filled by the time that `view` returns.
  virtual Status read(const Inode& file, uint64_t offset, std::span<char> into) = 0;
  // Nothing unless that page is stored by itself, and the store never changes.
  virtual Result<std::optional<Locator>> locate(const Inode& /*file*/, uint64_t /*page*/) {
    return std::nullopt;
  }
  // The first offset at or after `offset` (which is below the size) that is in data, or in a hole.
  // The file's size if there is none.
  virtual Result<uint64_t> seek(const Inode& file, uint64_t offset, Seek what) = 0;
  // The lowest orphan beyond `after`, or kNoIno.
  virtual Result<Ino> next_orphan(Ino after) = 0;
  // Whether `bytes` of changes would now be admitted, with no wait for a network or a commit.
  virtual bool has_room(uint64_t /*bytes*/) { return false; }
  // Visits them in order. It treats damage as `list` does.
  virtual Status notes(NoteRange range, NoteVisitor visit) = 0;

 protected:
  ~ReadTransaction() = default;
};

// Makes the changes of an admitted transaction. At most one `write`, `allocate` or `punch` comes
// first, which happens whole or fails with no effect. The other calls cannot fail.
//
// A transaction may also create a file and fill it: `new_ino`, `put`, then a `write` of admitted
// bytes. That write never restarts; if it fails, the body destroys the file and returns.
//
// A call that takes `Inode&` updates that copy, which the caller must then `put`.
class Mutator {
 public:
  // Keeps `attr.blocks`, and raises `attr.size` to cover the bytes.
  virtual Status write(Inode& file, uint64_t offset, std::string_view bytes) = 0;
  // Like a `write` of the bytes that are there, or of zeros if it `clears`, after which writing
  // over them needs no more space. The range is at most kMaxAllocationBytes.
  virtual Status allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) = 0;
  // Makes [offset, end) read as zeros and frees the pages that it covers; an `end` at or past the
  // size covers the last page. Keeps `attr.blocks`, not the size. Do this before lowering a size.
  virtual Status punch(Inode& file, uint64_t offset, uint64_t end) = 0;

  // A number above all earlier ones; kRootIno in a new store. The inode exists from its first
  // `put`.
  virtual Ino new_ino() = 0;
  virtual void put(const Inode& inode) = 0;
  // Drops an inode with its data and properties. A directory has no entries but lost ones.
  virtual void destroy(const Inode& inode) = 0;
  virtual void set_property(Inode& inode, Property which, std::string_view value) = 0;
  // Points an entry at another inode. Its position and birth stay.
  virtual void retarget_entry(const Inode& dir, const Entry& entry, Ino ino, FileType type) = 0;
  // Records an inode that has no name, so that it can be reclaimed after a crash.
  virtual void add_orphan(Ino ino) = 0;
  virtual void remove_orphan(Ino ino) = 0;
  // An empty one is erased.
  virtual void put_note(NoteKey key, std::string_view note) = 0;
  virtual void erase_notes(NoteRange range) = 0;

  // `find` has just reported the name absent.
  Position add_entry(Inode& dir, std::string_view name, Ino ino, FileType type) {
    const Stamp birth = std::exchange(dir.next_stamp, Stamp{raw(dir.next_stamp) + 1});
    ++dir.entries;
    dir.attr.size += name.size() + kEntryOverheadBytes;
    return insert_entry(dir, birth, name, ino, type);
  }
  void remove_entry(Inode& dir, const Entry& entry) {
    --dir.entries;
    dir.attr.size -= std::min(dir.attr.size, entry.name.size() + kEntryOverheadBytes);
    erase_entry(dir, entry);
  }
  // The store's half of those two. `dir` is as it is after the change.
  virtual Position insert_entry(const Inode& dir, Stamp birth, std::string_view name, Ino ino,
                                FileType type) = 0;
  virtual void erase_entry(const Inode& dir, const Entry& entry) = 0;

 protected:
  ~Mutator() = default;
};

// Exclusive, atomic access to a store. All reads come before `admit`, and all changes after it, so
// a restart has nothing to roll back.
class WriteTransaction : public ReadTransaction {
 public:
  // A hint that `find` follows, so that its cache misses overlap the work in between.
  virtual void prefetch(Ino /*dir*/, std::string_view /*name*/) {}
  // Fails with EROFS or ENOSPC, or throttles the caller while the store catches up.
  virtual Result<Mutator*> admit(Demand demand) = 0;

 protected:
  ~WriteTransaction() = default;
};

// Keeps inodes, entries and bytes, and knows no POSIX rules. A new store holds nothing, not even a
// root. Any thread may call.
class Store {
 public:
  using ReadBody = absl::FunctionRef<Status(ReadTransaction&)>;
  using WriteBody = absl::FunctionRef<Status(WriteTransaction&)>;

  virtual ~Store() = default;

  // These run `body`, perhaps more than once, and return its Result. Views run side by side, and an
  // update runs alone. Transactions do not nest.
  template <class Body>
  auto view(Body body) {
    return run<ReadTransaction>(&Store::run_view, body);
  }
  template <class Body>
  auto update(Body body) {
    return run<WriteTransaction>(&Store::run_update, body);
  }
  virtual Status run_view(ReadBody body) = 0;
  virtual Status run_update(WriteBody body) = 0;

  // Reads the pages end to end. It needs no transaction.
  virtual Status read_located(std::span<const Locator> /*pages*/, std::span<char> /*into*/) {
    return Error(ENOTSUP);
  }
  // Returns once every earlier update is durable.
  virtual Status sync() = 0;

  virtual bool read_only() const = 0;
  // Whether it moves on, between transactions, to what a writer elsewhere has committed.
  virtual bool follows() const { return false; }
  // Reads what lookups in this directory need and a listing does not, for the caches below.
  virtual Status fetch_name_index(Ino /*dir*/) { return {}; }
  // Whether it should change only when a user asks for that.
  virtual bool defers_housekeeping() const { return false; }
  // Whether any inode was ever given extended attributes.
  virtual bool holds_xattrs() const = 0;
  // As Traits::generation.
  virtual uint32_t generation() const { return 0; }
  virtual Result<Usage> usage() = 0;
  virtual void report(Stats& stats) = 0;

  // Call it before any long work that leads up to `close`.
  virtual void begin_closing() {}
  // Makes everything durable and lets go of the storage. The last call.
  virtual Status close() = 0;

 private:
  template <class Transaction, class Runner, class Body>
  std::invoke_result_t<Body&, Transaction&> run(Runner runner, Body& body) {
    using Outcome = std::invoke_result_t<Body&, Transaction&>;
    if constexpr (std::is_same_v<Outcome, Status>) {
      return (this->*runner)(body);
    } else {
      decltype(std::declval<Outcome>().take()) value{};
      TRY((this->*runner)([&](Transaction& tx) -> Status {
        value = TRY(body(tx));
        return {};
      }));
      return value;
    }
  }
};

}  // namespace bigdir
