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

// A failure: its kind and, where a person may read it, one line that names the cause.
class Error {
 public:
  // Code decides by these. What POSIX defines, such as ENOENT, is kPosix with that errno value.
  enum Kind : uint8_t {
    kPosix,
    kNoInode,      // No inode has that number.
    kStale,        // Another machine has freed the segment, or changed where the path leads.
    kDamage,       // Stored bytes are wrong. Unlike a failure to read them, that lasts.
    kFatal,        // Nothing more may be written: another writer took over, or a sync failed.
    kOutage,       // Storage keeps failing, and the caller has stopped waiting. It may recover.
    kTimedOut,     // No answer came by the deadline.
    kInterrupted,  // The user asked to stop.
    kCancelled,    // The program no longer needs the result.
    kKernelOnly,   // The kernel caches what the call would change, so it must make the call.
    kRestart,      // The transaction must run again. It never leaves the store.
  };

  explicit Error(Kind kind, std::string_view message = {});
  // From an errno value, which gets the kind that it stands for.
  explicit Error(int code);
  Error(int code, std::string_view message);
  // The current errno, as "WHAT: reason".
  static Error from_errno(std::string_view what);
  // `code` is what a program is told: ENOSPC or EIO.
  static Error outage(int code, std::string_view message);

  template <class... Kinds>
  bool is(Kinds... kinds) const {
    return ((kind_ == kinds) || ...);
  }
  Kind kind() const { return kind_; }
  // Whether a wait was given up. To try another way would only wait again.
  bool gave_up() const { return is(kTimedOut, kInterrupted); }
  // The errno value for the kernel or a program. Several kinds share one.
  int code() const;
  bool has_message() const { return message_ != nullptr; }
  // The line given, or else the system's text for the code.
  std::string message() const;
  // The same error, as "WHAT: message".
  Error within(std::string_view what) const;

 private:
  Kind kind_;
  int code_ = 0;  // For kPosix and kOutage.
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
  // Whether it is an error of one of these kinds.
  template <class... Kinds>
  bool is(Kinds... kinds) const {
    return !ok() && error().is(kinds...);
  }
  bool gave_up() const { return !ok() && error().gave_up(); }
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
  template <class... Kinds>
  bool is(Kinds... kinds) const {
    return !ok() && error().is(kinds...);
  }
  bool gave_up() const { return !ok() && error().gave_up(); }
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
