#include "server/fuse/connection.h"

#include <linux/fuse.h>
#include <poll.h>

#include "server/fuse/buffer.h"
#include "server/fuse/operations.h"
#include "server/fuse/raw_request.h"
#include "server/fuse/stderr_capture.h"

namespace bigdir::fuse {
namespace {

// Linux 4.20, the first that lets a server limit the size of a request.
constexpr unsigned kOldestProtocol = 28;

fuse_lowlevel_ops operations_for(const Traits& traits) {
  fuse_lowlevel_ops operations{};
  add_init(operations);
  add_name_operations(operations);
  add_attribute_operations(operations);
  add_listing_operations(operations);
  add_content_operations(operations);
  add_seek_operation(operations);
  if (traits.xattrs) add_xattr_operations(operations);
  add_open_operations(operations, traits);
  if (traits.opens_files) add_lock_operations(operations);
  return operations;
}

std::string mount_argument(const Context& context) {
  std::string argument = "-onosuid,nodev,subtype=bigdir";
  const auto add = [&](std::string_view option) {
    argument += ',';
    for (const char c : option) argument.append(c == ',' || c == '\\' ? 1 : 0, '\\').push_back(c);
  };
  add("fsname=" + context.options.source_name);
  for (const std::string& flag : context.options.kernel_flags) add(flag);
  if (context.options.allow_other) add("allow_other");
  if (context.traits.read_only) add("ro");
  if (!context.traits.checks_permissions) add("default_permissions");
  return argument;
}

// libfuse 3.14 sends neither of these, so they are set in the reply to INIT on its way out. Without
// the first, the kernel lets only one lookup at a time into a directory. Without the second, it
// asks for security.capability before every write.
constexpr uint32_t kFlagsBeyondLibfuse = FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;

ssize_t write_reply(int device, iovec* parts, int count, void* userdata) {
  Context& context = *static_cast<Context*>(userdata);
  if (context.flags_for_init_reply != 0 && count == 2) {
    static_cast<fuse_init_out*>(parts[1].iov_base)->flags |=
        std::exchange(context.flags_for_init_reply, 0);
  }
  return ::writev(device, parts, count);
}

ssize_t read_device(int device, void* buffer, size_t bytes, void* /*userdata*/) {
  return TEMP_FAILURE_RETRY(::read(device, buffer, bytes));
}

bool replace_with_broken_pipe(int fd) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const UniqueFd read_end(ends[0]);
  const UniqueFd write_end(ends[1]);
  return ::dup3(write_end.get(), fd, O_CLOEXEC) == fd;
}

Error served_before() { return {EBUSY, "its mount has had a server already; mount it anew"}; }

// Mounting queues INIT.
Status check_awaits_server(int device) {
  pollfd state{.fd = device, .events = POLLIN};
  if (::poll(&state, 1, 0) <= 0) return served_before();
  if ((state.revents & POLLERR) != 0) return Error(EINVAL, "nothing is mounted with it");
  return {};
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::mount(Context& context,
                                                      const std::string& mountpoint) {
  std::string program = "bigdir";
  std::string argument = mount_argument(context);
  std::array<char*, 3> words{program.data(), argument.data(), nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(2, words.data());
  const fuse_lowlevel_ops operations = operations_for(context.traits);

  StderrCapture capture;
  fuse_session* created = fuse_session_new(&arguments, &operations, sizeof operations, &context);
  fuse_opt_free_args(&arguments);
  if (created == nullptr) return Error(EINVAL, capture.take("libfuse refused the options"));
  std::unique_ptr<Connection> session(new Connection(context, created));
  if (fuse_session_mount(created, mountpoint.c_str()) != 0) {
    return Error(EPERM, capture.take("cannot mount"));
  }
  return session;
}

Status Connection::handshake() {
  if (context_.options.is_passed) TRY(check_awaits_server(device()));
  StderrCapture capture;
  const fuse_custom_io io{.writev = write_reply, .read = read_device};
  if (const int code = fuse_session_custom_io(session_, &io, device())) return Error(-code);
  const auto buffer = std::make_unique_for_overwrite<char[]>(kRequestBufferBytes);
  const ssize_t size = read_device(device(), buffer.get(), kRequestBufferBytes, nullptr);
  if (size < 0) return Error::from_errno("/dev/fuse");
  if (reinterpret_cast<const fuse_in_header*>(buffer.get())->opcode != FUSE_INIT) {
    return served_before();
  }
  const auto* offer = reinterpret_cast<const fuse_init_in*>(&buffer[sizeof(fuse_in_header)]);
  context_.flags_for_init_reply = offer->flags & kFlagsBeyondLibfuse;
  process({buffer.get(), static_cast<size_t>(size)});
  if (context_.protocol_minor < kOldestProtocol || fuse_session_exited(session_) != 0) {
    return Error(EPROTO, capture.take("this kernel's FUSE is too old"));
  }
  return {};
}

Connection::~Connection() {
  // libfuse frees its copy of the mountpoint only in fuse_session_unmount. That call must not
  // unmount whatever is at the path by now, so first make the device look disconnected.
  if (device() >= 0 && replace_with_broken_pipe(device())) fuse_session_unmount(session_);
  fuse_session_destroy(session_);
}

int Connection::device() const { return fuse_session_fd(session_); }

bool Connection::connected() const {
  pollfd state{.fd = device()};
  return ::poll(&state, 1, 0) <= 0;
}

void Connection::process(std::span<char> request) {
  Environment& clock = Environment::system();
  const Duration start = clock.uptime();
  const uint32_t opcode = reinterpret_cast<const fuse_in_header*>(request.data())->opcode;
  const RawRequest raw_request(request, context_.options.root);
  const fuse_buf buffer{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
  context_.latencies.record(opcode, clock.uptime() - start);
}

}  // namespace bigdir::fuse
