#include "base/process_id.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>

#include "base/hash.h"
#include "base/text.h"

namespace bigdir {
namespace {

uint64_t own_pid_space() {
  const Result<std::string> boot = read_text_file("/proc/sys/kernel/random/boot_id");
  struct stat space{};
  if (!boot.ok() || ::stat("/proc/self/ns/pid", &space) != 0) return 0;
  return keyed_hash(*boot, space.st_ino);
}

}  // namespace

ProcessId ProcessId::own() {
  utsname names{};
  ::uname(&names);
  return {names.nodename, own_pid_space(), static_cast<uint32_t>(::getpid())};
}

bool ProcessId::is_known_dead() const {
  const auto number = static_cast<pid_t>(pid);
  return pid_space != 0 && pid_space == own_pid_space() && number > 0 && ::kill(number, 0) != 0 &&
         errno == ESRCH;
}

std::string ProcessId::describe() const { return fmt::format("process {} on {}", pid, host); }

}  // namespace bigdir
