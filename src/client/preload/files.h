#pragma once

#include "client/preload/stat_cache.h"

// What the process has open in a server, and the descriptors that stand for it. The kernel holds a
// *placeholder* under each such number: an O_PATH descriptor of the anchor from which the file was
// reached, which keeps the mount busy. Unless it says otherwise, hold the StateLock.
namespace bigdir::preload {

inline constexpr int kMaxDescriptors = 16384;

// An open file description, or an anchor.
struct File {
  Connection* connection;
  uint32_t serial;  // The connection's, when it was opened.
  uint32_t anchor;  // Numbers the anchors, and is the same for all that is reached from one.
  uint32_t descriptors;
  int flags;  // As F_GETFL gives them.
  uint64_t offset;
  bypass::Stat stat;
  uint64_t stat_epoch;  // Zero if `stat` may be out of date.
  PathKey path;         // A directory's, and true only in `path_epoch`.
  uint64_t path_epoch;

  // Null if there are too many.
  static File* allocate(Connection& connection);
  // `was_opened`: whether the server has it.
  void release(bool was_opened);

  HandleId handle() const;
  bool is_connected() const { return connection->serial() == serial && connection->is_open(); }
  bool is_directory() const { return S_ISDIR(stat.mode); }
  bool is_only_a_place() const { return (flags & O_PATH) != 0; }
  // And open for more than that.
  bool is_regular() const { return !is_directory() && !is_only_a_place(); }
  // For the paths that start here.
  PathKey key(uint64_t epoch) const {
    return epoch == path_epoch ? path : PathKey::of_directory(*connection, stat.ino);
  }
};

// What is known of a descriptor of the kernel's own.
enum class Base : uint8_t { kUnknown, kElsewhere, kHasRoute };

// These three need no lock.
bool is_placeholder(int fd);
bool has_placeholders();
Base base_of(int fd);

// Null unless `fd` is a placeholder.
File* file_at(int fd);
void set_base(int fd, Base base);

void add_descriptor(int fd, File& file, bool closes_on_exec);
bool& closes_on_exec(int fd);
// For a number that the kernel has closed, or given to something else.
void forget_descriptor(int fd);
void forget_descriptors(unsigned first, unsigned last);

// Puts a descriptor of the mount in place of each placeholder of that file. Returns 0 or minus the
// errno.
long realize(int fd);
void realize_all();

// In a child of fork. Another thread may have opened something while it was made.
void drop_inherited_files();

}  // namespace bigdir::preload
