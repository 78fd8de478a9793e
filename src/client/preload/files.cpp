#include "client/preload/files.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "client/preload/spares.h"

namespace bigdir::preload {
namespace {

using bypass::kMaxHandles;

std::array<File, kMaxHandles> files;
std::array<uint16_t, kMaxHandles> free_handles;
size_t free_count = 0;
size_t handles_ever_used = 0;

// A Base, or else kFirstFile plus a handle.
constexpr uint16_t kFirstFile = 3;
std::array<std::atomic<uint16_t>, kMaxDescriptors> table;
std::array<bool, kMaxDescriptors> exec_flags;
int table_end = 0;
std::atomic<uint32_t> placeholders = 0;

uint16_t slot_of(int fd) {
  return fd >= 0 && fd < kMaxDescriptors ? table[fd].load(std::memory_order_relaxed) : 0;
}

void set_slot(int fd, uint16_t value) {
  table[fd].store(value, std::memory_order_relaxed);
  table_end = std::max(table_end, fd + 1);
}

// Opens `path` from the anchor, and makes sure that it is the file.
long open_as(const File& file, int anchor, const char* path, int more_flags = 0) {
  const long fd =
      sys(SYS_openat, anchor, path, file.flags | more_flags | O_NONBLOCK | O_CLOEXEC, 0);
  if (fd < 0) return fd;
  const Identity found = Identity::of(static_cast<int>(fd), "");
  if (found.mount == file.connection->mount().mount && found.ino == file.stat.ino) return fd;
  sys(SYS_close, fd);
  return -ESTALE;
}

// By its path if it still has one that may be opened, so that /proc and getcwd show that.
long open_through_mount(const File& file, int anchor) {
  if (!file.is_connected()) return -ENOTCONN;
  Connection& connection = *file.connection;
  const auto ask = [&](Op op) {
    const Reply& reply = connection.call({.op = op, .handle = file.handle()});
    const long length = reply.is_declined ? -ENOTCONN : reply.result;
    if (length >= 0) connection.data()[length] = '\0';
    return length;
  };
  if (ask(Op::kPathOf) >= 0) {
    if (const long fd = open_as(file, anchor, connection.data()); fd >= 0) return fd;
  }
  const long length = ask(Op::kHandOver);
  if (length < 0) return length;
  const auto open_handed_over = [&](std::string_view name, int flags) {
    char* path = connection.data();
    path[length] = '/';
    std::memcpy(&path[length + 1], name.data(), name.size() + 1);
    return open_as(file, anchor, path, flags);
  };
  const long fd = open_handed_over(bypass::kNameToOpen, 0);
  // The kernel does not check the mode of a file that it believes it has just made.
  return fd == -EACCES ? open_handed_over(bypass::kNameToCreate, O_CREAT | O_EXCL) : fd;
}

}  // namespace

File* File::allocate(Connection& connection) {
  if (free_count == 0 && handles_ever_used == kMaxHandles) return nullptr;
  File& file = files[free_count > 0 ? free_handles[--free_count] : handles_ever_used++];
  file = {.connection = &connection, .serial = connection.serial()};
  return &file;
}

void File::release(bool was_opened) {
  if (was_opened && is_connected()) connection->close_handle(handle());
  free_handles[free_count++] = handle();
}

HandleId File::handle() const { return this - files.data(); }

bool is_placeholder(int fd) { return slot_of(fd) >= kFirstFile; }
bool has_placeholders() { return placeholders.load(std::memory_order_relaxed) != 0; }
Base base_of(int fd) {
  return is_placeholder(fd) ? Base::kUnknown : static_cast<Base>(slot_of(fd));
}

File* file_at(int fd) { return is_placeholder(fd) ? &files[slot_of(fd) - kFirstFile] : nullptr; }

void set_base(int fd, Base base) {
  if (fd >= 0 && fd < kMaxDescriptors) set_slot(fd, static_cast<uint16_t>(base));
}

void add_descriptor(int fd, File& file, bool closes_on_exec) {
  set_slot(fd, kFirstFile + file.handle());
  exec_flags[fd] = closes_on_exec;
  ++file.descriptors;
  ++placeholders;
}

bool& closes_on_exec(int fd) { return exec_flags[fd]; }

void forget_descriptor(int fd) {
  if (File* file = file_at(fd)) {
    --placeholders;
    if (--file->descriptors == 0) file->release(/*was_opened=*/true);
  }
  if (slot_of(fd) != 0) set_slot(fd, 0);
}

void forget_descriptors(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < static_cast<unsigned>(table_end); ++fd) {
    forget_descriptor(static_cast<int>(fd));
  }
}

long realize(int fd) {
  File* file = file_at(fd);
  if (file == nullptr) return 0;
  close_spares();
  long real = open_through_mount(*file, fd);
  if (rlimit limit{}; real == -EMFILE && sys(SYS_getrlimit, RLIMIT_NOFILE, &limit) == 0) {
    // It needs one more number, for a moment.
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    sys(SYS_setrlimit, RLIMIT_NOFILE, &raised);
    real = open_through_mount(*file, fd);
    sys(SYS_setrlimit, RLIMIT_NOFILE, &limit);
  }
  if (real < 0) return real;
  sys(SYS_fcntl, real, F_SETFL, file->flags);
  if (file->offset != 0) sys(SYS_lseek, real, file->offset, SEEK_SET);
  for (int copy = 0; copy < table_end; ++copy) {
    if (file_at(copy) != file) continue;
    sys(SYS_dup3, real, copy, exec_flags[copy] ? O_CLOEXEC : 0);
    forget_descriptor(copy);
  }
  sys(SYS_close, real);
  return 0;
}

void realize_all() {
  for (int fd = 0; fd < table_end && has_placeholders(); ++fd) realize(fd);
}

void drop_inherited_files() {
  for (int fd = 0; fd < table_end; ++fd) table[fd] = 0;
  placeholders = 0;
  free_count = handles_ever_used = 0;
}

}  // namespace bigdir::preload
