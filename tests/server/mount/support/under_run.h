#pragma once

#include <span>

namespace bigdir::test {

// Replaces this test program by `command` under `bigdir run`. Its own calls, and those of all that
// it starts, then take the bypass from the first one on.
[[noreturn]] void restart_under_run(std::span<char* const> command);
bool is_under_run();

}  // namespace bigdir::test
