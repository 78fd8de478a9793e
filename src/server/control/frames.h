#pragma once

#include "server/control/socket.h"

// After the command, its two ends exchange frames: strings of any length and bytes.
//
//   client                          server
//   request, with a descriptor  ->
//   kWalk                       <-  batches
//   kImport: a batch            ->
//                               <-  the tally, whether it goes on, and a batch of problems
//            an empty frame     ->  ends it; this and the request are answered likewise
//   kRemove                     <-  how it was freed; any frame before that cancels it
//
// The server ends with the command's outcome, which may come in place of any frame.
namespace bigdir::ops {

// The number changes with the protocol, since a server may outlive an upgrade.
inline constexpr const char* kPlaceCommand = "place-2";

enum class Operation : uint8_t { kWalk, kImport, kRemove };

Status send_frame(const ControlSocket& socket, std::string_view frame, int descriptor = -1);
// False at an outcome of success.
Result<bool> receive_frame(const ControlSocket& socket, std::string& frame, size_t max_bytes,
                           UniqueFd* descriptor = nullptr);

}  // namespace bigdir::ops
