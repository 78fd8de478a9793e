#pragma once

#include <atomic>

#include "fs/filesystem.h"
#include "fuse/file_versions.h"
#include "fuse/handles.h"
#include "fuse/kernel_inodes.h"
#include "fuse/latency.h"
#include "fuse/listing_advisor.h"
#include "fuse/options.h"

struct fuse_session;

namespace bigdir::fuse {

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
        kernel_inodes(options.max_kernel_inodes) {}

  // Accounts for the holds in a reply that has been sent, or takes them back if it was not taken.
  void settle_holds(std::span<const Ino> inos, bool taken) {
    if (taken) return kernel_inodes.hold(inos);
    for (const Ino ino : inos) fs.forget(ino, 1);
  }

  bool has_stale_pages(const Attr& attr) { return traits.follows && versions.hides_a_change(attr); }

  Filesystem& fs;
  const Traits traits;
  const Options options;

  // Set while mounting, before there is a second thread.
  fuse_session* session = nullptr;
  unsigned protocol_minor = 0;
  uint32_t flags_for_init_reply = 0;  // Those that libfuse leaves out, until it is sent.

  KernelInodes kernel_inodes;
  FileVersions versions;
  ListingAdvisor advisor;
  RequestLatencies latencies;
  Handles<OpenDirectory> directories;
  Handles<OpenFile> files;
  std::atomic<uint64_t> lost_capabilities = 0;  // See set_id.cpp.
  std::atomic<bool> ending = false;
};

}  // namespace bigdir::fuse
