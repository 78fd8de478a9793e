#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/log.h"

namespace bigdir::test {

// Keeps the lines that are logged while it lives. Look at them only while no thread is logging.
class LogCapture {
 public:
  LogCapture()
      : previous_(set_log_sink([this](std::string_view line) { lines_.emplace_back(line); })) {}
  ~LogCapture() { set_log_sink(std::move(previous_)); }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

  const std::vector<std::string>& lines() const { return lines_; }
  bool mentions(std::string_view text) const {
    return std::ranges::any_of(
        lines_, [&](const std::string& line) { return line.find(text) != std::string::npos; });
  }

 private:
  std::vector<std::string> lines_;
  LogSink previous_;
};

}  // namespace bigdir::test
