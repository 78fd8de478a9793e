#pragma once

#include "fs/filesystem.h"
#include "server/bypass/protocol/channel.h"

namespace bigdir::bypass {

// What a kChmod, kChown or kSetTimes asks for. Its times are ordinary.
inline AttrChange attr_change_of(const Request& request) {
  const auto id = [](uint32_t given) {
    return given == UINT32_MAX ? std::nullopt : std::optional(given);
  };
  const auto time = [](Timestamp given) -> std::optional<Time> {
    if (given.nanoseconds == UTIME_OMIT) return std::nullopt;
    if (given.nanoseconds == UTIME_NOW) return kTimeNow;
    return Time{given.seconds, static_cast<uint32_t>(given.nanoseconds)};
  };
  if (request.op == Op::kChmod) return {.mode = request.mode & ALLPERMS};
  if (request.op == Op::kChown) return {.uid = id(request.uid), .gid = id(request.gid)};
  return {.atime = time(request.times[0]), .mtime = time(request.times[1])};
}

}  // namespace bigdir::bypass
