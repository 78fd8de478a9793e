#include "client/cli/cli.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "client/cli/verb.h"
#include "support/expect.h"
#include "support/scratch_dir.h"

namespace bigdir::cli {
namespace {

class CommandLine : public testing::Test {
 protected:
  int bigdir(const std::vector<std::string>& arguments, const char* output = "out") {
    const Console console{std::fopen(output, "w"), std::fopen("err", "w")};
    const int code = run(arguments, console);
    (void)std::fclose(console.out);
    (void)std::fclose(console.err);
    return code;
  }

  static std::string out() { return test::must(read_text_file("out")); }
  static std::string err() { return test::must(read_text_file("err")); }

  const test::ScratchDir scratch_;
};

TEST_F(CommandLine, EveryVerbIsListedAndHasHelpWithAnExample) {
  for (const Verb& verb : kVerbs) {
    const std::string name(verb.name);
    EXPECT_EQ(bigdir({"--help"}), 0);
    EXPECT_NE(out().find("\n  " + name + " "), std::string::npos) << name;
    EXPECT_EQ(bigdir({name, "--help"}), 0);
    EXPECT_NE(out().find("Example:\n  bigdir " + name + " "), std::string::npos) << out();
  }
}

TEST_F(CommandLine, PrintsItsVersion) {
  EXPECT_EQ(bigdir({"--version"}), 0);
  EXPECT_TRUE(out().starts_with("bigdir ") && std::isdigit(out()[7])) << out();
}

TEST_F(CommandLine, MisuseExitsWithTwoAndOneLine) {
  const std::vector<std::string> cases[] = {{"mont"},
                                            {"mount", "mem:"},
                                            {"create", "a", "b"},
                                            {"create", "a", "--size"},
                                            {"stats", "--yaml", "a"}};
  for (const std::vector<std::string>& arguments : cases) {
    EXPECT_EQ(bigdir(arguments), 2);
    EXPECT_EQ(split(err(), '\n').size(), 1U) << err();
    EXPECT_EQ(out(), "");
  }
  EXPECT_EQ(bigdir({}), 2);
}

TEST_F(CommandLine, AFailureExitsWithOneAndStaysOnOneLine) {
  EXPECT_EQ(bigdir({"umount", "two\nlines"}), 1);
  EXPECT_EQ(err(), "bigdir: two\\012lines: No such file or directory\n");
}

TEST_F(CommandLine, LostOutputIsAFailure) {
  EXPECT_EQ(bigdir({"--help"}, "/dev/full"), 1);
  EXPECT_EQ(err(), "bigdir: cannot write the output: No space left on device\n");
}

}  // namespace
}  // namespace bigdir::cli
