#include "base/interrupt.h"

#include <utility>

namespace bigdir {
namespace {

thread_local InterruptScope* innermost_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<Status()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

UninterruptibleScope::UninterruptibleScope() : outer_(std::exchange(innermost_scope, nullptr)) {}

UninterruptibleScope::~UninterruptibleScope() { innermost_scope = outer_; }

Status check_interrupt() {
  for (const InterruptScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    TRY(scope->check_());
  }
  return {};
}

}  // namespace bigdir
