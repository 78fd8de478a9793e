#include "base/environment.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <thread>

#include "base/blocking.h"
#include "base/check.h"
#include "base/lifetime.h"

namespace bigdir {
namespace {

class SystemEnvironment : public Environment {
 public:
  Time now() override {
    timespec time{};
    clock_gettime(CLOCK_REALTIME, &time);
    return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  }

  // CLOCK_BOOTTIME advances during suspend, as lease expiry requires.
  Duration uptime() override {
    timespec time{};
    clock_gettime(CLOCK_BOOTTIME, &time);
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
  }

  void sleep(Duration duration) override {
    const BlockingScope blocking;
    std::this_thread::sleep_for(duration);
  }

  uint64_t random() override {
    uint64_t value = 0;
    CHECK(getentropy(&value, sizeof value) == 0);
    return value;
  }
};

// Since Linux 6.13 (multigrain timestamps), a file's time lies anywhere between the coarse clock
// and the fine one. The only way to read it is to touch a file, here a pipe.
class FileClockEnvironment final : public SystemEnvironment {
 public:
  FileClockEnvironment() { (void)!::pipe2(pipe_.data(), O_CLOEXEC); }

  Time now() override {
    struct stat status{};
    if (::futimens(pipe_[0], nullptr) != 0 || ::fstat(pipe_[0], &status) != 0) {
      clock_gettime(CLOCK_REALTIME_COARSE, &status.st_mtim);
    }
    return {status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)};
  }

 private:
  std::array<int, 2> pipe_{-1, -1};
};

}  // namespace

Environment& Environment::with_file_clock() {
  static NoDestructor<FileClockEnvironment> instance;
  return *instance;
}

Environment& Environment::system() {
  static NoDestructor<SystemEnvironment> instance;
  return *instance;
}

}  // namespace bigdir
