// bigdir_fuzz --target=NAME [LIBFUZZER_FLAG...] CORPUS
// It first adds the target's seeds to CORPUS, if that is a directory.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "fuzz/targets.h"

namespace {

const bigdir::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const bigdir::fuzz::Target* target : bigdir::fuzz::kTargets) {
    if (*count > 1 && (*words)[1] == fmt::format("--target={}", target->name)) chosen = target;
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "the first argument must be --target=NAME; see fuzz/targets.h\n");
    std::exit(2);
  }
  const std::filesystem::path corpus = (*words)[*count - 1];
  for (int number = 0; const std::string& seed : chosen->seeds()) {
    if (is_directory(corpus)) std::ofstream(corpus / fmt::format("seed-{}", number++)) << seed;
  }
  bigdir::set_log_sink([](std::string_view line) {
    if (line.starts_with("internal error")) fmt::print(stderr, "{}\n", line);
  });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->run({data, size});
  return 0;
}
