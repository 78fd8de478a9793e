#include "fs/source/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/size.h"
#include "base/text.h"
#include "base/units.h"
#include "fs/proxy/proxy.h"
#include "fs/source/keys.h"
#include "fs/volume/volume.h"

namespace bigdir {
namespace {

constexpr unsigned bit(SourceKind kind) { return 1U << raw(kind); }
constexpr unsigned kForVolumes = bit(SourceKind::kVolume);
constexpr unsigned kForDirectories = bit(SourceKind::kDirectory);
constexpr unsigned kForStores = bit(SourceKind::kMemory) | kForVolumes;
constexpr unsigned kForAll = kForStores | kForDirectories;

// Empty for an option that was written without "=".
using OptionValue = std::optional<std::string_view>;

template <auto kField, bool kValue>
Status set_switch(SourceOptions& options, OptionValue value) {
  if (value) return Error(EINVAL, "takes no value");
  options.*kField = kValue;
  return {};
}

template <auto kField, uint64_t kLeast>
Status set_size(SourceOptions& options, OptionValue value) {
  if (!value) return Error(EINVAL, "needs a size, such as 512M");
  const uint64_t bytes = TRY(parse_size(*value));
  if (bytes < kLeast) return Error(EINVAL, "must be at least " + format_size(kLeast));
  options.*kField = bytes;
  return {};
}

template <auto kField, bool kMayBeZero>
Status set_seconds(SourceOptions& options, OptionValue value) {
  constexpr double kMostSeconds = 1e9;
  const double seconds = parse_number<double>(value.value_or("")).value_or(-1);
  if (!(seconds >= 0 && seconds <= kMostSeconds)) {
    return Error(EINVAL, "needs a number of seconds, such as 30 or 0.5");
  }
  if (seconds == 0 && !kMayBeZero) return Error(EINVAL, "must be above 0");
  options.*kField = std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
  return {};
}

Status set_threads(SourceOptions& options, OptionValue value) {
  const unsigned threads = parse_number<unsigned>(value.value_or("")).value_or(0);
  if (threads < 1 || threads > ProxyOptions::kMaxThreads) {
    return Error(EINVAL, fmt::format("needs a number from 1 to {}", ProxyOptions::kMaxThreads));
  }
  options.threads = threads;
  return {};
}

Status set_snapshot(SourceOptions& options, OptionValue value) {
  if (value.value_or("").empty()) return Error(EINVAL, "needs the name of a snapshot");
  options.snapshot = *value;
  options.read_only = true;
  return {};
}

Status set_key_file(SourceOptions& options, OptionValue value) {
  if (value.value_or("").empty()) return Error(EINVAL, "needs the path of a file");
  options.passphrase = TRY(read_key_file(std::string(*value)));
  return {};
}

Status set_cache(SourceOptions& options, OptionValue value) {
  if (value.value_or("").empty() || value->find('\0') != std::string_view::npos)
    return Error(EINVAL, "needs a directory");
  std::error_code error;
  options.cache = std::filesystem::absolute(*value, error);
  return error ? Error(error.value()) : Status();
}

struct OptionRule {
  std::string_view name;
  unsigned kinds;
  Status (*apply)(SourceOptions&, OptionValue);
};

constexpr OptionRule kOptionRules[] = {
    {"ro", kForAll, set_switch<&SourceOptions::read_only, true>},
    {"rw", kForAll, set_switch<&SourceOptions::read_only, false>},
    {"xattr", kForAll, set_switch<&SourceOptions::xattrs, true>},
    {"user_xattr", kForAll, set_switch<&SourceOptions::xattrs, true>},
    {"acl", kForAll, set_switch<&SourceOptions::xattrs, true>},
    {"noxattr", kForAll, set_switch<&SourceOptions::xattrs, false>},
    {"memory", kForAll, set_size<&SourceOptions::memory_bytes, kMinMemoryBytes>},
    {"size", kForStores, set_size<&SourceOptions::size_bytes, kMiB>},
    {"dirty", kForVolumes, set_size<&SourceOptions::dirty_bytes, kMiB>},
    {"dirhash_min", kForVolumes, set_size<&SourceOptions::dirhash_min_bytes, 0>},
    {"dirhash_max", kForVolumes, set_size<&SourceOptions::dirhash_max_bytes, 0>},
    {"snapshot", kForVolumes, set_snapshot},
    {"branch", kForVolumes, set_switch<&SourceOptions::branch, true>},
    {"lease", kForVolumes, set_seconds<&SourceOptions::lease, false>},
    {"grace", kForVolumes, set_seconds<&SourceOptions::grace, true>},
    {"encrypt", kForVolumes, set_switch<&SourceOptions::encrypt, true>},
    {"key_file", kForVolumes, set_key_file},
    {"nofollow", kForVolumes, set_switch<&SourceOptions::follow, false>},
    {"wait", kForVolumes, set_seconds<&SourceOptions::wait, true>},
    {"cache", kForVolumes, set_cache},
    {"cache_size", kForVolumes, set_size<&SourceOptions::cache_bytes, 16 * kMiB>},
    {"stale", kForDirectories, set_seconds<&SourceOptions::stale, true>},
    {"timeout", kForVolumes | kForDirectories, set_seconds<&SourceOptions::timeout, false>},
    {"threads", kForDirectories, set_threads},
    {"noahead", kForDirectories, set_switch<&SourceOptions::read_ahead, false>},
    {"cto", kForDirectories, set_switch<&SourceOptions::close_to_open, true>},
    {"nocto", kForDirectories, set_switch<&SourceOptions::close_to_open, false>},
};

}  // namespace

std::string_view describe(SourceKind kind) {
  if (kind == SourceKind::kMemory) return "mem:";
  return kind == SourceKind::kVolume ? "a volume" : "a directory";
}

Status apply_source_option(SourceOptions& options, SourceKind kind, std::string_view option) {
  const std::string_view name = option.substr(0, option.find('='));
  const auto* rule = std::ranges::find(kOptionRules, name, &OptionRule::name);
  if (rule == std::end(kOptionRules))
    return Error(EINVAL, fmt::format("unknown option '{}'", name));
  if ((rule->kinds & bit(kind)) == 0) {
    return Error(EINVAL, fmt::format("option '{}' does not apply to {}", name, describe(kind)));
  }
  const Status applied =
      rule->apply(options, name == option ? OptionValue() : option.substr(name.size() + 1));
  return applied.ok() ? applied : applied.error().within(fmt::format("option '{}'", name));
}

uint64_t memory_budget(const SourceOptions& options, uint64_t usable_bytes) {
  // The kernel's inodes and pages come on top, and so do the programs that use the mount.
  return options.memory_bytes.value_or(std::clamp(usable_bytes / 8, 2 * kMinMemoryBytes, 4 * kGiB));
}

}  // namespace bigdir
