#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "fs/conformance/operations/files.h"
#include "fs/filesystem.h"
#include "support/expect.h"

// The tests that every Filesystem must pass. Link bigdir_conformance and instantiate each suite
// whose promises the source makes:
//
//   INSTANTIATE_TEST_SUITE_P(Volume, AnyFilesystem, testing::Values(source_of<VolumeSubject>()));
namespace bigdir::test {

// Where one test's files live, with whatever must outlive a mount.
class Subject {
 public:
  virtual ~Subject() = default;
  // A writable filesystem with xattrs on and a gigabyte of space. It is empty at first.
  // DurableFilesystem calls this again after closing the last one.
  virtual std::unique_ptr<Filesystem> mount() = 0;
};

using SubjectFactory = std::function<std::unique_ptr<Subject>()>;

template <class ConcreteSubject, class... Args>
SubjectFactory source_of(Args... args) {
  return [=] { return std::make_unique<ConcreteSubject>(args...); };
}

// A mounted subject, and short ways to do what must succeed.
class MountedSubject : public testing::TestWithParam<SubjectFactory> {
 protected:
  using Names = std::multiset<std::string>;

  void SetUp() override;
  void TearDown() override;
  void remount();

  Filesystem& fs() { return *fs_; }

  // As the current user, with no umask.
  Result<Attr> try_make(Ino dir, std::string_view name, const NewInode& what);
  Ino make_file(Ino dir, std::string_view name, std::string_view contents = "");
  Ino make_dir(Ino dir, std::string_view name);
  // Files in the root, named `prefix` and a number.
  Names make_files(int count, const std::string& prefix = "file");
  Status rename(std::string_view from, std::string_view to, RenameMode mode = RenameMode::kReplace);

  Attr attr(Ino ino);
  Ino ino_of(Ino dir, std::string_view name);
  std::string contents(Ino file);
  Names names(Ino dir = kRootIno);
  std::vector<Listed> entries(Ino dir = kRootIno, Detail detail = Detail::kNames);

  // Lists the root on one handle, a few entries at a time, and visits each name between reads.
  Names list_while(const std::function<void(const std::string&)>& visit);

 private:
  std::unique_ptr<Subject> subject_;
  std::unique_ptr<Filesystem> fs_;
};

// What system calls would do, and the first two rules of the listing contract.
class AnyFilesystem : public MountedSubject {};

// For a source that keeps its own inodes: any owner, device, time or size, files that outlive their
// names, exact holes, and the whole listing contract.
class StoredFilesystem : public MountedSubject {};

// For a stored filesystem that can be mounted again.
class DurableFilesystem : public MountedSubject {};

}  // namespace bigdir::test
