#pragma once

#include <cstdint>
#include <string>

namespace bigdir {

// Names a process to others, which may be on another machine.
struct ProcessId {
  std::string host;
  uint64_t pid_space = 0;  // Equal for processes that can see each other. Zero for unknown.
  uint32_t pid = 0;

  static ProcessId own();
  // False if it runs, or if that cannot be told from here.
  bool is_known_dead() const;
  // "process 4711 on HOST".
  std::string describe() const;
};

}  // namespace bigdir
