#pragma once

#include <optional>

#include "base/blocking.h"
#include "server/fuse/context.h"
#include "server/fuse/libfuse.h"

namespace bigdir::fuse {

// For calls that make no file, and so need no identity.
inline constexpr Caller kKernelCaller{.is_checked = true, .client = Client::kKernel};

// One request from the kernel, which gets exactly one reply.
class Request {
 public:
  explicit Request(fuse_req_t request)
      : context(*static_cast<Context*>(fuse_req_userdata(request))),
        fs(context.fs),
        request_(request) {}

  Caller caller() const;
  bool in_group(gid_t group) const;
  pid_t thread() const { return fuse_req_ctx(request_)->pid; }
  fuse_req_t handle() const { return request_; }

  // Replies through one of libfuse's fuse_reply_* functions. False if the kernel rejected it.
  template <class Function, class... Args>
  bool reply(Function function, Args... args) {
    return function(std::exchange(request_, nullptr), args...) == 0;
  }
  // Passes the lookup count of `attr.ino` to the kernel. With `opened`, this answers a CREATE.
  bool reply_entry(const Attr& attr, const fuse_file_info* opened = nullptr);
  void reply_attr(const Attr& attr);
  void reply_nothing() { fuse_reply_none(std::exchange(request_, nullptr)); }
  // Replies with `outcome`, unless there has been a reply.
  void finish(const Status& outcome);

  Context& context;
  Filesystem& fs;

 private:
  fuse_req_t request_;
};

// Turns `Status handler(Request&, ARGS...)` into a callback for libfuse. A handler that returns
// without replying has its Status sent for it.
template <auto kHandler, class... Args>
void handle(fuse_req_t raw_request, Args... args) {
  Request request(raw_request);
  request.finish(kHandler(request, args...));
}

// Lets other threads take requests while this one processes many bytes.
class LongWorkScope {
 public:
  explicit LongWorkScope(size_t bytes) {
    if (bytes >= 64 * kKiB) blocking_.emplace();
  }

 private:
  std::optional<BlockingScope> blocking_;
};

// The timeout of what changes only through this server, so that the kernel's copy stays right.
inline constexpr double kForeverSeconds = 365 * 24 * 3600;

fuse_entry_param entry_of(const Context& context, const Attr& attr);

}  // namespace bigdir::fuse
