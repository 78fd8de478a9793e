#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// How to redirect the system calls of one build of libc. `bigdir run` works it out once, and each
// process reads it from the file that this variable names.
namespace bigdir::preload {

// Its value is the plan's token, and then its path.
inline constexpr std::string_view kPlanVariable = "BIGDIR_RUN";

// The file is a PlanHeader, its patches, its relocations and the trampolines' code.
struct PlanHeader {
  static constexpr size_t kMaxCodeBytes = 16 * 1024;
  static constexpr size_t kMaxFileBytes = 32 * 1024;

  // The path is under /proc, and may be another process's by now.
  std::array<char, 32> token;
  std::array<char, 32> build_id;  // Padded with zeros.
  uint32_t patches;
  uint32_t relocations;
  uint32_t code_bytes;
  uint32_t gadget;  // A `syscall` that is followed by `ret`. All offsets are from libc's base.
};

// Puts a jump to a trampoline over the instructions before a `syscall`. The trampoline runs those,
// and enters the library with the address after the `syscall` in rcx.
struct Patch {
  uint32_t site;
  // Where the jump is. If the site is too short for it, it is in padding, and a short jump leads
  // on.
  uint32_t jump;
  uint32_t trampoline;
};

// Four bytes of a trampoline, which hold a distance as if the trampolines were at libc's base.
using Relocation = uint32_t;

// The trampolines begin with the address at which they enter the library.
inline constexpr size_t kEntryPointerBytes = 8;

}  // namespace bigdir::preload
