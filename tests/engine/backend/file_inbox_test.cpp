#include "engine/backend/file/file_inbox.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/expect.h"
#include "support/scratch_dir.h"
#include "support/skip.h"

namespace bigdir::test {
namespace {

struct Access {
  uid_t user;
  gid_t group;
  mode_t mode;
};

void set_access(const char* path, Access access) {
  ASSERT_EQ(::chown(path, access.user, access.group), 0);
  ASSERT_EQ(::chmod(path, access.mode), 0);
}

class InboxOfAFile : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) SKIP_BECAUSE("only root can give files away");
    put_file("volume", "");
  }

  const ScratchDir scratch_;
};

TEST_F(InboxOfAFile, IsOpenToThoseWhoMayWriteTheVolume) {
  for (const auto& [of_volume, of_inbox] : {std::pair{0644, 0700}, {0664, 0770}, {0666, 0777}}) {
    set_access("volume", {1, 2, static_cast<mode_t>(of_volume)});
    const std::unique_ptr<Inbox> inbox = open_file_inbox("volume");
    must(inbox->put("bell", "ring"));
    struct stat made{};
    ASSERT_EQ(::stat("volume.inbox", &made), 0);
    EXPECT_THAT((std::tuple{made.st_uid, made.st_gid, made.st_mode & 07777}),
                testing::FieldsAre(1, 2, of_inbox));
    must(inbox->remove("bell"));
  }
}

TEST_F(InboxOfAFile, IsBelievedOnlyIfNobodyElseCanHaveWrittenIt) {
  put_file("volume.inbox/bell", "ring");
  const auto is_believed = [](mode_t of_volume, Access of_inbox) {
    set_access("volume", {1, 2, of_volume});
    set_access("volume.inbox", of_inbox);
    return must(open_file_inbox("volume")->get("bell")).has_value();
  };
  EXPECT_TRUE(is_believed(0644, {1, 9, 0755}));
  EXPECT_FALSE(is_believed(0644, {9, 2, 0700}));
  EXPECT_FALSE(is_believed(0644, {1, 2, 0770}));
  EXPECT_TRUE(is_believed(0664, {9, 2, 0770}));
  EXPECT_FALSE(is_believed(0664, {1, 9, 0770}));
  EXPECT_FALSE(is_believed(0664, {1, 2, 0777}));
  // Here anybody's directory gets the volume's group.
  set_access(".", {0, 2, 02777});
  EXPECT_FALSE(is_believed(0664, {9, 2, 0770}));
}

}  // namespace
}  // namespace bigdir::test
