#include "base/result.h"

#include <fmt/core.h>

#include <cstdlib>
#include <system_error>

#include "base/log.h"

namespace bigdir {
namespace {

Error::Kind kind_of_errno(int code) {
  switch (code) {
    case ESTALE:
      return Error::kStale;
    case ETIMEDOUT:
      return Error::kTimedOut;
    case EINTR:
      return Error::kInterrupted;
    case ECANCELED:
      return Error::kCancelled;
    default:
      return Error::kPosix;
  }
}

}  // namespace

Error::Error(Kind kind, std::string_view message)
    : kind_(kind), message_(message.empty() ? nullptr : std::make_shared<std::string>(message)) {}

Error::Error(int code) : kind_(kind_of_errno(code)), code_(code) {}

Error::Error(int code, std::string_view message) : Error(kind_of_errno(code), message) {
  code_ = code;
}

Error Error::from_errno(std::string_view what) { return Error(errno).within(what); }

Error Error::outage(int code, std::string_view message) {
  Error error(kOutage, message);
  error.code_ = code;
  return error;
}

int Error::code() const {
  switch (kind_) {
    case kPosix:
    case kOutage:
      return code_;
    case kNoInode:
    case kStale:
      return ESTALE;
    case kTimedOut:
      return ETIMEDOUT;
    case kInterrupted:
      return EINTR;
    case kCancelled:
      return ECANCELED;
    case kKernelOnly:
      return EBUSY;
    case kRestart:
      return ERESTART;
    case kDamage:
    case kFatal:
      break;
  }
  return EIO;
}

std::string Error::message() const {
  return message_ ? *message_ : std::generic_category().message(code());
}

Error Error::within(std::string_view what) const {
  Error error = *this;
  error.message_ = std::make_shared<std::string>(fmt::format("{}: {}", what, message()));
  return error;
}

void check_failed(const char* condition, const char* file, int line) {
  log_line(fmt::format("internal error at {}:{}: expected {}", file, line, condition));
  std::abort();
}

}  // namespace bigdir
