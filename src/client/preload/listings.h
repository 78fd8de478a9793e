#pragma once

#include "client/preload/files.h"

// getdents64. A program that stats what it lists is sent the attributes with the names. Hold the
// StateLock.
namespace bigdir::preload {

// Lists `directory` from `offset`, and moves that on.
Outcome list_directory(File& directory, uint64_t& offset, char* buffer, size_t room);
void note_stat_by_name();

}  // namespace bigdir::preload
