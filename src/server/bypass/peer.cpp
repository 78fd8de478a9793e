#include "server/bypass/peer.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "base/linux_compat.h"
#include "base/text.h"

namespace bigdir::bypass {
namespace {

using Fields = std::vector<std::string>;

Fields fields_of(std::string_view line) {
  return absl::StrSplit(std::string(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

// The lines of /proc/PID/status, by their labels.
class ProcessStatus {
 public:
  explicit ProcessStatus(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      const size_t colon = line.find(':');
      lines_[std::string(line.substr(0, colon))] = fields_of(line.substr(colon + 1));
    }
  }
  const Fields& operator[](const char* label) { return lines_.try_emplace(label).first->second; }

  // The one number on a line, which may be there several times.
  std::optional<uint32_t> number(const char* label) {
    const Fields& all = (*this)[label];
    const bool is_one = !all.empty() && std::ranges::count(all, all[0]) == std::ssize(all);
    return is_one ? parse_number<uint32_t>(all[0]) : std::nullopt;
  }

 private:
  absl::flat_hash_map<std::string, Fields> lines_;
};

std::string security_label(const std::string& proc) {
  Result<std::string> label = read_text_file(proc + "/attr/current");
  return label.ok() ? label.take() : "";
}

// Landlock does not show, but an unprivileged process needs no_new_privs for it.
Result<bool> is_confined_like_server(const std::string& proc, ProcessStatus& theirs) {
  ProcessStatus ours(TRY(read_text_file("/proc/self/status")));
  std::error_code unknown;
  return theirs.number("NoNewPrivs") == 0 && theirs["Seccomp"] == ours["Seccomp"] &&
         theirs["Seccomp_filters"] == ours["Seccomp_filters"] &&
         security_label(proc) == security_label("/proc/self") &&
         std::filesystem::equivalent(proc + "/ns/user", "/proc/self/ns/user", unknown);
}

// All that a process's rights depend on, as text.
std::string rights_in(ProcessStatus& status) {
  std::string rights;
  for (const char* label : {"Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp_filters"}) {
    absl::StrAppend(&rights, absl::StrJoin(status[label], " "), "\n");
  }
  return rights;
}

bool is_ready(const UniqueFd& fd, short events) {
  pollfd state{.fd = fd.get(), .events = events};
  return ::poll(&state, 1, 0) > 0;
}

}  // namespace

Result<std::unique_ptr<Peer>> Peer::identify(pid_t thread) {
  const std::string proc = fmt::format("/proc/{}", thread);
  ProcessStatus status(TRY(read_text_file(proc + "/status")));
  const std::optional<uint32_t> uid = status.number("Uid");
  const std::optional<uint32_t> gid = status.number("Gid");
  const std::optional<uint32_t> pid = status.number("Tgid");
  uint64_t capabilities = 0;
  const Fields effective = status["CapEff"];
  // access(2) would have to leave out the capabilities of a user other than root.
  if (!uid || !gid || !pid || effective.empty() ||
      !absl::SimpleHexAtoi(effective[0], &capabilities) || (*uid != 0 && capabilities != 0) ||
      !TRY(is_confined_like_server(proc, status))) {
    return Error(EPERM);
  }

  std::unique_ptr<Peer> peer(new Peer());
  for (const std::string& group : status["Groups"]) {
    if (const auto id = parse_number<uint32_t>(group)) peer->groups_.push_back(*id);
  }
  peer->caller_ = {.uid = *uid, .gid = *gid, .groups = peer->groups_, .capabilities = capabilities};
  peer->rights_ = rights_in(status);
  peer->proc_ = UniqueFd(::open(fmt::format("/proc/{}", *pid).c_str(), O_PATH | O_CLOEXEC));
  peer->pid_ = UniqueFd(static_cast<int>(::syscall(SYS_pidfd_open, *pid, 0)));
  peer->mount_watch_ = UniqueFd(::openat(peer->proc_.get(), "mountinfo", O_RDONLY | O_CLOEXEC));
  if (!peer->pid_.valid() || !peer->mount_watch_.valid()) return Error(EBUSY);
  return peer;
}

std::string Peer::path(std::string_view below) const {
  return fmt::format("/proc/self/fd/{}/{}", proc_.get(), below);
}

bool Peer::has_ended() const { return is_ready(pid_, POLLIN); }

bool Peer::has_same_rights() const {
  const Result<std::string> text = read_text_file(path("status"));
  // With no descriptor to spare, the server must not drop a client's open files.
  if (!text.ok()) return !has_ended();
  ProcessStatus status(*text);
  return rights_in(status) == rights_;
}

Result<Peer::Memory> Peer::map_channel(int fd) const {
  // To open a device, or a file of a hung mount, could do harm. So look before opening.
  const UniqueFd found(::open(path(fmt::format("fd/{}", fd)).c_str(), O_PATH | O_CLOEXEC));
  const std::string link = fmt::format("/proc/self/fd/{}", found.get());
  struct statx kind{};
  struct stat own_kind{};
  const UniqueFd own(::memfd_create("bigdir", MFD_CLOEXEC));
  if (::statx(found.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &kind) != 0 ||
      ::fstat(own.get(), &own_kind) != 0 ||
      makedev(kind.stx_dev_major, kind.stx_dev_minor) != own_kind.st_dev) {
    return Error(EPERM);
  }
  const UniqueFd memory(::open(link.c_str(), O_RDWR | O_CLOEXEC));
  const int seals = ::fcntl(memory.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      ::lseek(memory.get(), 0, SEEK_END) != sizeof(Channel)) {
    return Error(EPERM);
  }
  void* address =
      ::mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (address == MAP_FAILED) return Error(EBUSY);
  return Memory(static_cast<Channel*>(address),
                [](Channel* mapped) { ::munmap(mapped, sizeof *mapped); });
}

Result<Peer::Directory> Peer::directory_at(int fd, std::string_view device) const {
  struct statx status{};
  struct stat owner{};
  // The owner of its /proc changes if it has become a set-id program, whose descriptors are not the
  // client's to use.
  if (::statx(proc_.get(), fmt::format("fd/{}", fd).c_str(), AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_INO | STATX_MNT_ID, &status) != 0 ||
      ::fstatat(proc_.get(), "fd", &owner, 0) != 0 || owner.st_uid != caller_.uid ||
      fmt::format("{}:{}", status.stx_dev_major, status.stx_dev_minor) != device ||
      !S_ISDIR(status.stx_mode)) {
    return Error(EXDEV);
  }
  return Directory{Ino{status.stx_ino}, status.stx_mnt_id};
}

std::optional<std::vector<MountEntry>> Peer::new_mount_table() {
  if (!is_ready(mount_watch_, POLLPRI) && has_read_mounts_) return std::nullopt;
  has_read_mounts_ = true;
  Result<std::vector<MountEntry>> table = read_mount_table(path("mountinfo").c_str());
  return table.ok() ? table.take() : std::vector<MountEntry>();
}

IdMap::IdMap(const std::string& path) {
  const Result<std::string> text = read_text_file(path);
  // A kernel without user namespaces has no such file.
  for (const std::string_view line :
       split(text.ok() ? std::string_view(*text) : "0 0 4294967295", '\n')) {
    const Fields fields = fields_of(line);
    if (fields.size() != 3) continue;
    ranges_.emplace_back(parse_number<uint64_t>(fields[0]).value_or(0),
                         parse_number<uint64_t>(fields[2]).value_or(0));
  }
}

bool IdMap::contains(uint32_t id) const {
  return std::ranges::any_of(ranges_,
                             [&](const auto& range) { return id - range.first < range.second; });
}

}  // namespace bigdir::bypass
