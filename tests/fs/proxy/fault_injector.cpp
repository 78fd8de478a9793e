#include "fs/proxy/fault_injector.h"

#include <strings.h>

#include <filesystem>

namespace bigdir::test {
namespace {

// Gives each step of the path the spelling that is asked for, for as long as `perform` takes.
int perform_respelled(const std::filesystem::path& directory, std::string_view path,
                      absl::FunctionRef<int()> perform) {
  const std::string step(path.substr(0, path.find('/')));
  path.remove_prefix(std::min(path.size(), step.size() + 1));
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (strcasecmp(entry.path().filename().c_str(), step.c_str()) != 0) continue;
    std::filesystem::rename(entry.path(), directory / step);
    const int code = perform_respelled(directory / step, path, perform);
    std::filesystem::rename(directory / step, entry.path(), ignored);
    return code;
  }
  return perform();
}

}  // namespace

FaultInjector::Match FaultInjector::any() {
  return [](SourceCall /*call*/, std::string_view /*path*/) { return true; };
}

FaultInjector::Match FaultInjector::only(SourceCall call, std::string path) {
  return [=](SourceCall sent, std::string_view to) { return sent == call && to == path; };
}

int FaultInjector::intercept(SourceCall call, std::string_view path,
                             absl::FunctionRef<int()> perform) {
  {
    const std::lock_guard lock(mutex_);
    ++counts_[call];
    clock_.sleep(round_trip_);
    if (failing_ && failing_(call, path)) return failure_;
  }
  pause_if_blocked(call, path, When::kBeforeCall);
  const int code = ignores_case_ ? perform_respelled(".", path, perform) : perform();
  pause_if_blocked(call, path, When::kAfterCall);
  return code;
}

void FaultInjector::pause_if_blocked(SourceCall call, std::string_view path, When when) {
  std::unique_lock lock(mutex_);
  if (blocks_left_ == 0 || when != blocking_when_ || !blocking_(call, path)) return;
  --blocks_left_;
  ++blocked_;
  changed_.notify_all();
  changed_.wait(lock, [&, before = healings_] { return healings_ != before; });
}

void FaultInjector::filter_entries(std::vector<proxy::SourceEntry>& entries) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries,
                [&](const proxy::SourceEntry& entry) { return entry.name == hidden_name_; });
  if (!hides_types_) return;
  for (proxy::SourceEntry& entry : entries) entry.type = proxy::kUnknownType;
}

void FaultInjector::set_round_trip(Duration round_trip) {
  const std::lock_guard lock(mutex_);
  round_trip_ = round_trip;
}

void FaultInjector::hide_types() {
  const std::lock_guard lock(mutex_);
  hides_types_ = true;
}

void FaultInjector::hide_name(std::string name) {
  const std::lock_guard lock(mutex_);
  hidden_name_ = std::move(name);
}

void FaultInjector::ignore_case() { ignores_case_ = true; }

void FaultInjector::fail(Match match, int code) {
  const std::lock_guard lock(mutex_);
  failing_ = std::move(match);
  failure_ = code;
}

void FaultInjector::block(Match match, When when, int times) {
  const std::lock_guard lock(mutex_);
  blocking_ = std::move(match);
  blocking_when_ = when;
  blocks_left_ = times;
}

bool FaultInjector::await_blocked(int count) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, std::chrono::seconds(20), [&] { return blocked_ >= count; });
}

void FaultInjector::heal() {
  const std::lock_guard lock(mutex_);
  failing_ = nullptr;
  blocks_left_ = blocked_ = 0;
  ++healings_;
  changed_.notify_all();
}

int FaultInjector::count() const {
  const std::lock_guard lock(mutex_);
  int total = 0;
  for (const auto& [call, count] : counts_) total += count;
  return total;
}

int FaultInjector::count(SourceCall call) const {
  const std::lock_guard lock(mutex_);
  return counts_.contains(call) ? counts_.at(call) : 0;
}

void FaultInjector::reset_counts() {
  const std::lock_guard lock(mutex_);
  counts_.clear();
}

}  // namespace bigdir::test
