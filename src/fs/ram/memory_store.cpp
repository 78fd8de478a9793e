#include "fs/ram/memory_store.h"

#include <algorithm>

#include "base/hash.h"
#include "base/shared_mutex.h"
#include "fs/ram/directory.h"
#include "fs/ram/file_data.h"
#include "fs/ram/heap.h"
#include "fs/ram/inode_table.h"

namespace bigdir::ram {
namespace {

// About what a name and its inode take.
constexpr uint64_t kBytesPerFile = 160;
// Space that data may not take, so that renames and empty files still work once writes fail.
constexpr uint64_t kNameReserveBytes = 16 * kKiB;

static_assert(kMaxPropertyBytes <= Heap::kLargestSlotBytes);

// Everything in the store. Nothing has to be fetched, so no transaction restarts.
class Contents final : public WriteTransaction, private Mutator {
 public:
  Contents(const MemoryOptions& options, uint64_t hash_key)
      : size_bytes_(options.size_bytes), hasher_(hash_key, options.hash_bits) {}

  Result<Inode> inode(Ino ino) override {
    inode_was_read_ = true;
    const Node* node = inodes_.find(ino);
    if (node == nullptr) return Error(Error::kNoInode);
    return node->unpack(ino);
  }

  Result<std::optional<Entry>> find(const Inode& dir, std::string_view name) override {
    return entries_of(dir).find(hasher_, name);
  }

  Status list(const Inode& dir, Position after, Stamp horizon, EntryVisitor visit) override {
    return entries_of(dir).list(after, horizon, [&](std::span<const Entry> batch) -> Result<bool> {
      // A visitor that read inodes in one batch will want those of the next.
      if (std::exchange(inode_was_read_, false)) inodes_.prefetch(batch);
      for (const Entry& entry : batch) {
        if (!TRY(visit(entry))) return false;
      }
      return true;
    });
  }

  Status list_subdirectories(const Inode& dir, Position after, EntryVisitor visit) override {
    return entries_of(dir).list_subdirectories(after, visit);
  }

  Result<std::string> property(const Inode& inode, Property which) override {
    const auto found = properties_.find({inode.ino(), which});
    if (found == properties_.end()) return std::string();
    return std::string(found->second.data(), found->second.size());
  }

  Status read(const Inode& file, uint64_t offset, std::span<char> into) override {
    data_of(inodes_.at(file.ino())).read(offset, into);
    return {};
  }

  Result<uint64_t> seek(const Inode& file, uint64_t offset, Seek what) override {
    return std::min(data_of(inodes_.at(file.ino())).seek(offset, what), file.attr.size);
  }

  Result<Ino> next_orphan(Ino after) override {
    const auto next = orphans_.upper_bound(after);
    return next == orphans_.end() ? kNoIno : *next;
  }

  bool has_room(uint64_t bytes) override { return bytes + kNameReserveBytes <= free_bytes(); }
  Status notes(NoteRange range, NoteVisitor visit) override {
    for (auto at = notes_.lower_bound(range.begin); at != notes_.end() && at->first < range.end;
         ++at) {
      if (!TRY(visit(at->first, {at->second.bytes.data(), at->second.size}))) break;
    }
    return {};
  }

  Result<Mutator*> admit(Demand demand) override {
    if (!demand.frees_space && !demand.in_place) TRY(reserve_space(demand.bytes + kBytesPerFile));
    return static_cast<Mutator*>(this);
  }

  Status write(Inode& file, uint64_t offset, std::string_view bytes) override {
    Node& node = inodes_.at(file.ino());
    const uint64_t cost = data_of(node).cost_of_write(offset, bytes.size());
    if (cost > 0) TRY(reserve_space(cost + kNameReserveBytes));

    if (node.data == nullptr) node.data = heap_.make<FileData>(&heap_);
    node.data->write(offset, bytes);
    file.attr.size = std::max(file.attr.size, offset + bytes.size());
    file.attr.blocks = node.blocks();
    return {};
  }

  Status allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) override {
    std::string bytes(end - offset, '\0');
    if (!clears) data_of(inodes_.at(file.ino())).read(offset, bytes);
    return write(file, offset, bytes);
  }

  Status punch(Inode& file, uint64_t offset, uint64_t end) override {
    Node& node = inodes_.at(file.ino());
    if (node.data == nullptr) return {};
    node.data->punch(offset, end < file.attr.size ? end : round_up(file.attr.size, kPageBytes));
    if (node.data->page_count() == 0) heap_.destroy(std::exchange(node.data, nullptr));
    file.attr.blocks = node.blocks();
    return {};
  }

  Ino new_ino() override { return Ino{next_ino_++}; }
  void put(const Inode& inode) override { inodes_.put(inode); }

  void destroy(const Inode& inode) override {
    if (inode.has_xattrs) erase_property(inode.ino(), Property::kXattrs);
    if (S_ISLNK(inode.attr.mode)) erase_property(inode.ino(), Property::kSymlinkTarget);
    inodes_.erase(inode.ino());
  }

  void set_property(Inode& inode, Property which, std::string_view value) override {
    erase_property(inode.ino(), which);
    if (!value.empty()) {
      char* copy = static_cast<char*>(heap_.allocate(value.size(), 1));
      properties_[{inode.ino(), which}] = {copy, value.copy(copy, value.size())};
    }
    if (which == Property::kXattrs) {
      inode.has_xattrs = !value.empty();
      holds_xattrs_ |= inode.has_xattrs;
    }
  }

  Position insert_entry(const Inode& dir, Stamp /*birth*/, std::string_view name, Ino ino,
                        FileType type) override {
    return entries_of(dir).add(hasher_, name, ino, type);
  }

  void retarget_entry(const Inode& dir, const Entry& entry, Ino ino, FileType type) override {
    entries_of(dir).retarget(entry.position, ino, type);
  }

  void erase_entry(const Inode& dir, const Entry& entry) override {
    entries_of(dir).remove(hasher_, entry.position);
  }

  void add_orphan(Ino ino) override { orphans_.insert(ino); }
  void remove_orphan(Ino ino) override { orphans_.erase(ino); }

  void put_note(NoteKey key, std::string_view note) override {
    CHECK(note.size() <= kMaxNoteBytes);
    if (note.empty()) return void(notes_.erase(key));
    Note& kept = notes_[key];
    kept.size = note.copy(kept.bytes.data(), kMaxNoteBytes);
  }

  void erase_notes(NoteRange range) override {
    notes_.erase(notes_.lower_bound(range.begin), notes_.lower_bound(range.end));
  }

  bool holds_xattrs() const { return holds_xattrs_; }

  Usage usage() const {
    const uint64_t free = free_bytes();
    return {.total_bytes = size_bytes_,
            .free_bytes = free - std::min(free, kNameReserveBytes),
            .inodes = inodes_.size() + free / kBytesPerFile,
            .free_inodes = free / kBytesPerFile};
  }

  void report(Stats& stats) const {
    stats["memory.inodes"] = inodes_.size();
    stats["memory.live_bytes"] = heap_.live_bytes();
    stats["memory.footprint_bytes"] = heap_.footprint_bytes();
  }

 private:
  struct Note {
    std::array<char, kMaxNoteBytes> bytes;
    uint8_t size;
  };

  Directory& entries_of(const Inode& dir) const { return *inodes_.at(dir.ino()).directory; }
  const FileData& data_of(const Node& node) const {
    return node.data == nullptr ? no_data_ : *node.data;
  }

  void erase_property(Ino ino, Property which) {
    const auto found = properties_.find({ino, which});
    if (found == properties_.end()) return;
    heap_.deallocate(found->second.data(), found->second.size(), 1);
    properties_.erase(found);
  }

  // Gaps that deletes leave in the heap count as free, since new files of the same size fill them.
  // Files of other sizes do not, so the gaps may take the footprint only an eighth past the size.
  uint64_t free_bytes() const {
    const uint64_t footprint = heap_.footprint_bytes();
    const uint64_t used =
        std::max(heap_.live_bytes(), footprint - std::min(footprint, size_bytes_ / 8));
    return size_bytes_ - std::min(size_bytes_, used);
  }

  Status reserve_space(uint64_t bytes) {
    if (bytes > free_bytes() || !heap_.prepare(bytes)) return Error(ENOSPC);
    return {};
  }

  const uint64_t size_bytes_;
  Heap heap_;
  NameHasher hasher_;
  InodeTable inodes_{heap_};
  HeapMap<std::pair<Ino, Property>, std::span<char>> properties_{&heap_};
  HeapSet<Ino> orphans_{&heap_};
  HeapMap<NoteKey, Note> notes_{&heap_};
  const FileData no_data_{&heap_};
  uint64_t next_ino_ = raw(kRootIno);
  bool holds_xattrs_ = false;
  static inline thread_local bool inode_was_read_ = false;
};

class MemoryStore final : public Store {
 public:
  MemoryStore(const MemoryOptions& options, uint64_t hash_key)
      : generation_(keyed_hash("generation", hash_key)), contents_(options, hash_key) {}

  Status run_view(ReadBody body) override {
    const SharedLock lock(mutex_);
    return body(contents_);
  }

  Status run_update(WriteBody body) override {
    const Lock lock(mutex_);
    return body(contents_);
  }

  Status sync() override { return {}; }
  bool read_only() const override { return false; }
  uint32_t generation() const override { return generation_; }

  bool holds_xattrs() const override {
    const SharedLock lock(mutex_);
    return contents_.holds_xattrs();
  }

  Result<Usage> usage() override {
    const SharedLock lock(mutex_);
    return contents_.usage();
  }

  void report(Stats& stats) override {
    const Lock lock(mutex_);
    contents_.report(stats);
  }

  Status close() override { return {}; }

 private:
  const uint32_t generation_;
  mutable SharedMutex mutex_;
  Contents contents_ GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace bigdir::ram

namespace bigdir {

std::unique_ptr<Store> open_memory(const MemoryOptions& options, Environment& environment) {
  CHECK(options.hash_bits >= 0 && options.hash_bits <= ram::kPositionBits);
  return std::make_unique<ram::MemoryStore>(options, environment.random());
}

}  // namespace bigdir
