#pragma once

#include <algorithm>

#include "client/preload/kernel.h"
#include "server/bypass/protocol/channel.h"

namespace bigdir::preload {

// The client's side of a lease, under which it posts changes to one file. All zero is none.
class Lease {
 public:
  void begin(const bypass::Reply& reply) {
    *this = {};
    kind_ = reply.lease;
    handle_ = reply.leased;
    size_ = reply.leased_size;
    was_empty_ = size_ == 0;
    began_at_ = __builtin_ia32_rdtsc();
  }
  void end(bypass::HandleId handle) {
    if (handle == handle_) kind_ = bypass::Lease::kNone;
  }

  // The file's size, with all that was posted, if it is leased.
  std::optional<uint64_t> size_of(const bypass::Channel& channel, bypass::HandleId handle) const {
    return is_on(handle) && channel.posted == posts_ ? std::optional(size_) : std::nullopt;
  }

  // Where the bytes of `request` go. Null if it cannot be posted.
  char* room_for(bypass::Channel& channel, const bypass::Request& request) const {
    const bool fits =
        posts_ < bypass::kMaxPosts && request.length <= bypass::kMaxPostedBytes - bytes_;
    return is_on(request.handle) && fits && covers(kind_, request)
               ? channel.posted_data.data() + bytes_
               : nullptr;
  }
  // After `room_for`. False if the lease has ended.
  bool post(bypass::Channel& channel, const bypass::Request& request) {
    const uint64_t now = __builtin_ia32_rdtsc();
    if (now - began_at_ > kLongestCycles) return end(handle_), false;
    channel.posts[posts_] = {request, now};
    if (uint32_t before = posts_; !channel.posted.compare_exchange_strong(before, posts_ + 1)) {
      return end(handle_), false;
    }
    ++posts_;
    bytes_ += request.length;
    if (request.length > 0) size_ = std::max(size_, request.offset + request.length);
    return true;
  }

  // Whether the last post made enough of them for a sleeping server to be worth waking.
  bool has_a_batch() const { return posts_ == bypass::kMaxPosts / 4; }
  // A write may have to read the page that it is part of, which storage can fail to give.
  bool may_fail() const { return !was_empty_; }

 private:
  // About 5 ms, since only a request has the server look at the mount table again.
  static constexpr uint64_t kLongestCycles = 1 << 24;

  bool is_on(bypass::HandleId handle) const {
    return kind_ != bypass::Lease::kNone && handle == handle_;
  }

  bypass::Lease kind_;
  bool was_empty_;
  bypass::HandleId handle_;
  uint32_t posts_;
  uint32_t bytes_;
  uint64_t size_;
  uint64_t began_at_;
};

}  // namespace bigdir::preload
