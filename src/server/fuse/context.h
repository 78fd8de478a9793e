#pragma once

#include <atomic>
#include <functional>

#include "fs/filesystem.h"
#include "server/fuse/bypass_hooks.h"
#include "server/fuse/delegations.h"
#include "server/fuse/direct_writes.h"
#include "server/fuse/file_versions.h"
#include "server/fuse/handles.h"
#include "server/fuse/kernel_dirty_pages.h"
#include "server/fuse/kernel_inodes.h"
#include "server/fuse/latency.h"
#include "server/fuse/listing_advisor.h"
#include "server/fuse/options.h"

namespace bigdir::fuse {

class OpenDirectory;

struct Ioctl {
  pid_t thread;
  uid_t user;
  uint32_t command;
  std::string_view argument;
};

// What all the requests of one mount share.
struct Context {
  Context(Filesystem& filesystem, Options mount_options)
      : fs(filesystem),
        traits(filesystem.traits()),
        options(std::move(mount_options)),
        kernel_inodes(options.max_kernel_inodes),
        dirsync(wants_dirsync(options.kernel_flags)) {}

  // Passes the lookup counts in a reply to the kernel, or drops them if it rejected the reply.
  void account_lookups(std::span<const Ino> inos, bool accepted) {
    if (accepted) return kernel_inodes.add_lookups(inos);
    for (const Ino ino : inos) fs.forget(ino, 1);
  }

  Attr with_shown_owner(Attr attr) const {
    attr.uid = options.uid.value_or(attr.uid);
    attr.gid = options.gid.value_or(attr.gid);
    return attr;
  }

  bool has_stale_pages(const Attr& attr) {
    return traits.cache_policy == CachePolicy::kRevalidate && versions.has_hidden_change(attr);
  }

  bool has_bypass_clients() const { return bypass != nullptr && bypass->is_active(); }
  // As KernelInodes::note_pages.
  void note_pages(Ino ino, pid_t sole_writer = 0) {
    if (kernel_inodes.note_pages(ino, sole_writer) && bypass != nullptr) bypass->note_first_pages();
  }

  // Whether the kernel buffers writes, and so owns each file's size and mtime.
  bool has_writeback_cache() const { return options.writeback && !traits.read_only; }
  bool may_have_dirty_pages(Ino ino) const {
    return has_writeback_cache() || (!traits.read_only && kernel_inodes.pages_of(ino).any);
  }
  // Dirty pages count as no blocks, and `tar -S` treats a file without blocks as one hole.
  bool may_hide_blocks(const Attr& attr) const {
    return attr.blocks == 0 && attr.size > 0 && !has_writeback_cache() &&
           may_have_dirty_pages(attr.ino);
  }

  // Then every entry gets kShortEntryTimeout.
  bool cannot_expire_entries() const {
    return traits.cache_policy == CachePolicy::kCloseToOpen &&
           protocol_minor < kFirstProtocolThatExpires;
  }

  Filesystem& fs;
  const Traits traits;
  const Options options;

  // Set while mounting, before there is a second thread.
  BypassHooks* bypass = nullptr;  // Only for a LocalFilesystem.
  // Answers an ioctl on a directory, or gives ENOTTY to leave it to the bypass.
  std::function<Status(const Ioctl&)> on_ioctl;
  unsigned protocol_minor = 0;
  uint32_t flags_for_init_reply = 0;  // Those that libfuse omits. Cleared once sent.

  KernelInodes kernel_inodes;
  CacheInvalidator invalidator{kernel_inodes, options.root};
  Delegations delegations{invalidator, options.memory_bytes / 16};
  KernelDirtyPages dirty_pages{invalidator};
  DirectWrites direct_writes{kernel_inodes, dirty_pages};
  FileVersions versions;
  ListingAdvisor advisor;
  RequestLatencies latencies;
  std::atomic<unsigned> prepared_listings = 0;  // Replies that wait to be asked for.
  Handles<OpenDirectory> directories;
  Handles<OpenFile> files;
  std::atomic<uint64_t> lost_capabilities = 0;     // See set_id.cpp.
  std::atomic<bool> has_set_capabilities = false;  // Of any file. Likewise.
  std::atomic<bool> dirsync;                       // A remount can change it.
  std::atomic<bool> ending = false;
  std::atomic<bool> writeback_abandoned = false;  // Storage was failing as the mount ended.
};

}  // namespace bigdir::fuse
