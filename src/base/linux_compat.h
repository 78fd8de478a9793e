#pragma once

// What the headers of glibc 2.28 and Linux 4.18 lack. A program that is built with those, so that
// it runs on old systems, can still use what a new kernel has.

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

// New system calls have the same numbers on every processor.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif

#ifndef PR_SET_SYSCALL_USER_DISPATCH
#define PR_SET_SYSCALL_USER_DISPATCH 59
#define PR_SYS_DISPATCH_ON 1
#define SYSCALL_DISPATCH_FILTER_ALLOW 0
#define SYSCALL_DISPATCH_FILTER_BLOCK 1
#endif

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#ifndef STATX_MNT_ID
#define STATX_MNT_ID 0x1000U
#define STATX_ATTR_MOUNT_ROOT 0x2000
#define stx_mnt_id __spare2[0]
#endif

namespace bigdir {

inline pid_t thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

}  // namespace bigdir
