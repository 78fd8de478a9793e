#include "client/cli/json.h"

#include <fmt/core.h>

// RapidJSON 1.1 adds to the null pointer of an empty buffer, only to find that it must grow.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/prettywriter.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include "base/text.h"

namespace bigdir::cli {
namespace {

template <class Writer>
struct JsonVisitor {
  Writer& writer;

  void operator()(std::monostate /*null*/) const { writer.Null(); }
  void operator()(bool flag) const { writer.Bool(flag); }
  void operator()(int64_t number) const { writer.Int64(number); }
  void operator()(uint32_t number) const { writer.Uint(number); }
  void operator()(uint64_t number) const { writer.Uint64(number); }
  void operator()(std::string_view text) const {
    writer.String(text.empty() ? "" : text.data(), text.size());  // It refuses a null pointer.
  }
  void operator()(const JsonArray& items) const {
    writer.StartArray();
    for (const Json& item : items) std::visit(*this, item);
    writer.EndArray();
  }
  void operator()(const JsonObject& fields) const {
    writer.StartObject();
    for (const auto& [name, json] : fields) {
      writer.Key(name.data(), name.size());
      std::visit(*this, json);
    }
    writer.EndObject();
  }
};

// RapidJSON escapes only what JSON requires, and copies all other bytes as they are.
std::string finish_json(rapidjson::StringBuffer& buffer) {
  buffer.Put('\n');
  return escape_unprintable({buffer.GetString(), buffer.GetSize()}, "\n", [](const Utf8Char& c) {
    const char32_t surrogate = 0xdc00 + static_cast<unsigned char>(c.bytes[0]);
    return fmt::format("\\u{:04x}", uint32_t{c.code.value_or(surrogate)});
  });
}

}  // namespace

std::string json_line(const Json& json) {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer(buffer);
  std::visit(JsonVisitor<decltype(writer)>{writer}, json);
  return finish_json(buffer);
}

std::string json_indented(const Json& json) {
  rapidjson::StringBuffer buffer;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer(buffer);
  writer.SetIndent(' ', 2);
  std::visit(JsonVisitor<decltype(writer)>{writer}, json);
  return finish_json(buffer);
}

}  // namespace bigdir::cli
