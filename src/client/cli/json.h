#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace bigdir::cli {

struct Json;
struct JsonField;
using JsonArray = std::vector<Json>;
using JsonObject = std::vector<JsonField>;  // Printed in this order.

// A value to print. It does not own its strings, which may hold any bytes. The default is null.
struct Json : std::variant<std::monostate, bool, int64_t, uint32_t, uint64_t, std::string_view,
                           JsonArray, JsonObject> {
  using variant::variant;
};

struct JsonField {
  std::string_view name;
  Json value;
};

// Both results end in a newline, and are safe for a terminal: unprintable characters are escaped.
// A byte that is not UTF-8 becomes \udcXX, as with Python's surrogateescape.
std::string json_line(const Json& json);
std::string json_indented(const Json& json);

}  // namespace bigdir::cli
