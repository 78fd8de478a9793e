#pragma once

#include <functional>

#include "base/mount_table.h"
#include "ops/bulk/place.h"
#include "server/control/server.h"

// A place in a live mount: the server accesses its files, and the client those of the host.
//
// A client names a place by a path from a directory that it has open, and sends the descriptor
// along. So the kernel has checked access to that directory, with all its rules of mounts and
// namespaces, and the server checks the rest against the peer's credentials. It opens no host path.
//
//   client                               server
//   "place", with the descriptor     ->
//   the operation, path and details  ->
//   kWalk                            <-  batches
//   kImport: an ImportStep, a batch  ->
//                                    <-  the tally, whether it goes on, a byte for each member that
//                                        was asked about, and a batch of problems. The request is
//                                        answered likewise.
//   kRemove                          <-  how it was freed; any message before that cancels it
//   kSetQuota                        <-  nothing
//   kListQuotas                      <-  a message for each
//
// The server ends with the command's status, which may come in place of any message.
namespace bigdir::ops {

inline constexpr const char* kPlaceCommand = "place";
enum class ImportStep : uint8_t { kTake, kFindUnchanged, kFinishPartial, kFinishWhole };
enum class PlaceOperation : uint8_t { kWalk, kImport, kRemove, kSetQuota, kListQuotas };

// `path` starts at the directory `anchor`, which lies in `mount`.
std::unique_ptr<Place> remote_place(MountEntry mount, std::string anchor, std::string path);

// Keeps a verb and the kernel's caches consistent with each other.
struct KernelCacheHooks {
  std::function<void()> write_back;  // Before a walk: has the kernel send its buffered writes.
  std::function<void()> flush;       // Before each reply: waits until the kernel shows all changes.
};

struct ServedMount {
  std::string device;  // As "MAJOR:MINOR".
  Ino root = kRootIno;
  // The stored owners then say nothing about rights, so it serves only who may open the source.
  bool replaces_owners = false;
};

// The server's side. `fs` is null for a directory.
ControlCommand place_command(LocalFilesystem* fs, ServedMount mount, KernelCacheHooks kernel);

}  // namespace bigdir::ops
