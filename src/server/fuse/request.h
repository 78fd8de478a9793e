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
        request_(request),
        term_(context.delegations.term()) {}

  Caller caller() const;
  pid_t thread() const { return fuse_req_ctx(request_)->pid; }
  fuse_req_t handle() const { return request_; }

  // These three inspect the calling thread, which costs system calls.
  bool in_group(gid_t group) const;
  // Capabilities in another user namespace do not count.
  bool has_capability(int capability) const;
  // False only if it has no file open with O_SYNC or O_DSYNC.
  bool may_have_synchronous_file() const;

  // As BypassHooks::hand_over.
  std::optional<Result<Attr>> handed_over(Ino dir, std::string_view name, bool creates) const;
  // What to tell the kernel when a name that it took to be free could not be made.
  Error refusal_of_new_name(const Error& cause) const;

  // As `Delegations::grant`.
  std::chrono::seconds delegate(Ino ino, Ino dir = kNoIno, std::string_view name = {}) const {
    return context.delegations.grant(term_, ino, dir, name);
  }

  // Replies through one of libfuse's fuse_reply_* functions. Fails if the kernel rejects the reply.
  template <class Function, class... Args>
  Status reply(Function function, Args... args) {
    const int result = function(std::exchange(request_, nullptr), args...);
    return result == 0 ? Status() : Error(-result);
  }
  // Passes the lookup count of `attr.ino` to the kernel. With `opened`, this answers a CREATE,
  // and with `name` a LOOKUP.
  Status reply_entry(const Attr& attr, const fuse_file_info* opened = nullptr, Ino dir = kNoIno,
                     std::string_view name = {});
  Status reply_attr(const Attr& attr, bool is_getattr = false);
  Status reply_nothing() {
    fuse_reply_none(std::exchange(request_, nullptr));
    return {};
  }
  // Replies with `outcome`, unless there has been a reply.
  void finish(const Status& outcome);

  Context& context;
  Filesystem& fs;

 private:
  fuse_req_t request_;
  const Delegations::Term term_;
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

// The cache timeout where every change is invalidated explicitly.
inline constexpr double kForeverSeconds = 365 * 24 * 3600;

fuse_entry_param entry_of(const Context& context, const Attr& attr);

}  // namespace bigdir::fuse
