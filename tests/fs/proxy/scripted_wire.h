#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "fs/proxy/wire.h"

namespace bigdir::test {

using proxy::Request;

// Makes a local directory behave as a slow, failing or hanging source, and counts its requests.
class ScriptedWire final : public proxy::Wire {
 public:
  using Match = std::function<bool(Request request, std::string_view path)>;
  enum class When : uint8_t { kOnTheWayThere, kOnTheWayBack };

  static Match any();
  static Match only(Request request, std::string path);

  // Each request moves `clock` on by a round trip.
  explicit ScriptedWire(Environment& clock) : clock_(clock) {}

  int carry(Request request, std::string_view path, absl::FunctionRef<int()> perform) override;
  void deliver(std::vector<proxy::SourceEntry>& entries) override;

  void set_round_trip(Duration round_trip);
  void hide_types();
  // As casefolded ext4 does. Only for one request at a time.
  void ignore_case();
  void fail(Match match, int code);
  // Holds up the next `times` requests that match, until `heal`.
  void hold(Match match, When when, int times = INT32_MAX);
  // False if that many are not held up within some seconds.
  bool await_held(int count);
  void heal();

  // Since the last reset.
  int count() const;
  int count(Request request) const;
  void reset_counts();

 private:
  void pause_if_held(Request request, std::string_view path, When when);

  Environment& clock_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Request, int> counts_;
  Duration round_trip_ = std::chrono::microseconds(200);
  bool hides_types_ = false;
  std::atomic<bool> ignores_case_ = false;
  Match failing_;
  int failure_ = 0;
  Match holding_;
  When holding_when_{};
  int holds_left_ = 0;
  int held_ = 0;
  int healings_ = 0;
};

}  // namespace bigdir::test
