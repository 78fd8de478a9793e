#include "trust/harness/model.h"

#include <fcntl.h>

#include "fs/conformance/operations/executors.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "trust/harness/digest.h"

namespace bigdir::test {

Model::Model(const Quota& quota) : quota_(quota) {
  rebuild(0);
  states_.push_back({nullptr, 0, *digest_of(*fs_)});
}

void Model::rebuild(size_t state) {
  std::vector<const State*> way;  // Backwards.
  for (; state > 0; state = way.back()->operation != nullptr ? state - 1 : way.back()->like)
    way.push_back(&states_[state]);

  clock_.set(0);
  fs_ = open_posix(open_memory({}, clock_), {.xattrs = true}, clock_).take();
  const auto set_quota = [&](const Quota& quota) {
    if (quota_ != Quota()) fs_->set_quota({}, kRootIno, {quota.bytes, quota.inodes}).take();
  };
  set_quota(quota_);
  for (auto step = way.rbegin(); step != way.rend(); ++step) {
    if ((*step)->operation != nullptr) {
      apply(*(*step)->operation, (*step)->number).take();
      continue;
    }
    set_quota({});
    for (uint64_t i = 0; i < (*step)->skipped_inos; ++i) use_up_ino();
    set_quota(quota_);
  }
}

Ino Model::next_ino_in(size_t state) {
  rebuild(state);
  (void)fs_->set_quota({}, kRootIno, {Quota::kNoLimit, Quota::kNoLimit});
  return use_up_ino();
}

// A file that never has a name changes nothing else.
Ino Model::use_up_ino() {
  const Ino ino = fs_->create({}, {kRootIno}, {0600}, O_TMPFILE).take().attr.ino;
  fs_->forget(ino, 1);
  return ino;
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
  rebuild(state);
}

void Model::return_to(size_t state) {
  const uint64_t skipped_inos = raw(next_ino_in(newest())) - raw(next_ino_in(state));
  states_.push_back({nullptr, 0, digest(state), state, skipped_inos});
  rebuild(newest());
}

}  // namespace bigdir::test
