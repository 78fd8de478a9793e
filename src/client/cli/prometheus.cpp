#include "client/cli/prometheus.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/mount_stats.h"

namespace bigdir::cli {
namespace {

struct MetricUnit {
  std::string_view ending;
  std::string_view base;
  double per_base;
};

constexpr MetricUnit kMetricUnits[] = {
    {"_ns", "_seconds", 1e9}, {"_us", "_seconds", 1e6}, {"_percent", "_ratio", 100}};

constexpr std::pair<std::string_view, std::string_view> kQuantiles[] = {
    {"p50_ns", "0.5"}, {"p99_ns", "0.99"}, {"p999_ns", "0.999"}, {"max_ns", "1"}};

// A value must be UTF-8, so other bytes appear in octal.
std::string metric_label(std::string_view name, std::string_view value) {
  return fmt::format(R"({}="{}")", name,
                     absl::StrReplaceAll(one_line(value), {{"\\", "\\\\"}, {"\"", "\\\""}}));
}

std::string metric_header(std::string_view metric, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", metric, type, help);
}

std::string format_metric(const std::string& name, uint64_t value, std::string_view labels) {
  std::string_view stem = name;
  if (stem.ends_with(".count")) stem.remove_suffix(std::string_view(".count").size());
  std::string metric = "bigdir_";
  for (const char c : stem) metric += std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  std::string number = std::to_string(value);
  for (const auto& [ending, base, per_base] : kMetricUnits) {
    if (!metric.ends_with(ending)) continue;
    metric.replace(metric.size() - ending.size(), ending.size(), base);
    number = fmt::format("{}", static_cast<double>(value) / per_base);
  }
  if (is_counter(name)) metric += "_total";
  return metric_header(metric, is_counter(name) ? "counter" : "gauge",
                       name + " of 'bigdir stats'.") +
         fmt::format("{}{{{}}} {}\n", metric, labels, number);
}

// `figure` is NAME.count or the like.
std::string format_request_sample(std::string_view metric, std::string_view figure, uint64_t value,
                                  std::string_view labels) {
  const size_t dot = figure.find('.');
  const std::string all = fmt::format("{},{}", labels, metric_label("op", figure.substr(0, dot)));
  const std::string_view field = figure.substr(dot + 1);
  if (field == "count") return fmt::format("{}_count{{{}}} {}\n", metric, all, value);
  for (const auto& [name, quantile] : kQuantiles) {
    if (field != name) continue;
    return fmt::format("{}{{{},{}}} {}\n", metric, all, metric_label("quantile", quantile),
                       static_cast<double>(value) / 1e9);
  }
  return "";
}

}  // namespace

std::string format_prometheus(const Stats& stats, const MountEntry& mount) {
  constexpr std::string_view kRequests = "bigdir_request_duration_seconds";
  constexpr std::string_view kRequestPrefix = "op.";
  const std::string labels = metric_label("mountpoint", mount.mountpoint);
  std::string text = metric_header("bigdir_mount_info", "gauge", "What is mounted.");
  text +=
      fmt::format("bigdir_mount_info{{{},{}}} 1\n", labels, metric_label("source", mount.source));
  std::string requests =
      metric_header(kRequests, "summary", "The time of requests in the server, since the mount.");
  for (const auto& [name, value] : stats) {
    if (name.starts_with(kRequestPrefix)) {
      requests +=
          format_request_sample(kRequests, name.substr(kRequestPrefix.size()), value, labels);
    } else {
      text += format_metric(name, value, labels);
    }
  }
  return text + requests;
}

}  // namespace bigdir::cli
