#include "client/cli/stats_format.h"

#include <fmt/core.h>

#include "base/size.h"
#include "client/cli/json.h"

namespace bigdir::cli {
namespace {

constexpr std::string_view kOperationPrefix = "op.";
constexpr std::string_view kCountSuffix = ".count";

std::string format_nanoseconds(double ns) {
  if (ns < 999.5e3) return fmt::format("{:.3g} us", ns / 1e3);
  if (ns < 999.5e6) return fmt::format("{:.3g} ms", ns / 1e6);
  return fmt::format("{:.1f} s", ns / 1e9);
}

std::string format_figure(std::string_view name, uint64_t value) {
  if (name.ends_with("bytes")) return format_size(value);
  if (name.ends_with("_ns")) return format_nanoseconds(static_cast<double>(value));
  if (name.ends_with("_us")) return format_nanoseconds(static_cast<double>(value) * 1e3);
  return std::to_string(value);
}

std::string format_operations(const Stats& stats) {
  constexpr std::string_view kRow = "{:<14}{:>12}{:>10}{:>10}{:>10}{:>10}\n";
  std::string text = fmt::format(kRow, "operation", "count", "median", "99%", "99.9%", "max");
  for (const auto& [name, count] : stats) {
    if (!name.starts_with(kOperationPrefix) || !name.ends_with(kCountSuffix)) continue;
    const std::string stem = name.substr(0, name.size() - kCountSuffix.size());
    const auto cell = [&](const char* suffix) {
      const auto found = stats.find(stem + suffix);
      return found == stats.end() ? "-" : format_figure(suffix, found->second);
    };
    text += fmt::format(kRow, stem.substr(kOperationPrefix.size()), count, cell(".p50_ns"),
                        cell(".p99_ns"), cell(".p999_ns"), cell(".max_ns"));
  }
  return text;
}

}  // namespace

std::string format_stats_json(const Stats& stats) {
  JsonObject fields;
  for (const auto& [name, value] : stats) fields.push_back({name, value});
  return json_indented(std::move(fields));
}

std::string format_rates(const Stats& rates) {
  std::string text;
  for (const auto& [name, rate] : rates) {
    text += fmt::format("  {:<38} {:>13}/s\n", name, format_figure(name, rate));
  }
  return text;
}

std::string format_stats_text(const Stats& stats) {
  std::string text = format_operations(stats);
  std::string_view group;
  for (const auto& [name, value] : stats) {
    if (name.starts_with(kOperationPrefix)) continue;
    const std::string_view own_group = std::string_view(name).substr(0, name.find('.'));
    if (std::exchange(group, own_group) != own_group) text += '\n';
    text += fmt::format("{:<40} {:>15}\n", name, format_figure(name, value));
  }
  return text;
}

}  // namespace bigdir::cli
