// Runs the scenarios of cases/. The right result of each is its result on the plain mount.

#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "client/bypass/bypass_test.h"

namespace bigdir::test {
namespace {

const std::string kCases = BYPASS_PROGRAMS "/cases ";

std::vector<std::string> listed_cases(const std::string& option) {
  std::istringstream lines(Process(kCases + option).wait().out);
  std::vector<std::string> names;
  for (std::string name; lines >> name;) names.push_back(name);
  return names;
}

using NameAndStore = std::pair<std::string, std::string>;

// Each on a volume, and all but the slowest on `mem:`.
std::vector<NameAndStore> scenarios_and_stores() {
  std::vector<NameAndStore> all;
  for (const std::string& name : listed_cases("--scenarios")) {
    all.emplace_back(name, "data.bigdir");
    if (name != "two_thousand_short_processes") all.emplace_back(name, "mem:");
  }
  return all;
}

class Scenario : public BypassTest, public testing::WithParamInterface<NameAndStore> {};

TEST_P(Scenario, IsTheSame) {
  const auto& [name, store] = GetParam();
  mount((::geteuid() == 0 ? "--create -o allow_other " : "--create ") + store);
  expect_no_difference(kCases + name);
}

INSTANTIATE_TEST_SUITE_P(, Scenario, testing::ValuesIn(scenarios_and_stores()),
                         [](const auto& test) {
                           return test.param.first + "_" + store_label(test.param.second);
                         });

// These leave no server to count their calls.
class Ending : public BypassTest, public testing::WithParamInterface<std::string> {
 protected:
  Ran run_on_new_mount(const std::string& name, const std::string& prefix) {
    Mounted volume("--create " + name + ".bigdir", scratch_.path() + "/" + name);
    std::filesystem::create_directory(name + "/work");
    // Not even a shell that waits may stay in the mount.
    const Ran ran = Process(fmt::format("cd {}/work; SERVER_PID={} exec {}{}{}", name,
                                        volume.server().pid(), prefix, kCases, GetParam()))
                        .wait(std::chrono::seconds(60));
    if (ran.code == 0) {
      const Ran server = volume.server().wait(std::chrono::seconds(30));
      const bool killed = GetParam().starts_with("the_server_is_killed");
      EXPECT_EQ(server.code, killed ? 128 + SIGKILL : 0) << server.err;
    }
    return ran;
  }
};

TEST_P(Ending, IsTheSame) {
  const Ran plain = run_on_new_mount("plain", "");
  if (plain.code == kNeedsRoot) SKIP_BECAUSE("it takes root");
  expect_same_success(plain, run_on_new_mount("bypass", kBypassing));
}

INSTANTIATE_TEST_SUITE_P(, Ending, testing::ValuesIn(listed_cases("--endings")),
                         [](const auto& test) { return test.param; });

using NoRoom = BypassTest;

TEST_F(NoRoom, AFullFilesystemAcceptsNoWriteThatItCannotKeep) {
  mount("-o size=4M mem:");
  EXPECT_EQ(sh("cd mnt; " + kBypassing + kCases + "fill_a_file"), "refused: ENOSPC\n");
  EXPECT_GT(bypassed_calls(), 1000U);
}

TEST_P(BypassOnEveryStore, AQuotaAcceptsNoWriteThatItCannotKeep) {
  mount_store();
  sh("mkdir mnt/dir; bigdir quota set mnt/dir --size 2M");
  EXPECT_EQ(sh("cd mnt/dir; " + kBypassing + kCases + "fill_a_file"), "refused: EDQUOT\n");
  EXPECT_GT(bypassed_calls(), 500U);
}

class LostWrite : public BypassTest, public testing::WithParamInterface<std::string> {};

// On a busy machine the lease may run out first, and then the write itself fails.
TEST_P(LostWrite, IsReported) {
  mount("--create data.bigdir");
  sh("{ echo marked bytes; head -c 64K /dev/urandom; } >mnt/damaged");
  unmount();
  const size_t offset = must(read_text_file("data.bigdir")).find("marked bytes");
  ASSERT_NE(offset, std::string::npos);
  std::fstream("data.bigdir").seekp(static_cast<std::streamoff>(offset)).put('M');

  Mounted damaged("data.bigdir", "mnt");
  const std::string said = sh("cd mnt; " + kBypassing + kCases + GetParam());
  EXPECT_NE(said.find("EIO"), std::string::npos) << said;
  EXPECT_EQ(Process("bigdir umount mnt").wait().code, said.starts_with("write") ? 0 : 1) << said;
}

INSTANTIATE_TEST_SUITE_P(, LostWrite,
                         testing::Values("sync_a_lost_write", "close_after_a_lost_write",
                                         "sync_a_lost_write_in_a_child"),
                         [](const auto& test) { return test.param; });

class OtherUser : public BypassTest {
 protected:
  void SetUp() override {
    BypassTest::SetUp();
    REQUIRE_ROOT();
    // The build directory may be closed to others.
    sh("cp " + kCases + " $(command -v bigdir) $(dirname $(command -v bigdir))/libbigdir_run.so .");
  }

  // A prefix that becomes the user of cases/credentials.cpp.
  std::string as_user() const {
    return "setpriv --reuid=1234 --regid=2345 --groups=3456 --pdeathsig=keep env PATH=" +
           scratch_.path() + ":$PATH ";
  }
};

TEST_F(OtherUser, IsRefusedTheSame) {
  mount("--create -o allow_other data.bigdir");
  sh("mkdir mnt/plain mnt/bypass; for d in mnt/*; do (cd $d; ../../cases root_makes_files); done");
  unmount();
  mount("-o allow_other data.bigdir");
  expect_no_difference("cases a_user_tries_them", as_user());
}

TEST_F(OtherUser, GetsNothingWithoutAllowOther) {
  mount("mem:");
  sh("chmod 777 mnt; " + kBypassing + "sh -c 'echo text >mnt/file'");
  const std::string attempts = "sh -c '! cat mnt/file && ! mkdir mnt/dir && ! ls mnt'";
  const uint64_t before = bypassed_calls();
  const Ran bypassing = Process(as_user() + kBypassing + attempts).wait();
  expect_same_success(Process(as_user() + attempts).wait(), bypassing);
  EXPECT_EQ(bypassed_calls(), before);
}

}  // namespace
}  // namespace bigdir::test
