#pragma once

#include "fs/volume/file_pages.h"
#include "fs/volume/name_index/dirhash.h"

namespace bigdir {

// One step of the Store, with all of its restarts, as records of the engine.
class VolumeTransaction final : public WriteTransaction, private Mutator {
 public:
  VolumeTransaction(Engine& engine, Dirhash& dirhash, std::atomic<bool>& holds_xattrs)
      : engine_(engine), dirhash_(dirhash), holds_xattrs_(holds_xattrs) {}

  Status run(Store::WriteBody step);

  void prefetch(Ino dir, std::string_view name) override { dirhash_.expect(dir, name); }
  Result<Inode> inode(Ino ino) override;
  Result<std::optional<Entry>> find(const Inode& dir, std::string_view name) override;
  Status list(const Inode& dir, Position after, Stamp horizon, EntryVisitor visit) override;
  Status list_subdirectories(const Inode& dir, Position after, EntryVisitor visit) override;
  Result<std::string> property(const Inode& inode, Property which) override;
  Status read(const Inode& file, uint64_t offset, std::span<char> into) override;
  Result<std::optional<Locator>> locate(const Inode& file) override;
  Result<uint64_t> seek(const Inode& file, uint64_t offset, Seek what) override;
  Result<Ino> next_orphan(Ino after) override;
  Result<Mutator*> admit(Demand demand) override;

  Status write(Inode& file, uint64_t offset, std::string_view bytes) override;
  Status allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) override;
  Status punch(Inode& file, uint64_t offset, uint64_t end) override;

  Ino new_ino() override;
  void put(const Inode& inode) override;
  void destroy(const Inode& inode) override;
  void set_property(Inode& inode, Property which, std::string_view value) override;
  void insert_entry(const Inode& dir, Stamp birth, std::string_view name, Ino ino,
                    FileType type) override;
  void retarget_entry(const Inode& dir, const Entry& entry, Ino ino, FileType type) override;
  void erase_entry(const Inode& dir, const Entry& entry) override;
  void add_orphan(Ino ino) override;
  void remove_orphan(Ino ino) override;

 private:
  Result<Inode> stored_inode(Ino ino);
  // For a step that was admitted as one that takes no more room.
  Status admit_pages(const Inode& file, uint64_t offset, uint64_t end);

  Engine& engine_;
  Dirhash& dirhash_;
  std::atomic<bool>& holds_xattrs_;
  Access* access_ = nullptr;
  Ino missing_ = kNoIno;   // The last inode that this try did not find.
  bool in_place_ = false;  // How this try was admitted.
  bool in_past_ = false;
  // A listing that is restarted goes on from where it was, which may be past the damage.
  Ino listed_ = kNoIno;
  Status listing_damage_;
  FilePages pages_;
  Dirhash::Scans scans_;
};

}  // namespace bigdir
