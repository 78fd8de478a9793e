#pragma once

#include <linux/capability.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "fs/types.h"

namespace bigdir {

// The way by which a call reaches a filesystem.
enum class Client : uint8_t {
  kDirect,  // A verb, a library, or the filesystem's own background work.
  kKernel,  // The kernel updates its caches for its own calls.
  // A program's calls from around the kernel. One that would change an inode that has a lookup
  // count, other than as a parent, or fill a negative entry, fails with kKernelOnly. In place of
  // lookup counts it gets pins, which keep an inode alive but say nothing of the kernel.
  kBypass,
};

// The failed lookups that the kernel may have cached.
class NegativeEntries {
 public:
  // Called inside a transaction, so it must not wait.
  virtual bool may_contain(Ino dir, std::string_view name) const = 0;

 protected:
  ~NegativeEntries() = default;
};

inline constexpr uint32_t kSetIdBits = S_ISUID | S_ISGID;
// Any change to a file's contents or owner removes this attribute.
inline constexpr std::string_view kCapabilityXattr = "security.capability";

constexpr uint64_t capability_bit(int capability) { return uint64_t{1} << capability; }

// On whose behalf a call is made. The default is root. It owns nothing, so it is cheap to make.
struct Caller {
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t umask = 0;
  std::span<const uint32_t> groups;  // The supplementary ones.
  // The effective set, as `capability_bit`s. By default root has all, and others have none.
  std::optional<uint64_t> capabilities;
  // Whether permissions and set-id bits have been dealt with already, as by the kernel for a mount.
  // If not, the filesystem applies Linux's rules.
  bool is_checked = false;
  // Passes the mode checks on its own files, as an owner could by changing the mode and back.
  bool overrides_own_modes = false;
  // Whether each inode that is returned to it gains a lookup count.
  bool counts_lookups = true;
  Client client = Client::kDirect;
  const NegativeEntries* negative_entries = nullptr;  // For kBypass.
  std::optional<Time> called_at;                      // Of a change that is made afterwards.

  static constexpr Caller checked(uint32_t user = 0, uint32_t group = 0, uint32_t mask = 0) {
    return {.uid = user, .gid = group, .umask = mask, .is_checked = true};
  }
  Caller counting_lookups(bool counts) const {
    Caller copy = *this;
    copy.counts_lookups = counts;
    return copy;
  }

  bool is_root() const { return uid == 0; }
  bool can(int capability) const {
    return is_checked ||
           (capabilities ? (*capabilities & capability_bit(capability)) != 0 : is_root());
  }
  bool owns(const Attr& attr) const { return uid == attr.uid || can(CAP_FOWNER); }
  bool in_group(uint32_t group) const {
    return group == gid || std::ranges::find(groups, group) != groups.end();
  }
  // Whether a file of `group` may get or keep its set-gid bit.
  bool may_set_gid(uint32_t group) const { return can(CAP_FSETID) || in_group(group); }

  // A file's mode after a change of its owner. A set-gid bit without the group's x runs nothing as
  // the group, and stays if this caller could set it.
  uint32_t mode_after_chown(const Attr& attr) const {
    const bool keeps_set_gid = (attr.mode & S_IXGRP) == 0 && may_set_gid(attr.gid);
    return attr.mode & ~(keeps_set_gid ? S_ISUID : kSetIdBits);
  }
  uint32_t mode_after_write(const Attr& attr) const {
    return can(CAP_FSETID) ? attr.mode : mode_after_chown(attr);
  }
};

}  // namespace bigdir
