#pragma once

#include <sys/socket.h>

#include <string>
#include <type_traits>

#include "fs/conformance/operations/operation.h"

namespace bigdir::test {

// One end of a stream socket between two programs of one build. Each call is false at its end.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  template <class... Values>
  bool send(const Values&... values) {
    std::string bytes;
    (append(bytes, values), ...);
    return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  template <class... Values>
  bool receive(Values&... values) {
    return (take(values) && ...);
  }

  bool send_operation(const Operation& operation) {
    return with_fields(operation, [&](const auto&... fields) { return send(fields...); });
  }

  bool receive_operation(Operation& operation) {
    return with_fields(operation, [&](auto&... fields) { return receive(fields...); });
  }

 private:
  // A structured binding stops compiling when Operation gains a field.
  static bool with_fields(auto& operation, const auto& use) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s] = operation;
    return use(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s);
  }

  template <class Value>
  static void append(std::string& bytes, const Value& value) {
    static_assert(std::is_trivially_copyable_v<Value>);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  static void append(std::string& bytes, const std::string& text) {
    append(bytes, text.size());
    bytes += text;
  }

  bool take_bytes(void* into, size_t size) const {
    return size == 0 || ::recv(socket_, into, size, MSG_WAITALL) == static_cast<ssize_t>(size);
  }

  bool take(auto& value) const { return take_bytes(&value, sizeof value); }

  bool take(std::string& text) const {
    size_t size = 0;
    if (!take(size)) return false;
    text.resize(size);
    return take_bytes(text.data(), size);
  }

  const int socket_;
};

}  // namespace bigdir::test
