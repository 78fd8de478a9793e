#pragma once

#include "client/lib/session.h"

namespace bigdir {

// open(2), for regular files. The caller gets one lookup count.
Result<Ino> open_regular(Session& session, std::string_view path, int flags, mode_t mode);

// The error of opening something else as a regular file.
Status check_regular(const Attr& attr);

// Fills `into` unless the file ends first, and returns how much was read.
Result<size_t> read_fully(Filesystem& fs, Ino file, uint64_t offset, std::span<char> into);

// Resizes it, or gives ENOMEM.
Status make_room(std::string& contents, uint64_t size);
// Works for any path and size, and takes several transactions.
Status read_whole(Session& session, std::string_view path, std::string& contents);

}  // namespace bigdir
