#pragma once

#include <atomic>

#include "fs/filesystem.h"
#include "server/fuse/absent_names.h"
#include "server/fuse/dirty_pages.h"
#include "server/fuse/file_versions.h"
#include "server/fuse/handles.h"
#include "server/fuse/kernel_inodes.h"
#include "server/fuse/latency.h"
#include "server/fuse/listing_advisor.h"
#include "server/fuse/notices.h"
#include "server/fuse/options.h"

namespace bigdir::fuse {

inline constexpr std::chrono::seconds kNameLease{1};

// The kernel never reads one open directory from two threads at once.
struct OpenDirectory {
  std::unique_ptr<Listing> listing;
  uint64_t bare_run = 0;  // Names given without attributes since the last that had them.
};

// What all the requests of one mount share.
struct Context {
  Context(Filesystem& filesystem, Options mount_options)
      : fs(filesystem),
        traits(filesystem.traits()),
        options(std::move(mount_options)),
        kernel_inodes(options.max_kernel_inodes),
        dirsync(wants_dirsync(options.kernel_flags)) {}

  // Accounts for the holds in a reply that has been sent, or takes them back if it was not taken.
  void settle_holds(std::span<const Ino> inos, bool taken) {
    if (taken) return kernel_inodes.hold(inos);
    for (const Ino ino : inos) fs.forget(ino, 1);
  }

  bool has_stale_pages(const Attr& attr) { return traits.follows && versions.hides_a_change(attr); }

  // Whether the kernel keeps what `write` is given, and with it the file's size and mtime.
  bool gathers_writes() const { return options.writeback && !traits.read_only; }
  bool may_have_dirty_pages(Ino ino) const {
    return gathers_writes() || (!traits.read_only && kernel_inodes.pages_of(ino).any);
  }
  // `tar -S` takes a file without blocks for one hole, and never reads it.
  bool may_hide_blocks(const Attr& attr) const {
    return attr.blocks == 0 && attr.size > 0 && !gathers_writes() && may_have_dirty_pages(attr.ino);
  }

  // Where a kernel cannot be told to look a name up again, it gets the name for a short time only,
  // and whoever would have told it waits that long.
  bool leases_names() const { return traits.shared && protocol_minor < kFirstProtocolThatExpires; }
  bool leases_absence() const { return protocol_minor >= kFirstProtocolThatKeepsAbsence; }

  Filesystem& fs;
  const Traits traits;
  const Options options;

  // Set while mounting, before there is a second thread.
  int device = -1;
  unsigned protocol_minor = 0;
  uint32_t flags_for_init_reply = 0;   // Those that libfuse leaves out, until it is sent.
  FrontCache* kernel_cache = nullptr;  // Set before the first request, and outlives the last.

  KernelInodes kernel_inodes;
  DirtyPages dirty_pages;
  AbsentNames absent_names;
  FileVersions versions;
  ListingAdvisor advisor;
  RequestLatencies latencies;
  Handles<OpenDirectory> directories;
  Handles<OpenFile> files;
  std::atomic<uint64_t> lost_capabilities = 0;  // See set_id.cpp.
  std::atomic<bool> dirsync;                    // A remount can change it.
  std::atomic<bool> ending = false;
  std::atomic<bool> has_given_up = false;  // On a store that was away when the mount was ending.
};

}  // namespace bigdir::fuse
