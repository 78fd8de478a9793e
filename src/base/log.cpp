#include "base/log.h"

#include <pthread.h>

#include <cstdio>
#include <memory>
#include <utility>

#include "base/lifetime.h"
#include "base/mutex.h"
#include "base/text.h"

namespace bigdir {
namespace {

struct Logger {
  Mutex mutex;
  LogSink sink GUARDED_BY(mutex);
};

Logger& logger() {
  static NoDestructor<Logger> instance;
  return *instance;
}

// A child of fork may inherit the mutex locked, by a thread that it does not have.
[[gnu::constructor]] void prepare_logger_for_fork() {
  logger();
  ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&logger().mutex); });
}

}  // namespace

void log_line(std::string_view text) {
  const std::string line = one_line(text);
  Logger& log = logger();
  const Lock lock(log.mutex);
  if (log.sink) {
    log.sink(line);
  } else {
    (void)std::fprintf(stderr, "bigdir: %s\n", line.c_str());
  }
}

LogSink set_log_sink(LogSink sink) {
  Logger& log = logger();
  const Lock lock(log.mutex);
  return std::exchange(log.sink, std::move(sink));
}

}  // namespace bigdir
