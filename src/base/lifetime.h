#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <optional>

// A program's global or thread-local Volume is destroyed after the ordinary statics and
// thread-locals that it uses. These two stay usable for as long as any code runs.

namespace bigdir {

// For a static that is never destroyed.
template <class T>
class NoDestructor {
 public:
  NoDestructor() { new (storage_.data()) T(); }
  T& operator*() { return *std::launder(reinterpret_cast<T*>(storage_.data())); }
  T* operator->() { return &**this; }

 private:
  alignas(T) std::array<std::byte, sizeof(T)> storage_;
};

// A local variable that lends the thread's one T, so that its memory is reused from call to call.
// Once the thread has destroyed that, it holds a T of its own. Give each use its own type.
template <class T>
class ThreadScratch {
 public:
  ThreadScratch() : value_(is_gone_ ? own_.emplace() : kept()) {}
  ThreadScratch(const ThreadScratch&) = delete;
  ThreadScratch& operator=(const ThreadScratch&) = delete;

  T& operator*() { return value_; }
  T* operator->() { return &value_; }

 private:
  static T& kept() {
    struct Slot {
      ~Slot() { is_gone_ = true; }
      T value{};
    };
    thread_local Slot slot;
    return slot.value;
  }

  static inline thread_local bool is_gone_ = false;
  std::optional<T> own_;
  T& value_;
};

}  // namespace bigdir
