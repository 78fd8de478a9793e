#include "fs/proxy/scripted_wire.h"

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

ScriptedWire::Match ScriptedWire::any() {
  return [](Request /*request*/, std::string_view /*path*/) { return true; };
}

ScriptedWire::Match ScriptedWire::only(Request request, std::string path) {
  return [=](Request sent, std::string_view to) { return sent == request && to == path; };
}

int ScriptedWire::carry(Request request, std::string_view path, absl::FunctionRef<int()> perform) {
  {
    const std::lock_guard lock(mutex_);
    ++counts_[request];
    clock_.sleep(round_trip_);
    if (failing_ && failing_(request, path)) return failure_;
  }
  pause_if_held(request, path, When::kOnTheWayThere);
  const int code = ignores_case_ ? perform_respelled(".", path, perform) : perform();
  pause_if_held(request, path, When::kOnTheWayBack);
  return code;
}

void ScriptedWire::pause_if_held(Request request, std::string_view path, When when) {
  std::unique_lock lock(mutex_);
  if (holds_left_ == 0 || when != holding_when_ || !holding_(request, path)) return;
  --holds_left_;
  ++held_;
  changed_.notify_all();
  changed_.wait(lock, [&, before = healings_] { return healings_ != before; });
}

void ScriptedWire::deliver(std::vector<proxy::SourceEntry>& entries) {
  const std::lock_guard lock(mutex_);
  if (!hides_types_) return;
  for (proxy::SourceEntry& entry : entries) entry.type = proxy::kUnknownType;
}

void ScriptedWire::set_round_trip(Duration round_trip) {
  const std::lock_guard lock(mutex_);
  round_trip_ = round_trip;
}

void ScriptedWire::hide_types() {
  const std::lock_guard lock(mutex_);
  hides_types_ = true;
}

void ScriptedWire::ignore_case() { ignores_case_ = true; }

void ScriptedWire::fail(Match match, int code) {
  const std::lock_guard lock(mutex_);
  failing_ = std::move(match);
  failure_ = code;
}

void ScriptedWire::hold(Match match, When when, int times) {
  const std::lock_guard lock(mutex_);
  holding_ = std::move(match);
  holding_when_ = when;
  holds_left_ = times;
}

bool ScriptedWire::await_held(int count) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, std::chrono::seconds(20), [&] { return held_ >= count; });
}

void ScriptedWire::heal() {
  const std::lock_guard lock(mutex_);
  failing_ = nullptr;
  holds_left_ = held_ = 0;
  ++healings_;
  changed_.notify_all();
}

int ScriptedWire::count() const {
  const std::lock_guard lock(mutex_);
  int total = 0;
  for (const auto& [request, count] : counts_) total += count;
  return total;
}

int ScriptedWire::count(Request request) const {
  const std::lock_guard lock(mutex_);
  return counts_.contains(request) ? counts_.at(request) : 0;
}

void ScriptedWire::reset_counts() {
  const std::lock_guard lock(mutex_);
  counts_.clear();
}

}  // namespace bigdir::test
