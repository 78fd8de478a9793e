#pragma once

#include <initializer_list>
#include <string_view>

#include "server/fuse/request.h"

// The kernel leaves `dirsync` to the server.
namespace bigdir::fuse {

struct ChangedName {
  Ino dir;
  std::string_view name;
  Ino file = kNoIno;  // The one that gains or loses the name.
};

// For a name that is about to be removed or replaced.
ChangedName before_change(Request& request, Ino dir, std::string_view name);

// Under `dirsync`, makes a change to these names durable. If that fails the change remains, but the
// kernel assumes from the error that it does not. So its cached entries are invalidated.
Status sync_names(Request& request, std::initializer_list<ChangedName> names);
// The same for a new name. Failure drops its file's lookup count.
Status sync_new_name(Request& request, const ChangedName& name);

}  // namespace bigdir::fuse
