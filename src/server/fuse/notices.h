#pragma once

#include <span>
#include <string_view>

#include "fs/types.h"

// What a server can tell the kernel unasked. docs/internals/fuse.md says what each kernel makes of
// it.
namespace bigdir::fuse {

// Minor versions of the protocol.
inline constexpr unsigned kFirstProtocolThatExpires = 38;
inline constexpr unsigned kFirstProtocolThatAwaitsWrites = 44;
inline constexpr unsigned kFirstProtocolThatPrunes = 45;
// Some kernels from this one on ignore a notice about a name that they take to be absent, and
// nothing tells them from the others.
inline constexpr unsigned kFirstProtocolThatKeepsAbsence = 45;

void invalidate_attributes(int device, Ino ino);
// And the attributes. Waits for the pages' I/O. A length of 0 reaches to the end.
void invalidate_pages(int device, Ino ino, uint64_t offset, uint64_t length);

enum class NameNotice : uint8_t {
  kExpire,  // It is looked up again at its next use.
  kDrop,    // It is cut off, with the mounts and working directories at and below it.
};
// Waits for the directory's lock. False if the kernel found nothing to invalidate.
bool invalidate_name(int device, Ino dir, std::string_view name, NameNotice kind);

// Has the kernel let go of those that are not in use.
void prune_inodes(int device, std::span<const Ino> inos);

}  // namespace bigdir::fuse
