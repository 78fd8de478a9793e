#pragma once

namespace bigdir {

// Is told when the current thread blocks and resumes. The FUSE server runs one thread while that is
// fastest, and uses this to wake another only while the first is blocked.
class BlockingObserver {
 public:
  virtual ~BlockingObserver() = default;
  virtual void blocking_begins() = 0;
  virtual void blocking_ends() = 0;

  static inline thread_local BlockingObserver* current = nullptr;
};

// Put one around anything that may block: I/O, a sleep, a wait for a thread. Scopes may nest.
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
