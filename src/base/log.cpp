#include "base/log.h"

#include <cstdio>
#include <utility>

#include "base/mutex.h"

namespace bigdir {
namespace {

struct Logger {
  Mutex mutex;
  LogSink sink GUARDED_BY(mutex);
};

Logger& logger() {
  static Logger instance;
  return instance;
}

}  // namespace

void log_line(std::string_view line) {
  Logger& log = logger();
  const Lock lock(log.mutex);
  if (log.sink) {
    log.sink(line);
  } else {
    (void)std::fprintf(stderr, "bigdir: %.*s\n", static_cast<int>(line.size()), line.data());
  }
}

LogSink set_log_sink(LogSink sink) {
  Logger& log = logger();
  const Lock lock(log.mutex);
  return std::exchange(log.sink, std::move(sink));
}

}  // namespace bigdir
