#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "fs/proxy/source_hook.h"

namespace bigdir::test {

using proxy::SourceCall;

// Makes a local directory behave as a slow, failing or hanging source, and counts its requests.
class FaultInjector final : public proxy::SourceHook {
 public:
  using Match = std::function<bool(SourceCall call, std::string_view path)>;
  enum class When : uint8_t { kBeforeCall, kAfterCall };

  static Match any();
  static Match only(SourceCall call, std::string path);

  // Each request moves `clock` on by a round trip.
  explicit FaultInjector(Environment& clock) : clock_(clock) {}

  int intercept(SourceCall call, std::string_view path, absl::FunctionRef<int()> perform) override;
  void filter_entries(std::vector<proxy::SourceEntry>& entries) override;

  void set_round_trip(Duration round_trip);
  void hide_types();
  // From listings only.
  void hide_name(std::string name);
  // As casefolded ext4 does. Only for one request at a time.
  void ignore_case();
  void fail(Match match, int code);
  // Blocks the next `times` requests that match, until `heal`.
  void block(Match match, When when, int times = INT32_MAX);
  // False if that many are not blocked within some seconds.
  bool await_blocked(int count);
  void heal();

  // Since the last reset.
  int count() const;
  int count(SourceCall call) const;
  void reset_counts();

 private:
  void pause_if_blocked(SourceCall call, std::string_view path, When when);

  Environment& clock_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<SourceCall, int> counts_;
  Duration round_trip_ = std::chrono::microseconds(200);
  bool hides_types_ = false;
  std::string hidden_name_;
  std::atomic<bool> ignores_case_ = false;
  Match failing_;
  int failure_ = 0;
  Match blocking_;
  When blocking_when_{};
  int blocks_left_ = 0;
  int blocked_ = 0;
  int healings_ = 0;
};

}  // namespace bigdir::test
