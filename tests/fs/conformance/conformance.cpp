#include "fs/conformance/conformance.h"

#include <unistd.h>

namespace bigdir::test {

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(StoredFilesystem);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DurableFilesystem);

void MountedSubject::SetUp() {
  subject_ = GetParam()();
  fs_ = subject_->mount();
}

void MountedSubject::TearDown() {
  if (fs_ != nullptr) must(fs_->close());
}

void MountedSubject::remount() {
  must(std::exchange(fs_, nullptr)->close());
  fs_ = subject_->mount();
}

Result<Attr> MountedSubject::try_make(Ino dir, std::string_view name, const NewInode& what) {
  return fs().make(Caller::checked(geteuid(), getegid()), {dir, name}, what);
}

Ino MountedSubject::make_file(Ino dir, std::string_view name, std::string_view contents) {
  const Ino file = must(try_make(dir, name, {S_IFREG | 0644})).ino;
  if (!contents.empty()) must(write_file(fs(), file, 0, contents));
  return file;
}

Ino MountedSubject::make_dir(Ino dir, std::string_view name) {
  return must(try_make(dir, name, {S_IFDIR | 0755})).ino;
}

MountedSubject::Names MountedSubject::make_files(int count, const std::string& prefix) {
  Names made;
  for (int i = 0; i < count; ++i) {
    fs().forget(make_file(kRootIno, *made.insert(prefix + std::to_string(i))), 1);
  }
  return made;
}

Status MountedSubject::rename(std::string_view from, std::string_view to, RenameMode mode) {
  return fs().rename({}, {kRootIno, from, kRootIno, to, mode});
}

Attr MountedSubject::attr(Ino ino) { return must(fs().get_attr(ino)); }

Ino MountedSubject::ino_of(Ino dir, std::string_view name) {
  return must(fs().lookup({}, dir, name)).ino;
}

std::string MountedSubject::contents(Ino file) {
  return must(read_file(fs(), file, 0, attr(file).size + 1));
}

MountedSubject::Names MountedSubject::names(Ino dir) {
  const std::vector<std::string> listed = must(names_in(fs(), dir));
  return {listed.begin(), listed.end()};
}

std::vector<Listed> MountedSubject::entries(Ino dir, Detail detail) {
  return must(read_entries(*must(fs().open_dir({}, dir)), kListingStart, SIZE_MAX, detail));
}

MountedSubject::Names MountedSubject::list_while(
    const std::function<void(const std::string&)>& visit) {
  constexpr size_t kEndless = 100'000;
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, kRootIno));
  Names seen;
  for (Position after = kListingStart; seen.size() < kEndless;) {
    const std::vector<Listed> page = must(read_entries(*listing, after, 37));
    if (page.empty()) return seen;
    after = page.back().position;
    for (const Listed& entry : page) {
      if (!entry.is_dots()) visit(*seen.insert(entry.name));
    }
  }
  ADD_FAILURE() << "the listing does not end";
  return seen;
}

}  // namespace bigdir::test
