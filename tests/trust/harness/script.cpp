#include "trust/harness/script.h"

#include <fmt/core.h>

#include <array>
#include <random>

#include "fs/conformance/operations/generator.h"

namespace bigdir::test {
namespace {

using enum Step::Kind;

Step doing(Operation operation) { return {kOperation, std::move(operation)}; }
Step making(std::string path, uint32_t type = S_IFREG) {
  return doing({.verb = Verb::kMake, .path = std::move(path), .mode = type | 0755});
}
Step writing(std::string path, uint64_t offset, size_t length, char filler) {
  return doing({.verb = Verb::kWrite,
                .path = std::move(path),
                .bytes = std::string(length, filler),
                .offset = offset});
}
Step unlinking(std::string path) { return doing({.verb = Verb::kUnlink, .path = std::move(path)}); }

// Fills a directory and empties it again, so that its index is stored, merged, purged and dropped.
class Churn {
 public:
  void add_steps(std::mt19937_64& random, Script& script) {
    if (names_.empty()) most_ = 4 + random() % 60;
    if (names_.empty() || names_.size() >= most_) growing_ = names_.empty();
    if (names_.empty() || (random() % 8 != 0) == growing_) {
      names_.push_back(fmt::format("churn/{}", made_++));
      script.push_back(making(names_.back()));
      if (random() % 4 == 0) script.push_back(writing(names_.back(), 0, random() % 5000, 'c'));
      return;
    }
    std::swap(names_.back(), names_[random() % names_.size()]);
    script.push_back(unlinking(names_.back()));
    names_.pop_back();
  }

 private:
  std::vector<std::string> names_;
  uint64_t made_ = 0;
  size_t most_ = 0;
  bool growing_ = true;
};

void add_events(std::mt19937_64& random, Script& script) {
  constexpr std::pair<Step::Kind, uint64_t> kOdds[] = {
      {kTick, 6},           {kCheckpoint, 40}, {kCompact, 150}, {kSnapshot, 150},
      {kDropSnapshot, 100}, {kRemount, 150},   {kKill, 150},    {kPowerCut, 100}};
  for (const auto& [kind, odds] : kOdds) {
    if (random() % odds == 0) script.push_back({kind});
  }
  // Long enough for the volume to count as idle, and be cleaned.
  if (random() % 60 == 0) script.insert(script.end(), 12, {kTick});
}

const Script& short_script_alphabet() {
  constexpr uint32_t kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  static const Script alphabet = {
      making("dir/new"),
      making("sub", S_IFDIR),
      doing({.verb = Verb::kMake, .path = "soft", .bytes = "one", .mode = S_IFLNK}),
      doing({.verb = Verb::kLink, .path = "one", .other = "dir/hard"}),
      unlinking("one"),
      unlinking("dir/two"),
      doing({.verb = Verb::kRmdir, .path = "dir"}),
      doing({.verb = Verb::kRename, .path = "dir/new", .other = "one"}),
      doing({.verb = Verb::kRename, .path = "dir", .other = "sub"}),
      doing({.verb = Verb::kRename,
             .path = "one",
             .other = "dir/two",
             .rename_mode = RenameMode::kExchange}),
      writing("dir/new", 0, 5000, 'n'),
      writing("one", 4000, 200, 'o'),
      writing("one", 9000, 40'000, 'a'),
      doing({.verb = Verb::kTruncate, .path = "one", .length = 100}),
      doing(
          {.verb = Verb::kFallocate, .path = "one", .offset = 10, .length = 8500, .mode = kPunch}),
      doing({.verb = Verb::kChmod, .path = "one", .mode = 0600}),
      doing({.verb = Verb::kSetXattr, .path = "one", .other = "user.a", .bytes = "value"}),
      doing({.verb = Verb::kSync}),
      {kHold, {.path = "one"}},
      {kCheckpoint},
      {kSnapshot},
  };
  return alphabet;
}

}  // namespace

std::string describe(const Step& step) {
  constexpr std::array kNames = {"",        "hold",     "tick",          "checkpoint", "compact",
                                 "mend",    "snapshot", "drop snapshot", "roll back",  "back up",
                                 "remount", "kill",     "power cut"};
  return step.kind == kOperation ? describe(step.operation) : kNames[raw(step.kind)];
}

Script random_script(uint64_t seed, size_t operations, size_t max_write_bytes) {
  std::mt19937_64 random(seed);
  Script script{making("churn", S_IFDIR)};
  Churn churn;
  for (Operation& operation : random_operations(
           {.seed = seed, .operations = operations, .max_write_bytes = max_write_bytes})) {
    if (operation.verb == Verb::kUnlink || operation.verb == Verb::kRmdir) {
      script.push_back({kHold, operation});
    }
    script.push_back(doing(std::move(operation)));
    if (random() % 2 == 0) churn.add_steps(random, script);
    add_events(random, script);
  }
  return script;
}

Script with_snapshots_in_use(uint64_t seed, Script script) {
  constexpr std::array kRound = {kSnapshot, kBackUp, kRollBack, kBackUp, kSnapshot, kDropSnapshot};
  std::mt19937_64 random(seed);
  Script mixed;
  size_t added = 0;
  for (Step& step : script) {
    if (step.kind != kHold) mixed.push_back(std::move(step));
    if (random() % 10 == 0) mixed.push_back({kRound[added++ % kRound.size()]});
  }
  return mixed;
}

Script short_script_setup() {
  return {making("one"),     writing("one", 0, 9000, '1'),    making("dir", S_IFDIR),
          making("dir/two"), writing("dir/two", 0, 100, '2'), {kCheckpoint}};
}

uint64_t short_script_count(int length) {
  return length == 0 ? 1 : 1 + short_script_alphabet().size() * short_script_count(length - 1);
}

Script short_script(uint64_t number) {
  const Script& alphabet = short_script_alphabet();
  Script script;
  for (; number > 0; number = (number - 1) / alphabet.size()) {
    script.push_back(alphabet[(number - 1) % alphabet.size()]);
  }
  return script;
}

}  // namespace bigdir::test
