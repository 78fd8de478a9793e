#pragma once

#include <memory>
#include <span>
#include <string>

#include "server/fuse/context.h"

struct fuse_session;

namespace bigdir::fuse {

// A connection to the kernel. Destroying it fails every request from then on, but does not unmount.
class Connection {
 public:
  // `context` must outlive the result. With Options::is_passed, `mountpoint` is /dev/fd/N.
  static Result<std::unique_ptr<Connection>> mount(Context& context, const std::string& mountpoint);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Answers INIT, the kernel's first request.
  Status handshake();

  int device() const;
  // False once the last mount of it, in any namespace, is gone.
  bool connected() const;
  // Answers one request that was read from the device. Any thread may call.
  void process(std::span<char> request);

 private:
  Connection(Context& context, fuse_session* session) : context_(context), session_(session) {}

  Context& context_;
  fuse_session* const session_;
};

}  // namespace bigdir::fuse
