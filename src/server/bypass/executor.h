#pragma once

#include <absl/container/flat_hash_map.h>

#include "server/bypass/directory_cache.h"
#include "server/bypass/mount.h"

namespace bigdir::bypass {

// What one client has open, and what it asks. All that it sends may be hostile. It is only ever
// told of success, ENOENT and the like: for any other refusal the call is declined, and the kernel
// then makes it and gives its own error. One thread at a time.
class Executor {
 public:
  // The client's process and its mount table.
  class Surroundings {
   public:
    virtual Result<Peer::Directory> directory_at(int fd) = 0;
    virtual std::optional<std::vector<MountEntry>> new_mount_table() = 0;

   protected:
    ~Surroundings() = default;
  };

  Executor(Mount& mount, const Caller& caller, Surroundings& surroundings, Channel& channel);
  ~Executor();

  // Answers the request in the channel.
  void serve();
  // After an answer: prepares the next one, if that is easy to foresee.
  void read_ahead();
  // Makes what the client has posted, and closes the handles that it has given up.
  void catch_up();
  bool is_behind() const {
    return channel_.closed_count != closed_count_ || mount_.write_behind.is_behind(channel_);
  }
  void recheck_mounts();
  bool has_open_files() const { return open_files_ > 0; }

 private:
  struct Handle {
    Ino ino = kNoIno;  // Pinned, unless it is an anchor.
    Ino anchor = kNoIno;
    uint64_t mount = 0;
    int access = 0;  // O_RDONLY, O_WRONLY, O_RDWR or O_PATH.
    bool is_anchor = false;
    bool is_directory = false;
    std::string path;  // From the anchor, when it was opened.
    std::string handover;
    std::unique_ptr<Listing> listing;
    uint64_t listed_to = 0;
  };

  // What the peer's mount table allows through one of its mounts.
  struct MountRules {
    bool resolves_paths = false;
    bool is_writable = false;
    bool may_execute = false;
  };

  // The last name of a path, in its directory.
  struct Leaf {
    Ino dir;
    std::string_view name;
  };

  struct BatchRequest {
    HandleId dir;
    uint64_t after;
    uint64_t room;
    bool with_stats;
    uint64_t updates;  // The answer holds while their count is this.
    friend bool operator==(const BatchRequest&, const BatchRequest&) = default;
  };
  // Part of a listing.
  struct Batch {
    BatchRequest request{};
    bool is_unsent = false;
    bool is_full = false;
    uint64_t end = 0;
    std::string records;
    std::vector<Stat> stats;
  };

  using Count = Result<uint64_t>;

  // executor.cpp
  Count dispatch();
  Error decline(Fallback reason);
  Result<Handle*> handle(HandleId id);
  Result<Handle*> unused_handle(HandleId id);
  void close(Handle& handle);
  // Whether the request at hand may move or remove a directory, or change who may search it.
  bool may_change_paths() const;
  // The open file on which the request at hand suggests that more changes will follow.
  const Handle* changed_file() const;
  void offer_lease(const Handle& file);
  MountRules rules_for(const Handle& handle) const;
  Status check_writable(const Handle& handle);
  Stat stat_for(const Attr& attr) const;
  Count add_anchor();
  Count reply_with(std::string_view bytes);

  // resolution.cpp
  // `path` is empty or ends with a slash.
  Result<Ino> directory_at(const Handle& from, std::string_view path, int& links);
  Result<Leaf> parent_of(const Handle& from, std::string_view path);
  // With `pins`, the result is pinned.
  Result<Attr> find(const Handle& from, bool follows, bool pins = false);
  Result<Attr> walk(Ino dir, std::string_view path, bool follows, bool pins, int& links);
  Result<Attr> find_to_change(const Handle& from);
  Result<std::string> current_path(const Handle& handle);

  // names.cpp
  Count open(const Handle& from);
  Result<Attr> open_existing(const Handle& from);
  Count stat(const Handle& from);
  Count access(const Handle& from);
  Count make(const Handle& from, const NewInode& what);
  Count link_or_rename(const Handle& from);
  Count unlink(const Handle& from);
  Count change_attributes(const Handle& from);
  Count serve_xattr(const Handle& from);

  // contents.cpp
  Status check_file(const Handle& file, int access);
  Count read(const Handle& file);
  Count write(const Handle& file);
  Count truncate(const Handle& file);
  Count copy(const Handle& file);
  Count hand_over(Handle& file);

  // listings.cpp
  Count list(Handle& dir);
  Status read_batch(const BatchRequest& wanted);

  Mount& mount_;
  LocalFilesystem& fs_;
  Surroundings& surroundings_;
  Channel& channel_;
  Caller caller_;  // It takes no pins.
  std::vector<Handle> handles_;
  size_t open_files_ = 0;
  HandleId leased_ = kMaxHandles;  // Unless that lease has ended.
  uint32_t closed_count_ = 0;
  absl::flat_hash_map<uint64_t, MountRules> rules_;
  bool has_covered_mounts_ = false;
  DirectoryCache directories_;
  uint64_t updates_by_others_ = 0;  // When that was last known to be true.
  Batch batch_;
  std::optional<BatchRequest> next_batch_;

  // The request at hand, copied out of the channel.
  Request request_{};
  std::string paths_;
  std::string_view path_;
  std::string_view second_path_;
  std::string bytes_;
  Reply reply_{};
};

}  // namespace bigdir::bypass
