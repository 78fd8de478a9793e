// A FUSE server that remembers the names and sizes in one directory, and throws all data away.
// It shows what the kernel's round trips cost a conventional server: open handles, no polling.

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr double kCacheSeconds = 86400;

struct File {
  std::string name;  // Empty once it has none.
  off_t size = 0;
};

// Indexed by inode number, so the first two stand for no inode and for the root.
std::vector<File> files(2);
std::unordered_map<std::string, fuse_ino_t> by_name;
std::array<char, 1 << 20> reply;

fuse_entry_param describe(fuse_ino_t ino) {
  fuse_entry_param entry{.ino = ino, .attr_timeout = kCacheSeconds, .entry_timeout = kCacheSeconds};
  entry.attr.st_ino = ino;
  entry.attr.st_nlink = 1;
  entry.attr.st_mode = ino == FUSE_ROOT_ID ? S_IFDIR | 0755 : S_IFREG | 0644;
  entry.attr.st_size = files[ino].size;
  return entry;
}

fuse_ino_t take_name(const char* name) {
  const auto taken = by_name.extract(name);
  if (!taken) return 0;
  files[taken.mapped()].name.clear();
  return taken.mapped();
}

void give_name(fuse_ino_t ino, const char* name) { by_name[files[ino].name = name] = ino; }

fuse_file_info* cheap_handle(fuse_file_info* handle) {
  handle->keep_cache = 1;
  handle->noflush = 1;
  return handle;
}

void get_attr(fuse_req_t request, fuse_ino_t ino, fuse_file_info* /*handle*/) {
  const fuse_entry_param entry = describe(ino);
  fuse_reply_attr(request, &entry.attr, kCacheSeconds);
}

template <bool kWithAttributes>
void read_dir(fuse_req_t request, fuse_ino_t /*dir*/, size_t room, off_t from,
              fuse_file_info* /*handle*/) {
  room = std::min(room, reply.size());
  size_t length = 0;
  for (off_t ino = from; ino < std::ssize(files); ++ino) {
    if (files[ino].name.empty()) continue;
    const fuse_entry_param entry = describe(ino);
    char* at = reply.data() + length;
    const char* name = files[ino].name.c_str();
    const size_t size =
        kWithAttributes ? fuse_add_direntry_plus(request, at, room - length, name, &entry, ino + 1)
                        : fuse_add_direntry(request, at, room - length, name, &entry.attr, ino + 1);
    if (length + size > room) break;
    length += size;
  }
  fuse_reply_buf(request, reply.data(), length);
}

const fuse_lowlevel_ops kHandlers{
    .init =
        [](void* /*data*/, fuse_conn_info* connection) {
          connection->want &=
              ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
        },
    .lookup =
        [](fuse_req_t request, fuse_ino_t /*dir*/, const char* name) {
          const auto known = by_name.find(name);
          const fuse_entry_param entry = describe(known != by_name.end() ? known->second : 0);
          fuse_reply_entry(request, &entry);
        },
    .getattr = get_attr,
    .setattr =
        [](fuse_req_t request, fuse_ino_t ino, struct stat* wanted, int fields,
           fuse_file_info* handle) {
          if ((fields & FUSE_SET_ATTR_SIZE) != 0) files[ino].size = wanted->st_size;
          get_attr(request, ino, handle);
        },
    .unlink = [](fuse_req_t request, fuse_ino_t /*dir*/,
                 const char* name) { fuse_reply_err(request, take_name(name) != 0 ? 0 : ENOENT); },
    .rename =
        [](fuse_req_t request, fuse_ino_t /*dir*/, const char* from, fuse_ino_t /*to_dir*/,
           const char* to, unsigned /*flags*/) {
          take_name(to);
          give_name(take_name(from), to);
          fuse_reply_err(request, 0);
        },
    .open = [](fuse_req_t request, fuse_ino_t /*ino*/,
               fuse_file_info* handle) { fuse_reply_open(request, cheap_handle(handle)); },
    .read =
        [](fuse_req_t request, fuse_ino_t ino, size_t length, off_t offset,
           fuse_file_info* /*handle*/) {
          const size_t left = std::max<off_t>(files[ino].size - offset, 0);
          fuse_reply_buf(request, reply.data(), std::min({left, length, reply.size()}));
        },
    .write =
        [](fuse_req_t request, fuse_ino_t ino, const char* /*bytes*/, size_t length, off_t offset,
           fuse_file_info* /*handle*/) {
          files[ino].size = std::max(files[ino].size, offset + static_cast<off_t>(length));
          fuse_reply_write(request, length);
        },
    .readdir = read_dir<false>,
    .create =
        [](fuse_req_t request, fuse_ino_t /*dir*/, const char* name, mode_t /*mode*/,
           fuse_file_info* handle) {
          files.emplace_back();
          give_name(files.size() - 1, name);
          const fuse_entry_param entry = describe(files.size() - 1);
          fuse_reply_create(request, &entry, cheap_handle(handle));
        },
    .readdirplus = read_dir<true>,
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: null_server MOUNTPOINT\n", stderr);
    return 2;
  }
  fuse_args arguments{};
  fuse_opt_add_arg(&arguments, argv[0]);
  fuse_opt_add_arg(&arguments, "-odefault_permissions");
  fuse_session* session = fuse_session_new(&arguments, &kHandlers, sizeof kHandlers, nullptr);
  if (session == nullptr || fuse_session_mount(session, argv[1]) != 0) return 1;
  fuse_daemonize(0);
  return fuse_session_loop(session);
}
