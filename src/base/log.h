#pragma once

#include <functional>
#include <string_view>

namespace bigdir {

using LogSink = std::function<void(std::string_view line)>;

// Reports a problem that cannot be returned to a caller. Unprintable characters are escaped in
// octal. Any thread may call.
void log_line(std::string_view text);

// Sends lines to `sink`, one at a time, or to standard error if it is empty. Returns the old sink.
LogSink set_log_sink(LogSink sink);

}  // namespace bigdir
