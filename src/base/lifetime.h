#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <optional>

// A program's global or thread-local Volume is destroyed after the ordinary statics and
// thread-locals that it uses. These two helpers stay usable during that destruction.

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

// A local handle to a thread-local T, whose memory is reused from call to call. After the thread
// has destroyed that T, the handle falls back to a private one. Give each use its own type.
template <class T>
class ThreadScratch {
 public:
  ThreadScratch() : value_(is_destroyed_ ? own_.emplace() : shared()) {}
  ThreadScratch(const ThreadScratch&) = delete;
  ThreadScratch& operator=(const ThreadScratch&) = delete;

  T& operator*() { return value_; }
  T* operator->() { return &value_; }

 private:
  static T& shared() {
    struct Slot {
      ~Slot() { is_destroyed_ = true; }
      T value{};
    };
    thread_local Slot slot;
    return slot.value;
  }

  static inline thread_local bool is_destroyed_ = false;
  std::optional<T> own_;
  T& value_;
};

}  // namespace bigdir
