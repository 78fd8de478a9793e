#pragma once

#include "ahead/core.h"

namespace bigdir::ahead {

Result<std::unique_ptr<OpenFile>> open_file(Core& core, Ino ino, int flags);

// Makes an OpenFile of one that has just been opened on the source. Needs the core's lock, which
// its destruction must not have.
std::unique_ptr<OpenFile> adopt_file(Core& core, Node& node, int flags,
                                     std::shared_ptr<SourceFile> file);

// Opens on the source what was opened on cached contents only, before it loses the name `path`.
void secure_open_files(Core& core, Ino dir, std::string_view name, const std::string& path);

}  // namespace bigdir::ahead
