#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <functional>

#include "base/mutex.h"
#include "base/sharded_counter.h"
#include "fs/local_filesystem.h"
#include "server/bypass/protocol/channel.h"

namespace bigdir::bypass {

// Lets one client at a time post changes to one file, and go on while the server makes them. Nobody
// can tell, since whoever else uses the filesystem first ends the lease and makes all that was
// posted. So nothing else changes under a lease, and a post is as sure to succeed as it was when
// the lease began. Any thread may call.
class WriteBehind {
 public:
  // Hold one for any use of the filesystem. A client's own lease goes on.
  class Visit {
   public:
    explicit Visit(WriteBehind& owner, const Channel* client = nullptr) : owner_(owner) {
      // This and `grant` each write before they read, so at least one sees the other.
      owner.visitors_.add(1);
      const Channel* holder = owner.holder_;
      if (holder != nullptr && holder != client) owner.end(*holder);
    }
    ~Visit() { owner_.visitors_.add(-1); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    WriteBehind& owner_;
  };

  struct Terms {
    Lease lease;
    uint64_t size;  // The file's.
  };
  // Is told of bytes that a program has written, and that could not be stored.
  using OnLoss = std::function<void(uint64_t bytes, const Error& cause)>;

  WriteBehind(LocalFilesystem& fs, OnLoss on_loss) : fs_(fs), on_loss_(std::move(on_loss)) {}

  // For a waiting client without a lease, inside its Visit. `caller` must outlive the lease, and
  // `decide` says what it may post. Nothing if others are busy, or the file is short of room.
  std::optional<Terms> grant(Channel& client, const Caller& caller, Ino file,
                             absl::FunctionRef<Lease(const Attr&)> decide);

  // These two do nothing unless `client` has the lease. They make what it has posted.
  void catch_up(const Channel& client);
  void end(const Channel& client);
  bool is_behind(const Channel& client) const {
    return holder_ == &client && client.posted != made_;
  }

  // Fails, once, if a post on `file` has failed. For fsync, inside a Visit.
  Status take_failure(Ino file);
  uint64_t posts() const { return posts_.sum(); }

 private:
  // The time stamp counter beside the clock.
  struct Moment {
    static Moment now();
    Duration since_1970;
    uint64_t cycles;
  };

  // False if the lease must end.
  bool make_posts(uint32_t count) REQUIRES(mutex_);
  Status make(const Post& post, Moment now) REQUIRES(mutex_);
  void report_loss(uint64_t bytes, const Error& cause) REQUIRES(mutex_);
  void finish() REQUIRES(mutex_);

  LocalFilesystem& fs_;
  const OnLoss on_loss_;
  ShardedCounter visitors_;
  ShardedCounter posts_;

  Mutex mutex_;
  // These two change under the lock.
  std::atomic<Channel*> holder_ = nullptr;
  std::atomic<uint32_t> made_ = 0;
  Caller caller_ GUARDED_BY(mutex_);
  Ino file_ GUARDED_BY(mutex_) = kNoIno;
  Lease lease_ GUARDED_BY(mutex_) = Lease::kNone;
  Moment began_ GUARDED_BY(mutex_){};
  uint64_t made_bytes_ GUARDED_BY(mutex_) = 0;
  std::optional<Error> failure_ GUARDED_BY(mutex_);  // In this lease.

  Mutex failures_mutex_;
  absl::flat_hash_map<Ino, Error> failures_ GUARDED_BY(failures_mutex_);
};

}  // namespace bigdir::bypass
