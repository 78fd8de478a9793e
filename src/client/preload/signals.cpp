#include "client/preload/signals.h"

#include <atomic>
#include <utility>

// Sanitizers replace sigaction, and have not started yet.
extern "C" [[gnu::visibility("default")]] int __sigaction(int, const struct sigaction*,
                                                          struct sigaction*);

namespace bigdir::preload {
namespace {

constexpr int kSignals = 64;
constexpr int kUserDispatch = 2;  // An si_code.
constexpr unsigned long kHasRestorer = 0x04000000;

using SignalSet = uint64_t;
constexpr SignalSet bit_of(int signal) { return SignalSet{1} << (signal - 1); }
constexpr SignalSet kOwnSignals = bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGSYS);
// One of these that is blocked when the kernel raises it ends the process.
constexpr SignalSet kFaults = kOwnSignals | bit_of(SIGILL) | bit_of(SIGFPE) | bit_of(SIGTRAP);

// The kernel's struct sigaction.
struct Action {
  using Handler = void (*)(int, siginfo_t*, void*);

  Handler handler;
  unsigned long flags;
  const void* restorer;
  SignalSet mask;

  bool is_ignored() const { return reinterpret_cast<uintptr_t>(handler) == 1; }
  bool has_handler() const { return reinterpret_cast<uintptr_t>(handler) > 1; }
};

// What the program has asked for.
std::array<Action, kSignals + 1> actions;
const void* libc_restorer = nullptr;
void (*trap_handler)(ucontext_t&) = nullptr;

constinit thread_local std::atomic<bool> is_deferring = false;
constinit thread_local std::atomic<SignalSet> deferred = 0;

long change_mask(int how, SignalSet set) {
  return sys(SYS_rt_sigprocmask, how, &set, nullptr, sizeof set);
}

long set_action(int signal, const Action* action, Action* old = nullptr) {
  return sys(SYS_rt_sigaction, signal, action, old, sizeof(SignalSet));
}

void raise_again(int signal, siginfo_t* info) {
  sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), signal, info);
}

void on_signal(int signal, siginfo_t* info, void* untyped);

// The library resets a one-shot handler itself, since the signal may be deferred first.
long install(int signal, const Action& wanted) {
  if (!wanted.has_handler() && (bit_of(signal) & kOwnSignals) == 0) {
    return set_action(signal, &wanted);
  }
  Action action = wanted;
  if (!wanted.has_handler()) action = {nullptr, SA_RESTART | kHasRestorer, libc_restorer};
  action.handler = on_signal;
  action.flags = (action.flags | SA_SIGINFO) & ~static_cast<unsigned long>(unsigned{SA_RESETHAND});
  // A trapped call may block for long, so it needs a whole stack and other signals.
  if (signal == SIGSYS) action = {on_signal, SA_SIGINFO | SA_NODEFER | kHasRestorer, libc_restorer};
  return set_action(signal, &action);
}

bool recover_from_bad_pointer(ucontext_t& context) {
  greg_t& next = context.uc_mcontext.gregs[REG_RIP];
  const auto address = [](auto* code) { return reinterpret_cast<greg_t>(code); };
  if (next < address(bigdir_copy) || next >= address(bigdir_copy_string_failed)) return false;
  next = next < address(bigdir_copy_failed) ? address(bigdir_copy_failed)
                                            : address(bigdir_copy_string_failed);
  return true;
}

// It stays pending, and blocked until the deferral ends.
void defer(int signal, siginfo_t* info, ucontext_t& context) {
  change_mask(SIG_BLOCK, bit_of(signal));
  context.uc_sigmask.__val[0] |= bit_of(signal);
  deferred |= bit_of(signal);
  raise_again(signal, info);
}

void on_signal(int signal, siginfo_t* info, void* untyped) {
  auto& context = *static_cast<ucontext_t*>(untyped);
  const bool is_fault = (bit_of(signal) & kFaults) != 0 && info->si_code > 0;
  if (signal == SIGSYS && info->si_code == kUserDispatch) return trap_handler(context);
  if (is_fault && recover_from_bad_pointer(context)) return;
  if (!is_fault && is_deferring) return defer(signal, info, context);

  const Action action = actions[signal];
  if (!action.has_handler()) {
    if (action.is_ignored() && !is_fault) return;
    const Action by_default{};
    set_action(signal, &by_default);
    return raise_again(signal, info);
  }
  if ((action.flags & unsigned{SA_RESETHAND}) != 0) {
    actions[signal].handler = nullptr;
    install(signal, actions[signal]);
  }
  // This signal may have come just as a deferral ended, before that could unblock the others.
  const SignalSet overdue = is_deferring ? 0 : deferred.exchange(0);
  context.uc_sigmask.__val[0] &= ~overdue;
  change_mask(SIG_UNBLOCK, bit_of(SIGSYS) | (overdue & ~action.mask));
  action.handler(signal, info, untyped);
}

}  // namespace

bool find_restorer(std::span<const char> libc_code) {
  Action before{};
  Action seen{};
  const struct sigaction by_default{};
  set_action(SIGSYS, nullptr, &before);
  __sigaction(SIGSYS, &by_default, nullptr);
  set_action(SIGSYS, &before, &seen);
  libc_restorer = seen.restorer;
  return libc_restorer >= libc_code.data() && libc_restorer < libc_code.data() + libc_code.size();
}

void start_signals(void (*on_trap)(ucontext_t& context)) {
  trap_handler = on_trap;
  for (int signal = 1; signal <= kSignals; ++signal) {
    set_action(signal, nullptr, &actions[signal]);
    if (actions[signal].has_handler() || (bit_of(signal) & kOwnSignals) != 0) {
      install(signal, actions[signal]);
    }
  }
  change_mask(SIG_UNBLOCK, bit_of(SIGSYS));
}

long set_signal_action(const Call& call) {
  const long signal = call.fd(0);
  if (signal < 1 || signal > kSignals || call.args[3] != sizeof(SignalSet)) return -EINVAL;
  Action old{};
  set_action(signal, nullptr, &old);
  if (old.handler == on_signal) old = actions[signal];
  if (call.args[1] != 0) {
    Action wanted{};
    if (!load(wanted, call.pointer(1))) return -EFAULT;
    if (signal == SIGKILL || signal == SIGSTOP) return -EINVAL;
    actions[signal] = wanted;
    if (const long result = install(signal, wanted); result != 0) return result;
  }
  return call.args[2] == 0 || store(call.pointer(2), old) ? 0 : -EFAULT;
}

Outcome set_signal_mask(const Call& call) {
  const auto* set = call.pointer<SignalSet>(1);
  if (set == nullptr || call.args[0] == SIG_UNBLOCK || call.args[3] != sizeof(SignalSet)) {
    return std::nullopt;
  }
  SignalSet wanted = 0;
  if (!load(wanted, set) || (wanted & bit_of(SIGSYS)) == 0) return std::nullopt;
  wanted &= ~bit_of(SIGSYS);
  return sys(SYS_rt_sigprocmask, call.args[0], &wanted, call.args[2], sizeof wanted);
}

void show_ignored_signals(bool shown) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGSYS}) {
    if (!actions[signal].is_ignored()) continue;
    shown ? set_action(signal, &actions[signal]) : install(signal, actions[signal]);
  }
}

SignalDeferral::SignalDeferral() {
  is_deferring.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

SignalDeferral::~SignalDeferral() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  is_deferring.store(false, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (deferred != 0) change_mask(SIG_UNBLOCK, deferred.exchange(0));
}

bool SignalDeferral::has_termination() {
  return (deferred & (bit_of(SIGINT) | bit_of(SIGTERM))) != 0;
}

}  // namespace bigdir::preload
