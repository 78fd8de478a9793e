#include "trust/harness/model.h"

#include "fs/conformance/operations/executors.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "trust/harness/digest.h"

namespace bigdir::test {

Model::Model() {
  start_afresh();
  states_.push_back({nullptr, 0, *digest_of(*fs_)});
}

void Model::start_afresh() {
  clock_.set(0);
  fs_ = open_posix(open_memory({}, clock_), {.xattrs = true}, clock_).take();
}

Result<std::string> Model::apply(const Operation& operation, uint64_t number) {
  clock_.set(number);
  return FilesystemExecutor(*fs_).run(operation);
}

Result<std::string> Model::run(const Operation& operation, uint64_t number) {
  Result<std::string> result = apply(operation, number);
  if (result.ok() && operation.verb < Verb::kSync) {
    states_.push_back({&operation, number, *digest_of(*fs_)});
  }
  return result;
}

std::optional<size_t> Model::find(uint64_t digest, size_t first, size_t last) const {
  for (size_t state = std::min(last, newest()) + 1; state-- > first;) {
    if (states_[state].digest == digest) return state;
  }
  return std::nullopt;
}

void Model::roll_back_to(size_t state) {
  if (state == newest()) return;
  states_.resize(state + 1);
  start_afresh();
  for (const State& step : std::span(states_).subspan(1))
    apply(*step.operation, step.number).take();
}

}  // namespace bigdir::test
