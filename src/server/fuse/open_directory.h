#pragma once

#include "server/fuse/dirent_buffer.h"

namespace bigdir::fuse {

// Answers the kernel's reads of one open directory, and works ahead while the caller is busy with a
// reply. The kernel never reads it from two threads at once, but may ask again during that work.
class OpenDirectory : public std::enable_shared_from_this<OpenDirectory> {
 public:
  OpenDirectory(Context& context, Ino dir, std::unique_ptr<Listing> listing)
      : context_(context), dir_(dir), listing_(std::move(listing)) {}
  ~OpenDirectory() { take_prepared(); }

  Status read(Request& request, const DirentQuery& query);
  Status sync();

 private:
  class Turn;

  Status send_names(Request& request, const DirentQuery& query);
  Status send_attributes(Request& request, const DirentQuery& query);
  Result<DirentBuffer> pack_names(const Request& request, const DirentQuery& query);
  Status prepare(const Request& request, const DirentQuery& query);
  std::optional<DirentBuffer> take_prepared();
  bool is_unchanged() const;

  Context& context_;
  const Ino dir_;

  Mutex mutex_;
  Condition turn_ended_;
  bool is_in_use_ GUARDED_BY(mutex_) = false;

  // These belong to whoever has the turn.
  const std::unique_ptr<Listing> listing_;
  uint64_t bare_run_ = 0;  // Entries listed without attributes, in a row.
  std::optional<DirentQuery> sequel_;
  std::optional<DirentBuffer> prepared_;  // The reply to that.
  Time prepared_ctime_;                   // The directory's.
};

}  // namespace bigdir::fuse
