#include "base/result.h"

#include <fmt/core.h>

#include <cstdlib>
#include <system_error>

#include "base/log.h"

namespace bigdir {

Error::Error(int code, std::string message)
    : code_(code), message_(std::make_shared<const std::string>(std::move(message))) {}

Error Error::from_errno(std::string_view what) { return Error(errno).within(what); }

Error Error::damage(std::string message) {
  Error error(EIO, std::move(message));
  error.kind_ = Kind::kDamage;
  return error;
}

Error Error::fatal(std::string message) {
  Error error(EIO, std::move(message));
  error.kind_ = Kind::kFatal;
  return error;
}

Error Error::outage(int code, std::string message) {
  Error error(code, std::move(message));
  error.kind_ = Kind::kOutage;
  return error;
}

std::string Error::message() const {
  return message_ ? *message_ : std::generic_category().message(code_);
}

Error Error::within(std::string_view what) const {
  Error error(code_, fmt::format("{}: {}", what, message()));
  error.kind_ = kind_;
  return error;
}

void check_failed(const char* condition, const char* file, int line) {
  log_line(fmt::format("internal error at {}:{}: expected {}", file, line, condition));
  std::abort();
}

}  // namespace bigdir
