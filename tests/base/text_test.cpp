#include "base/text.h"

#include <gtest/gtest.h>

#include "base/log.h"

namespace bigdir {
namespace {

TEST(Printable, KeepsTextInAnyScript) {
  EXPECT_EQ(one_line("a \\ café 日本 שלום"), "a \\ café 日本 שלום");
  EXPECT_EQ(printable("a\tb\r\n", "\t\n"), "a\tb\\015\n");
}

TEST(Printable, SpellsOutControlsDirectionsAndStrayBytes) {
  EXPECT_EQ(one_line("\x1b\n\x7f\xc2\x9b"), R"(\033\012\177\302\233)");
  EXPECT_EQ(one_line("\xe2\x80\xae\xe2\x80\xac"), R"(\342\200\256\342\200\254)");
  EXPECT_EQ(one_line("\x9b\xc0\x9b\xe2\x80"), R"(\233\300\233\342\200)");
  // A surrogate, an overlong form, and a code past U+10FFFF.
  EXPECT_EQ(one_line("\xed\xb2\x80\xe0\x9f\xbf\xf4\x90\x80\x80"),
            R"(\355\262\200\340\237\277\364\220\200\200)");
}

TEST(Printable, IsAllThatIsLogged) {
  std::string logged;
  const LogSink before = set_log_sink([&](std::string_view line) { logged = line; });
  log_line("a\x1b[31m\nb");
  set_log_sink(before);
  EXPECT_EQ(logged, R"(a\033[31m\012b)");
}

}  // namespace
}  // namespace bigdir
