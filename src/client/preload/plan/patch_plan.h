#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// How to redirect the system calls of one build of libc. `bigdir run` works it out once, and each
// process reads it from the file that this variable names.
namespace bigdir::preload {

// Its value is the plan's token, and then its path.
inline constexpr std::string_view kPlanVariable = "BIGDIR_RUN";

// The file has a Plan, the trampolines, and patched copies of the parts of libc, each on a page
// boundary. A process maps them, which costs much less than to copy the pages and patch them
// itself.
struct Plan {
  static constexpr size_t kPageBytes = 4096;
  static constexpr size_t kTrampolineBytes = 4 * kPageBytes;
  // From libc's base, as are all offsets. It is as far as a jump reaches, where nothing else is
  // yet.
  static constexpr int32_t kTrampolines = INT32_MIN + (16 << 20);
  // The address at which they enter the library is here.
  static constexpr int32_t kEntryPointer = kTrampolines - static_cast<int32_t>(kPageBytes);

  struct Part {
    uint32_t offset;
    uint32_t bytes;
  };

  // The path is under /proc, and may be another process's by now.
  std::array<char, 32> token;
  std::array<char, 32> build_id;  // Padded with zeros.
  uint32_t gadget;                // A `syscall` that is followed by `ret`.
  std::array<Part, 16> parts;     // The unused ones have no bytes.
};

}  // namespace bigdir::preload
