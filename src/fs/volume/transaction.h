#pragma once

#include "fs/volume/file_pages.h"
#include "fs/volume/name_index/name_index.h"

namespace bigdir {

// One transaction of the Store, with all of its restarts, as a transaction of the engine.
class VolumeTransaction final : public WriteTransaction, private Mutator {
 public:
  VolumeTransaction(Engine& engine, NameIndex& name_index, std::atomic<bool>& holds_xattrs)
      : engine_(engine), name_index_(name_index), holds_xattrs_(holds_xattrs), pages_(engine) {}

  Status view(Store::ReadBody body);
  Status update(Store::WriteBody body);

  void prefetch(Ino dir, std::string_view name) override {
    name_index_.prefetch(*reader_, dir, name);
  }
  Result<Inode> inode(Ino ino) override;
  Result<std::optional<Entry>> find(const Inode& dir, std::string_view name) override {
    return name_index_.find(*reader_, dir, name, scans_);
  }
  Status list(const Inode& dir, Position after, Stamp horizon, EntryVisitor visit) override;
  Status list_subdirectories(const Inode& dir, Position after, EntryVisitor visit) override;
  Result<std::string> property(const Inode& inode, Property which) override;
  Status read(const Inode& file, uint64_t offset, std::span<char> into) override {
    return pages_.read(*reader_, file, offset, into);
  }
  Result<std::optional<Locator>> locate(const Inode& file, uint64_t page) override;
  Result<uint64_t> seek(const Inode& file, uint64_t offset, Seek what) override {
    return pages_.seek(*reader_, file, offset, what);
  }
  Result<Ino> next_orphan(Ino after) override;
  bool has_room(uint64_t bytes) override {
    return engine_.writer() != nullptr && engine_.writer()->has_room(*reader_, bytes);
  }
  Status notes(NoteRange range, NoteVisitor visit) override;
  Result<Mutator*> admit(Demand demand) override;

  Status write(Inode& file, uint64_t offset, std::string_view bytes) override;
  Status allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) override;
  Status punch(Inode& file, uint64_t offset, uint64_t end) override {
    return pages_.punch(*writer_, file, offset, end);
  }

  Ino new_ino() override;
  void put(const Inode& inode) override {
    writer_->put(inode_key(inode.ino()), encode_inode(inode).view());
  }
  void destroy(const Inode& inode) override;
  void set_property(Inode& inode, Property which, std::string_view value) override;
  Position insert_entry(const Inode& dir, Stamp birth, std::string_view name, Ino ino,
                        FileType type) override;
  void retarget_entry(const Inode& dir, const Entry& entry, Ino ino, FileType type) override;
  void erase_entry(const Inode& dir, const Entry& entry) override;
  void add_orphan(Ino ino) override { writer_->put(orphan_key(ino), {}); }
  void remove_orphan(Ino ino) override { writer_->erase(orphan_key(ino)); }
  void put_note(NoteKey key, std::string_view note) override {
    note.empty() ? writer_->erase(note_record(key)) : writer_->put(note_record(key), note);
  }
  void erase_notes(NoteRange range) override {
    writer_->erase(KeyRange{note_record(range.begin), note_record(range.end)});
  }

 private:
  // A follower reads a file that the writer has deleted, but is open here, as it last was.
  Status retry_in_past(const Status& outcome, kv::Body body);
  Result<Inode> stored_inode(Ino ino);
  // For an update that was admitted as one that takes no more space.
  Status admit_pages(const Inode& file, uint64_t offset, uint64_t end);

  Engine& engine_;
  NameIndex& name_index_;
  std::atomic<bool>& holds_xattrs_;
  kv::ReadTransaction* reader_ = nullptr;
  kv::WriteTransaction* writer_ = nullptr;  // The same one, in an update.
  Ino missing_ = kNoIno;                    // The last inode that this attempt did not find.
  bool in_place_ = false;                   // How this attempt was admitted.
  bool in_past_ = false;
  Duration lifetime_{};  // Of what this attempt reads.
  // A listing that is restarted goes on from where it was, which may be past the damage.
  Ino listed_ = kNoIno;
  Status listing_damage_;
  FilePages pages_;
  NameIndex::ScanCursors scans_;
};

}  // namespace bigdir
