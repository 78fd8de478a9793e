#pragma once

#include "fs/conformance/operations/operation.h"
#include "fs/local_filesystem.h"

namespace bigdir::test {

// Shows the number of the present operation as the time, so that a volume and its model stamp their
// files alike, and no two states look the same.
class OperationClock final : public Environment {
 public:
  void set(uint64_t operation) { operation_ = operation; }

  Time now() override { return {kClockTimesStart + static_cast<int64_t>(operation_), 1}; }
  Duration uptime() override { return {}; }
  void sleep(Duration /*duration*/) override {}
  uint64_t random() override { return 1; }

 private:
  uint64_t operation_ = 0;
};

// A filesystem in RAM that knows every state that it has been in. State 0 is the empty one.
class Model {
 public:
  // With that quota on its root.
  explicit Model(const Quota& quota);

  // `number` is for the clock. The operation must outlive the model.
  Result<std::string> run(const Operation& operation, uint64_t number);
  size_t newest() const { return states_.size() - 1; }
  uint64_t digest(size_t state) const { return states_[state].digest; }
  // The newest state from `first` to `last` that has this digest.
  std::optional<size_t> find(uint64_t digest, size_t first, size_t last) const;
  // Forgets the later states, as a crash does.
  void roll_back_to(size_t state);
  // Adds a state that is like an earlier one, except that no inode number is used again.
  void return_to(size_t state);

 private:
  struct State {
    const Operation* operation;
    uint64_t number;
    uint64_t digest;
    size_t like = 0;  // Without an operation: the state that it returned to.
    uint64_t skipped_inos = 0;
  };

  void rebuild(size_t state);
  // It leaves `fs_` to be rebuilt.
  Ino next_ino_in(size_t state);
  Ino use_up_ino();
  Result<std::string> apply(const Operation& operation, uint64_t number);

  const Quota quota_;
  OperationClock clock_;
  std::unique_ptr<LocalFilesystem> fs_;
  std::vector<State> states_;
};

}  // namespace bigdir::test
