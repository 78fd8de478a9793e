#pragma once

namespace bigdir {

// Hears when the current thread starts and stops waiting. The FUSE server uses this to answer from
// one thread while that is fastest, and to bring in another only while the first is held up.
class BlockingObserver {
 public:
  virtual ~BlockingObserver() = default;
  virtual void blocking_begins() = 0;
  virtual void blocking_ends() = 0;

  static inline thread_local BlockingObserver* current = nullptr;
};

// Put one around anything that may wait: I/O, a sleep, another thread's work. Scopes may nest.
class BlockingScope {
 public:
  BlockingScope() : observer_(BlockingObserver::current) {
    BlockingObserver::current = nullptr;
    if (observer_ != nullptr) observer_->blocking_begins();
  }
  ~BlockingScope() {
    if (observer_ != nullptr) observer_->blocking_ends();
    BlockingObserver::current = observer_;
  }
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;

 private:
  BlockingObserver* observer_;
};

}  // namespace bigdir
