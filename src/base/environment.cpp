#include "base/environment.h"

#include <unistd.h>

#include <ctime>
#include <thread>

#include "base/blocking.h"
#include "base/check.h"
#include "base/lifetime.h"

namespace bigdir {
namespace {

class SystemEnvironment final : public Environment {
 public:
  Time now() override {
    timespec time{};
    clock_gettime(CLOCK_REALTIME, &time);
    return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  }

  Duration uptime() override { return std::chrono::steady_clock::now().time_since_epoch(); }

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

}  // namespace

Environment& Environment::system() {
  static NoDestructor<SystemEnvironment> instance;
  return *instance;
}

}  // namespace bigdir
