#pragma once

#include <absl/container/btree_set.h>

#include <vector>

#include "ops/bulk/member.h"
#include "ops/path/inode_ref.h"
#include "ops/path/paths.h"

namespace bigdir::ops {

// Makes the members of a stream below one directory, in whatever order they come, and nothing
// outside it. Each replaces any file or empty directory of its name, and appears only once it is
// whole.
//
// For root, everything is kept. Others get what tar gives them: files of their own, without set-id
// bits, and no devices.
class Importer final : public MemberSink {
 public:
  // Makes the directory `place`, and its parents, if they are missing. `umask` applies to every
  // directory that the stream does not describe.
  static Result<std::unique_ptr<Importer>> start(const Paths& paths, std::string_view place,
                                                 uint32_t umask, Problems& problems);
  Importer(const Paths& paths, Problems& problems);

  Status add(const Member& member) override;
  Status write(uint64_t offset, std::string_view bytes) override;
  Status end_contents(std::optional<uint64_t> size) override;
  // Makes the hard links that came before their files, and everything durable.
  Status finish();

  const Tally& tally() const { return tally_; }

 private:
  // A directory on the way to the last member.
  struct Level {
    size_t path_size = 0;
    Ino ino = kNoIno;
    uint32_t gid = 0;
    bool hands_down_group = false;
    bool described = false;
  };

  // A file whose contents are arriving.
  struct Filling {
    std::string path;
    Original original;
    std::vector<Xattr> xattrs;
    InodeRef inode;  // Without a name until it is complete.
  };

  Status place(const Member& member);
  Status place_directory(const Member& member, const Destination& to);
  Status describe_directory(const Member& member, const Attr& existing);
  Status place_hard_link(const Member& member, bool may_defer);
  Status complete(Filling& file, uint64_t size);
  Status set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs);

  Result<Destination> destination_of(std::string_view path);
  // These two take the path of a directory, with its last slash, and make what is missing of it.
  Status go_to(std::string_view path);
  Result<Attr> step_down(std::string_view path);
  // Runs a call that gives a file its name, again if an empty directory has to go first.
  Result<Attr> take_name(const Destination& to, absl::FunctionRef<Result<Attr>()> take);
  Result<Attr> make(const Destination& to, const NewInode& what);
  Result<Attr> make_parent(Destination to);
  const Caller& caller_in(const Destination& to) const;
  NewInode copy_of(const Member& member) const;

  const Paths paths_;
  LocalFilesystem& fs_;
  const Caller& caller_;
  Caller as_owner_;  // For the files and directories that it has made or described.
  Problems& problems_;

  // Directories whose attributes came from the stream. Filling them keeps their times, and is
  // allowed whatever their modes, for as long as they are the caller's own.
  absl::btree_set<Ino> described_;
  // The next member is sought from where its path parts from this one, and not from the top.
  std::vector<Level> way_;
  std::string way_path_;
  bool way_has_link_ = false;
  std::optional<Filling> filling_;
  std::vector<std::pair<std::string, std::string>> early_links_;
  uint64_t early_link_bytes_ = 0;
  Ino first_made_{UINT64_MAX};
  bool told_of_xattrs_ = false;
  Tally tally_;
};

}  // namespace bigdir::ops
