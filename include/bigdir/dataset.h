#pragma once

// The files of a tree as the samples of a training set. The rules of bigdir.h hold here too.

#include "bigdir/bigdir.h"

namespace bigdir {
inline namespace v2 {

struct Sample {
  std::string path;  // The data set's path, and then the file's below it.
  std::string bytes;
};

struct DatasetOptions {
  // Only files whose last name matches one of these are samples, if any is given: "*.jpg".
  std::vector<std::string> patterns = {};
  // From Dataset::state in another process, to see exactly what that sees.
  std::string state = {};
};

// Numbers everything below a directory that is no directory itself: level by level, and in listing
// order within each. Symbolic links are followed when they are read.
//
// It sees one state of the volume throughout, also after a fork, and gives ESTALE if a writer has
// freed that. Any thread may call, and copies share one opening.
class Dataset {
 public:
  explicit Dataset(const std::string& location, std::string_view path = "",
                   const DatasetOptions& which = {}, const Options& options = {});

  uint64_t size() const;
  // ERANGE from `size` on.
  Sample read(uint64_t index) const;
  // The same, reusing the memory of `into`.
  void read(uint64_t index, Sample& into) const;
  // Slow storage is asked for many at once. The first that fails is thrown.
  std::vector<Sample> read_many(std::span<const uint64_t> indices) const;

  // Empty for a snapshot, which stands still by itself.
  const std::string& state() const;
  void close();

  struct State;

 private:
  friend class Loader;
  const std::shared_ptr<State>& opened() const;

  std::shared_ptr<State> state_;
};

// The same options give the same order, on any machine.
struct LoaderOptions {
  bool shuffle = true;
  uint64_t seed = 0;
  uint64_t epoch = 0;
  // The ranks' shares differ by at most one sample. With `drop_last` they are equal, and fewer than
  // `ranks` samples are left out.
  uint64_t rank = 0;
  uint64_t ranks = 1;
  bool drop_last = false;
  // A rank's share is cut into batches, which its workers deliver in turn. Only the last is short.
  uint64_t worker = 0;
  uint64_t workers = 1;
  uint64_t batch_size = 1;
  // About how much is shuffled together. A loader holds twice that.
  uint64_t window_bytes = uint64_t{128} << 20;
  // The position to begin at, from Loader::position.
  uint64_t start = 0;
};

struct SampleView {
  uint64_t index = 0;
  std::string_view path;
  std::string_view bytes;
};

// One worker's share of one epoch. Together the shares hold each sample exactly once. Its threads
// read ahead in large stretches, so a child of fork gets EBADF. One thread at a time.
class Loader {
 public:
  explicit Loader(const Dataset& dataset, const LoaderOptions& options = {});
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // Valid until the next call. Null at the end. After a sample has thrown, the next call goes on
  // past it, but after EINTR and ETIMEDOUT it tries the same again.
  const SampleView* next();
  // Whether `next` will return without waiting.
  bool is_ready() const;
  // Of the whole share, and how much of it lies behind.
  uint64_t size() const;
  uint64_t position() const;

 private:
  class State;
  struct Delete {
    void operator()(State* state) const;
  };
  State& state() const;

  std::unique_ptr<State, Delete> state_;
};

}  // namespace v2
}  // namespace bigdir
