#pragma once

#include <string>

#include "fs/conformance/operations/operation.h"

namespace bigdir::test {

// Calls a Filesystem as the current user, and holds no inode between operations.
class FilesystemExecutor final : public Executor {
 public:
  explicit FilesystemExecutor(Filesystem& fs) : fs_(fs) {}
  Result<std::string> run(const Operation& operation) override;

 private:
  Filesystem& fs_;
};

// Makes system calls below a directory, which may be a mountpoint. It sets the process's umask
// for the length of each.
class SyscallExecutor final : public Executor {
 public:
  explicit SyscallExecutor(std::string root) : root_(std::move(root)) {}
  Result<std::string> run(const Operation& operation) override;

 private:
  std::string root_;
};

}  // namespace bigdir::test
