#pragma once

#include <functional>
#include <string_view>

namespace bigdir {

using LogSink = std::function<void(std::string_view line)>;

// Reports something that the user should know and that no caller can be told. Any thread may call.
// What is not printable is written in octal.
void log_line(std::string_view text);

// Sends lines to `sink`, one at a time, or to standard error if it is empty. Returns the old sink.
LogSink set_log_sink(LogSink sink);

}  // namespace bigdir
