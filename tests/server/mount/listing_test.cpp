#include <dirent.h>
#include <fcntl.h>

#include <random>
#include <set>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using Names = std::multiset<std::string>;

// Makes mnt/PREFIX0 and so on.
Names make_files(int count, const std::string& prefix = "file-") {
  Names names;
  for (int i = 0; i < count; ++i) {
    open_file("mnt/" + *names.insert(prefix + std::to_string(i)), O_CREAT | O_WRONLY);
  }
  return names;
}

class Lister {
 public:
  // The next name that is not a dot, or nothing at the end.
  std::optional<std::string> next() {
    while (const dirent* entry = ::readdir(dir())) {
      EXPECT_NE(entry->d_type, DT_UNKNOWN);
      if (entry->d_name[0] != '.') return entry->d_name;
    }
    return std::nullopt;
  }

  // Up to `limit` more, which keeps a listing that never ends from hanging the test.
  Names take(size_t limit = 100'000, const std::function<void(std::string)>& each = nullptr) {
    Names names;
    for (std::optional<std::string> name; names.size() < limit && (name = next());) {
      names.insert(*name);
      if (each) each("mnt/" + *name);
    }
    return names;
  }

  DIR* dir() const { return dir_.get(); }

 private:
  std::unique_ptr<DIR, int (*)(DIR*)> dir_{::opendir("mnt"), ::closedir};
};

TEST_P(EveryStore, UnlinkingEachNameAsItIsListedEmptiesTheDirectory) {
  mount_with();
  const Names names = make_files(10'000);
  EXPECT_EQ(Lister().take(SIZE_MAX, [](const std::string& path) { ::unlink(path.c_str()); }),
            names);
  EXPECT_EQ(Lister().take(), Names());
}

TEST_P(EveryStore, AListingEndsWhileItsNamesAreRenamed) {
  mount_with();
  const Names names = make_files(5000);
  const auto away_and_back = [](const std::string& path) {
    std::filesystem::rename(path, "mnt/away");
    std::filesystem::rename("mnt/away", path);
  };
  EXPECT_EQ(Lister().take(6000, away_and_back), names);
  const auto for_good = [](const std::string& path) { std::filesystem::rename(path, path + "+"); };
  EXPECT_EQ(Lister().take(6000, for_good), names);
}

TEST_P(EveryStore, AReplyThatWasPreparedAheadHasNoNamesThatWereRemovedSince) {
  mount_with();
  make_files(5000);
  const UniqueFd dir = open_file("mnt", O_RDONLY);
  std::vector<char> buffer(1 << 20);
  const auto read_more = [&] { return ::getdents64(dir.get(), buffer.data(), buffer.size()); };
  for (int replies = 0; replies < 5; ++replies) ASSERT_GT(read_more(), 0);
  sh("bigdir find mnt -type f -delete");
  EXPECT_EQ(read_more(), 0);
}

TEST_P(EveryStore, RewindingShowsNewNames) {
  mount_with();
  Names names = make_files(10);
  Lister lister;
  EXPECT_EQ(lister.take(), names);
  names.merge(make_files(10, "new-"));
  ::rewinddir(lister.dir());
  EXPECT_EQ(lister.take(), names);
}

TEST_P(EveryStore, ASecondListingSeesWhatWasMadeDuringTheFirst) {
  mount_with();
  const Names old_names = make_files(2000);
  Lister first;
  Names seen_by_first = first.take(1000);
  Names all = make_files(40, "new-");
  all.insert(old_names.begin(), old_names.end());
  Lister second;
  Names seen_by_second = second.take(100);
  seen_by_first.merge(first.take());
  seen_by_second.merge(second.take());
  EXPECT_EQ(seen_by_first, old_names);
  EXPECT_EQ(seen_by_second, all);
  EXPECT_EQ(Lister().take(), all);
}

TEST_P(EveryStore, EveryPositionWorksOnAnotherHandleAndMount) {
  mount_with();
  make_files(600);
  std::vector<std::pair<long, std::optional<std::string>>> steps;
  for (Lister lister; steps.empty() || steps.back().second;) {
    const long position = ::telldir(lister.dir());
    steps.emplace_back(position, lister.next());
  }
  ASSERT_EQ(steps.size(), 601U);
  remount();
  for (const auto& [position, name] : steps) {
    Lister lister;
    ::seekdir(lister.dir(), position);
    ASSERT_EQ(lister.next(), name);
  }
}

TEST_P(EveryStore, AnyOffsetIsALowerBound) {
  mount_with();
  const Names names = make_files(300);
  Lister lister;
  std::mt19937_64 random(1);
  for (int shift = 1; shift < 64; ++shift) {
    ::seekdir(lister.dir(), static_cast<long>(random() >> shift));
    EXPECT_TRUE(std::ranges::includes(names, lister.take()));
  }
  ::rewinddir(lister.dir());
  EXPECT_EQ(lister.take(), names);
}

TEST_P(EveryStore, A32BitProgramListsAndStats) {
  put_file("list.c", R"(
    #include <dirent.h>
    #include <errno.h>
    #include <stdio.h>
    #include <sys/stat.h>
    _Static_assert(sizeof(off_t) == 4 && sizeof(ino_t) == 4, "no large-file support");
    int main(void) {
      DIR* dir = opendir(".");
      struct dirent* entry;
      struct stat status;
      int count = 0;
      while ((errno = 0, entry = readdir(dir)) && lstat(entry->d_name, &status) == 0) ++count;
      printf("%d entries, errno %d\n", count, errno);
    })");
  if (Process("cc -m32 list.c -o list && mkdir empty && cd empty && ../list").wait().code != 0) {
    SKIP_BECAUSE("this machine cannot build and run 32-bit programs");
  }
  mount_with();
  make_files(2000);
  remount();
  EXPECT_EQ(sh("cd mnt && ../list"), "2002 entries, errno 0\n");
}

}  // namespace
}  // namespace bigdir::test
