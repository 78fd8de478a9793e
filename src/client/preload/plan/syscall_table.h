#pragma once

#include <cstdint>

#include "base/linux_compat.h"

// What each system call may do with descriptors and paths. One that is not listed may do anything.
namespace bigdir::preload {

inline constexpr long kSysFchmodat2 = 452;

// A call that the library need not see, so its sites in libc stay as they are.
constexpr bool is_irrelevant(long number) {
  switch (number) {
      // clang-format off
    case SYS_brk: case SYS_munmap: case SYS_mremap: case SYS_mprotect: case SYS_madvise:
    case SYS_msync: case SYS_mincore: case SYS_mlock: case SYS_munlock: case SYS_mlockall:
    case SYS_munlockall: case SYS_mbind: case SYS_get_mempolicy: case SYS_set_mempolicy:
    case SYS_shmget: case SYS_shmat: case SYS_shmdt: case SYS_shmctl: case SYS_semget:
    case SYS_semctl: case SYS_semtimedop: case SYS_msgget: case SYS_msgctl: case SYS_msgsnd:
    case SYS_msgrcv: case SYS_futex: case SYS_membarrier: case SYS_rseq: case SYS_set_tid_address:
    case SYS_getpid: case SYS_getppid: case SYS_gettid: case SYS_getuid: case SYS_geteuid:
    case SYS_getgid: case SYS_getegid: case SYS_getresuid: case SYS_getresgid: case SYS_getgroups:
    case SYS_getpgid: case SYS_getpgrp: case SYS_getsid: case SYS_setpgid: case SYS_setsid:
    case SYS_getpriority: case SYS_setpriority: case SYS_getrusage: case SYS_getrlimit:
    case SYS_getcpu: case SYS_getcwd: case SYS_getrandom: case SYS_capget: case SYS_uname:
    case SYS_sysinfo: case SYS_times: case SYS_time: case SYS_gettimeofday: case SYS_clock_gettime:
    case SYS_clock_getres: case SYS_clock_nanosleep: case SYS_nanosleep: case SYS_alarm:
    case SYS_getitimer: case SYS_setitimer: case SYS_timer_create: case SYS_timer_delete:
    case SYS_timer_settime: case SYS_timer_gettime: case SYS_timer_getoverrun:
    case SYS_sched_yield: case SYS_sched_getaffinity: case SYS_sched_setaffinity:
    case SYS_sched_getparam: case SYS_sched_setparam: case SYS_sched_getscheduler:
    case SYS_sched_setscheduler: case SYS_sched_get_priority_max: case SYS_sched_get_priority_min:
    case SYS_sched_rr_get_interval: case SYS_kill: case SYS_tkill: case SYS_tgkill: case SYS_pause:
    case SYS_rt_sigreturn: case SYS_rt_sigpending: case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait:
    case SYS_rt_sigqueueinfo: case SYS_rt_tgsigqueueinfo: case SYS_sigaltstack: case SYS_exit:
    case SYS_arch_prctl: case SYS_settimeofday: case SYS_clock_settime:
      // clang-format on
      return true;
    default:
      return false;
  }
}

// Bit N of each stands for argument N.
struct Signature {
  bool is_known = true;
  uint8_t descriptors = 0;
  uint8_t paths = 0;     // From the working directory.
  uint8_t at_paths = 0;  // From the descriptor in the argument before.
};

constexpr Signature signature_of(long number) {
  switch (number) {
      // clang-format off
    case SYS_wait4: case SYS_waitid: case SYS_pipe: case SYS_pipe2: case SYS_socket:
    case SYS_socketpair: case SYS_eventfd2: case SYS_memfd_create: case SYS_epoll_create1:
    case SYS_timerfd_create: case SYS_pidfd_open: case SYS_sync: case SYS_prctl: case SYS_prlimit64:
    case SYS_setrlimit: case SYS_umask: case SYS_set_robust_list: case SYS_exit_group:
    case SYS_close: case SYS_close_range: case SYS_fstatfs:
      return {};
    case SYS_read: case SYS_write: case SYS_pread64: case SYS_pwrite64: case SYS_readv:
    case SYS_writev: case SYS_preadv: case SYS_pwritev: case SYS_preadv2: case SYS_pwritev2:
    case SYS_lseek: case SYS_fstat: case SYS_ftruncate: case SYS_fallocate: case SYS_fsync:
    case SYS_fdatasync: case SYS_syncfs: case SYS_sync_file_range: case SYS_fadvise64:
    case SYS_readahead: case SYS_getdents64: case SYS_getdents: case SYS_fchdir: case SYS_fchmod:
    case SYS_fchown: case SYS_fgetxattr: case SYS_fsetxattr: case SYS_flistxattr:
    case SYS_fremovexattr: case SYS_fcntl: case SYS_ioctl: case SYS_dup: case SYS_dup2:
    case SYS_dup3: case SYS_accept: case SYS_accept4: case SYS_recvfrom: case SYS_recvmsg:
    case SYS_sendto: case SYS_listen: case SYS_shutdown: case SYS_getsockopt: case SYS_setsockopt:
    case SYS_getsockname: case SYS_getpeername: case SYS_connect: case SYS_epoll_wait:
    case SYS_epoll_pwait: case SYS_timerfd_settime:
      return {.descriptors = 0b1};
    case SYS_sendfile:
      return {.descriptors = 0b11};
    case SYS_copy_file_range: case SYS_splice: case SYS_epoll_ctl:
      return {.descriptors = 0b101};
    case SYS_mmap:
      return {.descriptors = 0b10000};
    case SYS_open: case SYS_creat: case SYS_stat: case SYS_lstat: case SYS_access: case SYS_mkdir:
    case SYS_rmdir: case SYS_unlink: case SYS_readlink: case SYS_chmod: case SYS_chown:
    case SYS_lchown: case SYS_truncate: case SYS_chdir: case SYS_statfs: case SYS_mknod:
    case SYS_getxattr: case SYS_lgetxattr: case SYS_setxattr: case SYS_lsetxattr:
    case SYS_listxattr: case SYS_llistxattr: case SYS_removexattr: case SYS_lremovexattr:
      return {.paths = 0b1};
    case SYS_symlink:
      return {.paths = 0b10};
    case SYS_rename: case SYS_link:
      return {.paths = 0b11};
    case SYS_openat: case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_faccessat2:
    case SYS_mkdirat: case SYS_mknodat: case SYS_unlinkat: case SYS_readlinkat: case SYS_fchmodat:
    case kSysFchmodat2: case SYS_fchownat: case SYS_utimensat:
      return {.at_paths = 0b10};
    case SYS_symlinkat:
      return {.at_paths = 0b100};
    case SYS_renameat: case SYS_renameat2: case SYS_linkat:
      // clang-format on
      return {.at_paths = 0b1010};
    default:
      return {.is_known = is_irrelevant(number)};
  }
}

}  // namespace bigdir::preload
