#pragma once

#include <cstdint>
#include <string>

namespace bigdir {

// Identifies a process, even to another machine.
struct ProcessId {
  std::string host;
  uint64_t pid_space = 0;  // A hash of the boot ID and the PID namespace. Zero if unknown.
  uint32_t pid = 0;

  static ProcessId own();
  // False if it is running, or belongs to another boot or PID namespace.
  bool is_known_dead() const;
  // "process 4711 on HOST".
  std::string describe() const;
};

}  // namespace bigdir
