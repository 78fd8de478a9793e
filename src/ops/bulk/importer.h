#pragma once

#include <absl/container/btree_set.h>

#include <vector>

#include "ops/bulk/batch.h"
#include "ops/bulk/kept_files.h"
#include "ops/bulk/place.h"
#include "ops/path/inode_ref.h"
#include "ops/path/paths.h"

namespace bigdir::ops {

// Creates the members of a stream, in any order, below one directory and never outside it. Each
// replaces any file or empty directory of its name, and appears only when complete.
//
// Root keeps all metadata. As with tar, other users own what they import, lose set-id bits, and
// cannot create devices.
class Importer final : public MemberSink, public Import {
 public:
  // Makes the directory `place`, and its parents, if they are missing.
  static Result<std::unique_ptr<Importer>> start(const Paths& paths, std::string_view place,
                                                 const ImportRules& rules, Problems& problems);
  Importer(const Paths& paths, ImportRules rules, Problems& problems);

  Status add(const Member& member) override;
  Status write(uint64_t offset, std::string_view bytes) override;
  Status end_contents(std::optional<uint64_t> size) override;

  Status take(std::string_view batch) override { return replay(batch, *this, problems_); }
  Result<std::vector<bool>> find_unchanged(std::string_view batch) override;
  // Makes the deferred hard links, deletes, and syncs.
  Status finish(Stream stream) override;
  Tally tally() const override { return tally_; }

 private:
  // An ancestor directory of the last member.
  struct Level {
    size_t path_size = 0;
    Ino ino = kNoIno;
    uint32_t gid = 0;
    bool is_set_gid = false;
    bool described = false;
  };

  // A file whose contents are arriving.
  struct StreamedFile {
    std::string path;
    Original original;
    std::vector<Xattr> xattrs;
    InodeRef inode;  // Without a name until it is complete.
  };

  Status place(const Member& member);
  Status place_directory(const Member& member, const Destination& to);
  Status describe_directory(const Member& member, const Attr& existing);
  Status place_hard_link(const Member& member, bool may_defer);
  Status complete(StreamedFile& file, uint64_t size);
  Status set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs);

  bool agrees(const Attr& wanted, const Attr& existing) const;
  // Whether the name has the regular file `wanted` already. If so, it is kept.
  Result<bool> keep_if_unchanged(const Caller& caller, Ino dir, std::string_view name,
                                 const Attr& wanted);
  // Makes nothing, and follows no symbolic link, since the stream may be about to replace it.
  Result<Ino> existing_directory(std::string_view path) const;

  Result<Destination> destination_of(std::string_view path);
  // These two take the path of a directory, with its last slash, and make what is missing of it.
  Status resolve_parent(std::string_view path);
  Result<Attr> descend(std::string_view path);
  // Runs a call that creates a name. If a directory has it that is empty or is to be deleted,
  // removes that and retries.
  Result<Attr> create_name(const Destination& to, absl::FunctionRef<Result<Attr>()> take);
  Result<Attr> make(const Destination& to, const NewInode& what);
  void note_made(Ino ino);
  // Only a described directory keeps its mtime.
  const Caller& caller_in(const Destination& to) const {
    return to.keeps_directory_mtime ? as_owner_ : caller_;
  }
  NewInode copy_of(const Member& member) const;

  const Paths paths_;
  const ImportRules rules_;
  LocalFilesystem& fs_;
  const Caller& caller_;
  Caller as_owner_;  // For the files and directories that it has made or described.
  Problems& problems_;

  // Directories whose attributes came from the stream. If the caller owns one, adding entries to it
  // keeps its mtime and ignores its mode.
  absl::btree_set<Ino> described_;
  // The last member's ancestors. The next path is resolved from the prefix that they share.
  std::vector<Level> ancestors_;
  std::string parent_path_;
  bool followed_link_ = false;
  std::optional<StreamedFile> streamed_;
  std::vector<std::pair<std::string, std::string>> deferred_links_;
  uint64_t deferred_link_bytes_ = 0;
  std::optional<KeptFiles> kept_;  // If it updates or deletes.
  Ino first_made_{UINT64_MAX};
  bool reported_noxattr_ = false;
  Tally tally_;
};

}  // namespace bigdir::ops
