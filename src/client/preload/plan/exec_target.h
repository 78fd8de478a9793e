#pragma once

#include <elf.h>

#include <string_view>

namespace bigdir::preload {

inline constexpr std::string_view kLibraryName = "libbigdir_run.so";
inline constexpr size_t kProgramHeadBytes = sizeof(Elf64_Ehdr);

// Whether a program that begins with `head` cannot load this library. Its loader would say so on
// its standard error.
inline bool is_foreign_program(std::string_view head) {
  return head.size() > EI_CLASS && head.starts_with(ELFMAG) && head[EI_CLASS] != ELFCLASS64;
}

}  // namespace bigdir::preload
