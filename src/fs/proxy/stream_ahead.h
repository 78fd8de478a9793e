#pragma once

#include "base/thread_pool.h"
#include "fs/proxy/source_fs.h"

namespace bigdir::proxy {

// Keeps many requests in flight for a file that is read from start to end. It only advises the
// source's client, whose page cache holds the bytes and keeps them coherent. Any thread may call.
class StreamAhead : public std::enable_shared_from_this<StreamAhead> {
 public:
  explicit StreamAhead(ThreadPool& pool) : pool_(pool) {}

  void on_read(const std::shared_ptr<SourceFile>& file, uint64_t offset, uint64_t length,
               uint64_t file_bytes) EXCLUDES(mutex_);
  // Lets go of the file soon.
  void stop() EXCLUDES(mutex_);

 private:
  void advise(SourceFile& file) EXCLUDES(mutex_);

  ThreadPool& pool_;
  Mutex mutex_;
  uint64_t expected_ GUARDED_BY(mutex_) = 0;
  uint64_t run_bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t advised_ GUARDED_BY(mutex_) = 0;
  uint64_t wanted_ GUARDED_BY(mutex_) = 0;
  bool advising_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir::proxy
