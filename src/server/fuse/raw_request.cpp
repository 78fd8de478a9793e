#include "server/fuse/raw_request.h"

#include <fcntl.h>
#include <linux/fuse.h>

namespace bigdir::fuse {
namespace {

thread_local fuse_in_header* current_header = nullptr;

template <class Body>
Body& current_body() {
  return *reinterpret_cast<Body*>(current_header + 1);
}

}  // namespace

RawRequest::RawRequest(std::span<char> bytes, Ino root) {
  current_header = reinterpret_cast<fuse_in_header*>(bytes.data());
  const auto renumber = [root](uint64_t& node) { node = node == FUSE_ROOT_ID ? raw(root) : node; };
  renumber(current_header->nodeid);
  if (current_header->opcode == FUSE_RENAME) renumber(current_body<fuse_rename_in>().newdir);
  if (current_header->opcode == FUSE_RENAME2) renumber(current_body<fuse_rename2_in>().newdir);
  if (current_header->opcode == kTmpfileOpcode) {
    current_header->opcode = FUSE_CREATE;
    current_body<fuse_create_in>().flags |= O_TMPFILE;  // overlayfs leaves it out.
  }
}

RawRequest::~RawRequest() { current_header = nullptr; }

bool RawRequest::may_block_pages() {
  const uint32_t opcode = current_header == nullptr ? 0 : current_header->opcode;
  return opcode == FUSE_READ || opcode == FUSE_WRITE || opcode == FUSE_SETATTR;
}

bool RawRequest::clears_set_id() {
  if (current_header->opcode == FUSE_SETATTR) {
    return (current_body<fuse_setattr_in>().valid & FATTR_KILL_SUIDGID) != 0;
  }
  return (current_body<fuse_write_in>().write_flags & FUSE_WRITE_KILL_SUIDGID) != 0;
}

}  // namespace bigdir::fuse
