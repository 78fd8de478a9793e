#include "fs/proxy/name_folding.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace bigdir::proxy {
namespace {

constexpr std::string_view kStrippedSuffixes = ". ";

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

// In the 8-bit character sets too, most capitals differ from their small letters by this bit.
std::string fold_bytes(std::string_view name) {
  std::string key(name);
  for (char& byte : key) {
    if ((byte >= 'A' && byte <= 'Z') || !is_ascii(byte)) byte |= 0x20;
  }
  return key;
}

std::string fold_text(std::string_view name) {
  constexpr auto kRules =
      static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT |
                                     UTF8PROC_IGNORE | UTF8PROC_STRIPMARK);
  utf8proc_uint8_t* key = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &key, kRules);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(key, &std::free);
  return length < 0 ? fold_bytes(name) : std::string(reinterpret_cast<char*>(key), length);
}

}  // namespace

std::string folded(std::string_view name) {
  std::string key = std::ranges::all_of(name, is_ascii) ? fold_bytes(name) : fold_text(name);
  key.erase(key.find_last_not_of(kStrippedSuffixes) + 1);
  return key;
}

std::string folded_path(std::string_view path) {
  std::string key;
  for (size_t end = 0; (end = path.find('/')) != std::string_view::npos;) {
    key.append(folded(path.substr(0, end))).push_back('/');
    path.remove_prefix(end + 1);
  }
  return key += folded(path);
}

bool may_be_short_name(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('.'));
  const size_t tilde = base.find('~');
  return tilde != std::string_view::npos && tilde + 1 < base.size() && base.size() <= 8 &&
         name.size() <= base.size() + 4;
}

bool may_be_stripped(std::string_view name) {
  return !name.empty() && kStrippedSuffixes.find(name.back()) != std::string_view::npos;
}

}  // namespace bigdir::proxy
