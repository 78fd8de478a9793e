#include "client/cli/interruption.h"

#include <atomic>
#include <chrono>

#include "client/cli/console.h"

namespace bigdir::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> caught_at;

void note_signal(int number) {
  caught_at = std::chrono::steady_clock::now();
  caught_signal = number;
}

Status check_after_grace() {
  constexpr std::chrono::milliseconds kGrace{500};
  Status stop = Interruption::check();
  if (stop.ok()) return {};
  const bool is_in_grace = std::chrono::steady_clock::now() - caught_at.load() < kGrace;
  return is_in_grace ? Status() : stop;
}

}  // namespace

Interruption::Interruption() : waits_(check_after_grace) {
  caught_signal = 0;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler == SIG_IGN) continue;  // As under nohup.
    struct sigaction action{};
    action.sa_handler = kSignals[i] == SIGPIPE ? SIG_IGN : note_signal;
    action.sa_flags = SA_RESETHAND;
    ::sigaction(kSignals[i], &action, nullptr);
  }
}

Interruption::~Interruption() {
  for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &before_[i], nullptr);
}

Status Interruption::check() {
  if (caught_signal.load(std::memory_order_relaxed) == 0) return {};
  return Error(Error::kInterrupted, "interrupted");
}

std::optional<int> Interruption::exit_code(const Status& outcome) {
  if (outcome.code() == EPIPE) return kExitBySignal + SIGPIPE;
  if (!outcome.ok() && caught_signal != 0) return kExitBySignal + caught_signal;
  return std::nullopt;
}

}  // namespace bigdir::cli
