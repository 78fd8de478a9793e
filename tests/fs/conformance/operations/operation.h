#pragma once

#include <map>
#include <string>
#include <vector>

#include "fs/filesystem.h"

// Operations by path, which give the same results on a Filesystem as through system calls.
namespace bigdir::test {

enum class Verb : uint8_t {
  // Each of these makes at most one change, so a crash leaves it done or not done. See
  // Workload::several_steps for those that do not.
  kMake,  // Of the type in `mode`. A symbolic link leads to `bytes`.
  kLink,  // To `other`, as for kRename.
  kUnlink,
  kRmdir,
  kRename,
  kWrite,
  kCopy,      // From `other` at `other_offset`.
  kTruncate,  // To `length`.
  kFallocate,
  kChmod,
  kChown,
  kSetTimes,
  kSetXattr,  // Named `other`.
  kRemoveXattr,
  // These change nothing.
  kSync,
  kStat,
  kList,
  kRead,
  kReadLink,
  kGetXattr,
  kListXattrs,
};
inline constexpr int kVerbs = raw(Verb::kListXattrs) + 1;

// Times that are set on purpose lie before this. Later ones come from some clock.
inline constexpr int64_t kClockTimesStart = 1'000'000'000;

inline constexpr Time kTimeOmit{0, UTIME_OMIT};

enum class Precision : uint8_t {
  kPortable,  // What any POSIX filesystem must agree on.
  kExact,     // Also inode numbers, blocks, all times, and the sizes and links of directories.
};

// Paths start below the root, which is "". Symbolic links are never followed.
struct Operation {
  Verb verb = Verb::kStat;
  std::string path;
  std::string other;
  std::string bytes;
  uint64_t offset = 0;
  uint64_t other_offset = 0;
  uint64_t length = 0;
  uint32_t mode = 0;  // For kFallocate, that of fallocate(2).
  uint32_t umask = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  Time atime;
  Time mtime;
  RenameMode rename_mode = RenameMode::kReplace;
  bool whiteout = false;  // For kRename.
  bool unnamed = false;   // For kMake: a regular file, made with O_TMPFILE and then linked.
  XattrMode xattr_mode = XattrMode::kSet;
  Precision precision = Precision::kPortable;
  // For kChmod. The kernel may clear the bit on files, which it would not for a checked caller.
  bool sets_gid_on_files = false;

  uint32_t mode_for(const Attr& target) const {
    return target.is_directory() || sets_gid_on_files ? mode : mode & ~S_ISGID;
  }
};

// One line for a failure message.
std::string describe(const Operation& operation);
std::string describe(const Attr& attr, Precision precision);

// The result of kList and kListXattrs: the names, sorted, each ended by a slash.
std::string join_names(std::vector<std::string> names);
std::vector<std::string> split_names(std::string_view joined);

class Executor {
 public:
  virtual ~Executor() = default;
  // What the operation reads, which is empty for a change.
  virtual Result<std::string> run(const Operation& operation) = 0;
};

// A result as something to compare and print: its error, or its value, digested if that is long.
std::string outcome(const Result<std::string>& result);

// Every path with a line on its attributes, contents and xattrs. What cannot be read shows as its
// error. Files are read whole, holes included.
using Tree = std::map<std::string, std::string>;
Tree dump_tree(Executor& executor, Precision precision = Precision::kPortable);

// The first path at which two trees differ, and how. Empty if they are equal.
std::string first_difference(const Tree& expected, const Tree& actual);
// Runs the operations on both, and then dumps both. Empty if they agree throughout.
std::string first_disagreement(const std::vector<Operation>& operations, Executor& expected,
                               Executor& actual, Precision precision = Precision::kPortable);

}  // namespace bigdir::test
