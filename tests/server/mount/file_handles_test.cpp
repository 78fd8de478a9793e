// name_to_handle_at(2) and open_by_handle_at(2), on which an NFS server relies.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <optional>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

class FileHandle {
 public:
  explicit FileHandle(const std::string& path) {
    int mount_id = 0;
    get()->handle_bytes = MAX_HANDLE_SZ;
    CHECK(::name_to_handle_at(AT_FDCWD, path.c_str(), get(), &mount_id, AT_SYMLINK_FOLLOW) == 0);
  }

  Result<UniqueFd> open() {
    const UniqueFd mount = open_file("mnt", O_RDONLY);
    UniqueFd file(::open_by_handle_at(mount.get(), get(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) return Error(errno);
    return file;
  }

 private:
  file_handle* get() { return reinterpret_cast<file_handle*>(bytes_.data()); }

  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> bytes_{};
};

std::string path_through_proc(const UniqueFd& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

using FileHandles = MountTest;

TEST_P(EveryStore, AFileHandleOutlivesARenameAndARemount) {
  REQUIRE_ROOT();
  mount_with();
  sh("mkdir -p mnt/a/b/c && echo bytes >mnt/a/file");
  FileHandle file("mnt/a/file");
  FileHandle dir("mnt/a/b/c");
  FileHandle root("mnt");
  sh("mv mnt/a/file mnt/a/b mnt/");
  remount();
  EXPECT_EQ(must(read_text_file(path_through_proc(must(file.open())))), "bytes\n");
  EXPECT_EQ(std::filesystem::read_symlink(path_through_proc(must(dir.open()))),
            scratch_.path() + "/mnt/b/c");
  EXPECT_TRUE(root.open().ok());
  EXPECT_EQ(sh("ls mnt"), "a\nb\nfile\n");
}

TEST_P(EveryStore, TheHandleOfWhatIsGoneIsStale) {
  REQUIRE_ROOT();
  mount_with();
  sh("mkdir -p mnt/tree/below && touch mnt/file mnt/tree/below/file");
  std::array handles{FileHandle("mnt/file"), FileHandle("mnt/tree/below"),
                     FileHandle("mnt/tree/below/file"),
                     FileHandle(path_through_proc(open_file("mnt", O_TMPFILE | O_RDWR)))};
  sh("rm mnt/file && bigdir rm -r mnt/tree && touch mnt/file");
  remount();
  for (FileHandle& handle : handles) EXPECT_EQ(handle.open().code(), ESTALE);
}

TEST_F(FileHandles, ThoseOfAnotherFilesystemAreStale) {
  REQUIRE_ROOT();
  std::optional<FileHandle> earlier;
  for (const char* source : {"mem:", "mem:", "--create a.bigdir", "--create b.bigdir"}) {
    mount(source);
    EXPECT_EQ(sh("touch mnt/file && stat -c %i mnt/file"), "2\n");
    EXPECT_TRUE(!earlier || earlier->open().code() == ESTALE) << source;
    earlier.emplace("mnt/file");
    unmount();
  }
}

TEST_F(FileHandles, ThatOfAFileLostInACrashLeadsToNoOther) {
  REQUIRE_ROOT();
  mount("--create data.bigdir");
  // The copy is what a crash would leave if nothing more were committed.
  sh("touch mnt/kept && sync mnt && cp data.bigdir crashed.bigdir && touch mnt/lost");
  FileHandle kept("mnt/kept");
  FileHandle lost("mnt/lost");
  unmount();
  mount("crashed.bigdir");
  sh("touch mnt/new-{1..5}");
  EXPECT_TRUE(kept.open().ok());
  EXPECT_EQ(lost.open().code(), ESTALE);
}

}  // namespace
}  // namespace bigdir::test
