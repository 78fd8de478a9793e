#pragma once

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

// Defined only by glibc. Its address leads to the rest of that library.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* gnu_get_libc_version() noexcept;

namespace bigdir::preload {

// The C library of this process, as it is mapped.
struct LibcImage {
  char* base = nullptr;
  std::span<char> text;
  uint64_t text_file_offset = 0;
  const char* unwind_table = nullptr;  // .eh_frame_hdr
  std::array<char, 32> build_id{};

  static std::optional<LibcImage> find() {
    constexpr uintptr_t kPage = 4096;
    constexpr uintptr_t kMaxImageBytes = 4 << 20;
    if (gnu_get_libc_version == nullptr) return std::nullopt;
    // The string lies in libc itself, where the function's address may be that of a PLT entry.
    uintptr_t start = reinterpret_cast<uintptr_t>(gnu_get_libc_version()) & ~(kPage - 1);
    // The function is nearer the start, and each page on the way costs a fault.
    const uintptr_t function = reinterpret_cast<uintptr_t>(gnu_get_libc_version) & ~(kPage - 1);
    if (start - function < kMaxImageBytes) start = function;
    while (*reinterpret_cast<const uint32_t*>(start) != 0x464c457f) start -= kPage;

    LibcImage image{.base = reinterpret_cast<char*>(start)};
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image.base);
    const auto* segments = reinterpret_cast<const Elf64_Phdr*>(image.base + header.e_phoff);
    for (const Elf64_Phdr& segment : std::span(segments, header.e_phnum)) {
      const std::span<char> bytes(image.base + segment.p_vaddr, segment.p_filesz);
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
        image.text = bytes;
        image.text_file_offset = segment.p_offset;
      }
      if (segment.p_type == PT_GNU_EH_FRAME) image.unwind_table = bytes.data();
      if (segment.p_type == PT_NOTE) image.read_build_id(bytes);
    }
    if (image.text.empty() || image.build_id == decltype(build_id){}) return std::nullopt;
    return image;
  }

 private:
  void read_build_id(std::span<const char> notes) {
    const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(&notes[at]);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= build_id.size()) {
        std::copy_n(&notes[at], note.n_descsz, build_id.begin());
      }
      at += padded(note.n_descsz);
    }
  }
};

}  // namespace bigdir::preload
