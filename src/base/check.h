#pragma once

namespace bigdir {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace bigdir

// An invariant of the program, checked in every build. Never use it on input or stored data.
#define CHECK(condition)                       \
  (__builtin_expect(!!(condition), 1) ? void() \
                                      : ::bigdir::check_failed(#condition, __FILE__, __LINE__))
