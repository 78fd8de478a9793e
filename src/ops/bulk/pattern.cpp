#include "ops/bulk/pattern.h"

#include <absl/container/inlined_vector.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "ops/bulk/thread_locale.h"

namespace bigdir::ops {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

bool is_excluded_by(std::string_view pattern, std::string_view path, bool is_directory) {
  if (pattern.ends_with('/') && !is_directory) return false;
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  const bool is_anchored = pattern.starts_with('/') || pattern.starts_with("./");
  const std::string wanted(is_anchored ? pattern.substr(pattern.find('/') + 1) : pattern);
  const int flags = wanted.find("**") == std::string::npos ? FNM_PATHNAME : 0;
  while (!pattern_matches(wanted, path, flags)) {
    const size_t slash = path.find('/');
    if (is_anchored || slash == std::string_view::npos) return false;
    path.remove_prefix(slash + 1);
  }
  return true;
}

}  // namespace

bool pattern_matches(const std::string& pattern, std::string_view text, int flags) {
  absl::InlinedVector<char, 256> terminated(text.begin(), text.end());
  terminated.push_back('\0');
  // Matching bytes is several times as fast.
  const ThreadLocale locale(is_ascii(text) && is_ascii(pattern) ? Charset::kBytes : Charset::kUtf8);
  return ::fnmatch(pattern.c_str(), terminated.data(), flags) == 0;
}

bool Exclusions::any_matches(std::string_view path, bool is_directory) const {
  return !path.empty() && std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return is_excluded_by(pattern, path, is_directory);
  });
}

bool Exclusions::cover(std::string_view path, bool is_directory) const {
  if (patterns.empty()) return false;
  std::string prefix;
  for (const std::string_view name : split(path, '/')) {
    if (name == ".") continue;
    if (match(prefix, /*is_directory=*/true)) return true;
    if (!prefix.empty()) prefix += '/';
    prefix += name;
  }
  return match(prefix, is_directory);
}

}  // namespace bigdir::ops
