#include "client/cli/json.h"

#include <gtest/gtest.h>

namespace bigdir::cli {
namespace {

using namespace std::string_view_literals;

TEST(Json, KeepsTheOrderOfFieldsAndTheRangeOfNumbers) {
  EXPECT_EQ(json_line(JsonObject{{"z", uint64_t{UINT64_MAX}},
                                 {"a", JsonArray{int64_t{INT64_MIN}, true, Json()}},
                                 {"m", std::string_view()}}),
            R"({"z":18446744073709551615,"a":[-9223372036854775808,true,null],"m":""})"
            "\n");
}

TEST(Json, EscapesAllThatIsNotPrintable) {
  const std::pair<std::string_view, std::string> cases[] = {
      {"café 日本 😀", "café 日本 😀"},
      {"\"\\\n\0\x1b\x7f"sv, R"(\"\\\n\u0000\u001B\u007f)"},
      {"\xc2\x9b\xe2\x80\xa8", R"(\u009b\u2028)"},
      {"\xff\xed\xb2\x80\xe2\"\xc3", R"(\udcff\udced\udcb2\udc80\udce2\"\udcc3)"}};
  for (const auto& [text, escaped] : cases) {
    EXPECT_EQ(json_line(text), '"' + escaped + "\"\n");
    EXPECT_EQ(json_indented(JsonArray{text}), "[\n  \"" + escaped + "\"\n]\n");
  }
}

}  // namespace
}  // namespace bigdir::cli
