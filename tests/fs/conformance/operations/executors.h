#pragma once

#include <unistd.h>

#include <string>

#include "fs/conformance/operations/operation.h"

namespace bigdir::test {

// Calls a Filesystem, and keeps no lookup count between operations. By default the caller is the
// current user, already checked.
class FilesystemExecutor final : public Executor {
 public:
  explicit FilesystemExecutor(Filesystem& fs,
                              const Caller& caller = Caller::checked(geteuid(), getegid()))
      : fs_(fs), caller_(caller) {}
  Result<std::string> run(const Operation& operation) override;

 private:
  Filesystem& fs_;
  const Caller caller_;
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
