#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "base/check.h"

namespace bigdir {

// An errno value and, where a person may read it, one line that names the cause.
class Error {
 public:
  explicit Error(int code) : code_(code) {}
  Error(int code, std::string message);

  // The current errno, as "WHAT: reason".
  static Error from_errno(std::string_view what);
  // EIO for stored bytes that are not what they must be. Unlike a failure to read, that lasts.
  static Error damage(std::string message);
  // EIO for a failure after which nothing may be written: another writer has taken over, or the
  // host has lost bytes that it was to sync. Every other failure of storage may pass.
  static Error fatal(std::string message);
  // For a caller who has stopped waiting for storage. The same call may succeed later.
  static Error outage(int code, std::string message);

  int code() const { return code_; }
  bool is_damage() const { return kind_ == Kind::kDamage; }
  bool is_fatal() const { return kind_ == Kind::kFatal; }
  bool is_outage() const { return kind_ == Kind::kOutage; }
  // The line given, or else the system's text for the code.
  std::string message() const;
  // The same error, as "WHAT: message".
  Error within(std::string_view what) const;

 private:
  enum class Kind : uint8_t { kOther, kDamage, kFatal, kOutage };

  int code_;
  Kind kind_ = Kind::kOther;
  std::shared_ptr<const std::string> message_;
};

// A value or an Error. Pass errors up with TRY.
template <class T>
class [[nodiscard]] Result {
 public:
  template <class U = T>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}
  // A default value, to fill in where it lies. Copying a large one just after it was written field
  // by field stalls the processor for longer than the writing took.
  explicit Result(std::in_place_t /*tag*/) : state_(std::in_place_index<0>) {}

  bool ok() const { return state_.index() == 0; }
  // The errno value, or 0.
  int code() const { return ok() ? 0 : error().code(); }
  const Error& error() const { return CHECK(!ok()), *std::get_if<1>(&state_); }

  T& operator*() { return CHECK(ok()), *std::get_if<0>(&state_); }
  const T& operator*() const { return CHECK(ok()), *std::get_if<0>(&state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  T take() { return std::move(**this); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  bool ok() const { return !error_; }
  int code() const { return error_ ? error_->code() : 0; }
  const Error& error() const { return CHECK(error_.has_value()), *error_; }
  void take() const { CHECK(ok()); }

 private:
  std::optional<Error> error_;
};

// Success (`return {};`) or an Error.
using Status = Result<void>;

}  // namespace bigdir

// The value of a Result, or else a return of its Error from the enclosing function.
// NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `take` moves from the copy.
#define TRY(...) BIGDIR_TRY_AS(BIGDIR_JOIN(tried_, __COUNTER__), __VA_ARGS__)

#define BIGDIR_JOIN_EXPANDED(a, b) a##b
#define BIGDIR_JOIN(a, b) BIGDIR_JOIN_EXPANDED(a, b)
#define BIGDIR_TRY_AS(name, ...) \
  ({                             \
    auto name = (__VA_ARGS__);   \
    if (!name.ok()) [[unlikely]] \
      return name.error();       \
    name.take();                 \
  })
