#include "server/mount/support/mount_test.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <algorithm>
#include <ranges>

#include "server/control/client.h"
#include "server/mount/support/under_run.h"
#include "server/mountpoint.h"

namespace bigdir::test {
namespace {

constexpr char kUnderRunVariable[] = "BIGDIR_TEST_IS_UNDER_RUN";

// Mounts then vanish with the test, however it ends.
bool enter_mount_namespace() {
  if (::unshare(CLONE_NEWNS) != 0) return false;
  CHECK(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  // Our copies of other people's mounts would keep their servers from closing.
  for (const MountEntry& entry : must(read_mount_table())) {
    const bool needed = std::string_view(BIGDIR_PROGRAM).starts_with(entry.mountpoint) ||
                        std::filesystem::current_path().string().starts_with(entry.mountpoint);
    if (entry.type == server::kMountType && !needed)
      ::umount2(entry.mountpoint.c_str(), MNT_DETACH);
  }
  return true;
}

bool has_own_mount_namespace() {
  // It was entered before the restart, since a process that does so loses the bypass.
  if (is_under_run()) return std::getenv(kUnderRunVariable) == std::string_view("in a namespace");
  static const bool entered = enter_mount_namespace();
  return entered;
}

void put_first_on_path(const std::string& dir) {
  ::setenv("PATH", (dir + ":" + std::getenv("PATH")).c_str(), 1);
}

Result<ControlClient> server_at(const std::string& mountpoint) {
  return ControlClient::connect(TRY(server::find_bigdir_mount(mountpoint)).mount);
}

std::unique_ptr<Process> start_server(const std::string& arguments, const std::string& mountpoint) {
  std::filesystem::create_directories(mountpoint);
  return std::make_unique<Process>("exec bigdir mount -f " + arguments + " " + mountpoint);
}

}  // namespace

void restart_under_run(std::span<char* const> command) {
  ::setenv(kUnderRunVariable, has_own_mount_namespace() ? "in a namespace" : "yes", 1);
  ::setenv("BIGDIR_RUN_EAGER", "1", 1);
  std::vector<const char*> words{BIGDIR_PROGRAM, "run", "--"};
  words.insert(words.end(), command.begin(), command.end());
  words.push_back(nullptr);
  ::execv(BIGDIR_PROGRAM, const_cast<char**>(words.data()));
  std::perror(BIGDIR_PROGRAM);
  std::exit(1);
}

bool is_under_run() { return std::getenv(kUnderRunVariable) != nullptr; }

std::string sh(const std::string& script, const char* file, int line) {
  const Ran ran = Process(script).wait();
  if (ran.code == 0) return ran.out;
  must<void>(
      Error(EIO, script + "\nexit code " + std::to_string(ran.code) + "\n" + ran.out + ran.err),
      file, line);
  return {};
}

std::string refusal(const std::string& script, const char* file, int line) {
  const Ran ran = Process(script).wait();
  const bool one_line = ran.err.starts_with("bigdir: ") && ran.err.find('\n') == ran.err.size() - 1;
  if ((ran.code != 1 && ran.code != 2) || !one_line || !ran.out.empty()) {
    ADD_FAILURE_AT(file, line) << script << "\nexit code " << ran.code << "\n"
                               << ran.out << ran.err;
  }
  return ran.err;
}

bool is_mounted(const std::string& path) {
  const Result<MountedPath> place = find_mount(path);
  return place.ok() && place->is_mountpoint();
}

int errno_of(long result) { return result < 0 ? errno : 0; }

UniqueFd open_file(const std::string& path, int flags) {
  UniqueFd file(::open(path.c_str(), flags | O_CLOEXEC, 0644));
  if (!file.valid()) must<void>(Error::from_errno(path));
  return file;
}

Mounted::Mounted(const std::string& arguments, const std::string& mountpoint)
    : Mounted(start_server(arguments, mountpoint), mountpoint) {}

Mounted::Mounted(std::unique_ptr<Process> server, std::string mountpoint)
    : mountpoint_(std::move(mountpoint)), server_(std::move(server)) {
  const bool settled =
      eventually([&] { return !server_->running() || server_at(mountpoint_).ok(); });
  if (!settled || !server_->running()) {
    must<void>(Error(EIO, "no mount: " + server_->wait(std::chrono::seconds(0)).err));
  }
}

Stats Mounted::stats() const {
  Stats stats;
  must(must(server_at(mountpoint_)).call({"stats"}, [&](std::span<const std::string> words) {
    stats[words[0]] = std::stoull(words[1]);
  }));
  return stats;
}

void Mounted::unmount() {
  const Ran ran = Process("bigdir umount " + mountpoint_).wait();
  EXPECT_EQ(ran.code, 0) << ran.err;
  if (ran.code != 0) server_->signal(SIGTERM);
  expect_clean_exit();
}

void Mounted::expect_clean_exit() {
  const Ran ran = server_->wait();
  EXPECT_EQ(ran.code, 0) << "the server said: " << ran.err;
}

void MountTest::SetUp() {
  path_before_ = std::getenv("PATH");
  if (::access("/dev/fuse", R_OK | W_OK) != 0) SKIP_BECAUSE("no access to /dev/fuse");
  if (::geteuid() == 0 && !has_own_mount_namespace()) SKIP_BECAUSE("root may not mount here");
  put_first_on_path(std::filesystem::path(BIGDIR_PROGRAM).parent_path());
  std::filesystem::create_directory("mnt");
}

void MountTest::TearDown() {
  std::filesystem::current_path(scratch_.path());
  if (mounted_) unmount();
  const std::vector<MountEntry> table = must(read_mount_table());
  for (const MountEntry& entry : table | std::views::reverse) {
    if (!entry.mountpoint.starts_with(scratch_.path() + "/")) continue;
    EXPECT_TRUE(server::unmount(entry.mountpoint, server::IfBusy::kDetach).ok())
        << entry.mountpoint;
  }
  if (covers_device_) ::umount2("/dev/fuse", MNT_DETACH);
  ::setenv("PATH", path_before_.c_str(), 1);
}

void MountTest::mount(const std::string& arguments) {
  mounted_ = std::make_unique<Mounted>(arguments, scratch_.path() + "/mnt");
}

void MountTest::unmount() { std::exchange(mounted_, nullptr)->unmount(); }

std::string MountTest::as_nobody(mode_t device_mode) {
  CHECK(has_own_mount_namespace() && !covers_device_);
  // The build directory may be closed to others, and the temporary one may forbid devices.
  sh("mkdir public && mount -t tmpfs -o mode=755 tmpfs public && cp '" BIGDIR_PROGRAM "' public/");
  put_first_on_path(scratch_.path() + "/public");
  sh("cp -a /dev/fuse public/");
  CHECK(::chmod("public/fuse", device_mode) == 0);
  covers_device_ = ::mount("public/fuse", "/dev/fuse", nullptr, MS_BIND, nullptr) == 0;
  CHECK(covers_device_);
  return "setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig=keep ";
}

void EveryStore::mount_with(const std::string& options) {
  options_ = options;
  mount("--create -o " + options + " " + GetParam());
}

void EveryStore::remount() {
  if (GetParam() != "mem:") {
    unmount();
    mount_with(options_);
  } else if (::geteuid() == 0) {
    // Reconfiguring a filesystem drops its unused names, and with them its inodes and their pages.
    CHECK(::mount(nullptr, "mnt", nullptr, MS_REMOUNT, nullptr) == 0);
  }
}

}  // namespace bigdir::test
