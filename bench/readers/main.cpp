// Warm random stats and reads through the C++ library, from one thread and from two.

#include <thread>
#include <vector>

#include "bigdir/bigdir.h"
#include "workload.h"

namespace bigdir::bench {
namespace {

constexpr size_t kFileBytes = 1000;

void make_volume(const std::string& path, uint64_t files) {
  Volume volume(path, Mode::kCreate, {.umask = 022});
  std::string bytes(kFileBytes, '\0');
  for (uint64_t number = 0; number < files; ++number) {
    fill(bytes, number);
    volume.write(FileName(number).view(), bytes);
  }
  volume.close();
}

// Each thread visits every file once, from a start of its own. `size_of` takes a file's name.
template <class SizeOf>
double rate(uint64_t threads, uint64_t files, SizeOf size_of) {
  const Stopwatch watch;
  std::vector<std::jthread> running;
  for (uint64_t thread = 0; thread < threads; ++thread) {
    running.emplace_back([=] {
      for (uint64_t step = 0; step < files; ++step) {
        const FileName name(scattered(step + thread * files / threads, files));
        CHECK(size_of(name.view()) == kFileBytes);
      }
    });
  }
  running.clear();
  return watch.rate(threads * files);
}

template <class SizeOf>
void measure(std::string_view work, uint64_t files, SizeOf size_of) {
  rate(1, files, size_of);  // Warms the caches.
  for (const uint64_t threads : {1, 2}) {
    print_figure(fmt::format("{}_{}", work, threads), rate(threads, files, size_of));
  }
}

Status run(int argc, char** argv) {
  if (argc != 3) return Error(EINVAL, "usage: readers PATH FILES");
  const uint64_t files = std::stoull(argv[2]);
  make_volume(argv[1], files);
  for (const Mode mode : {Mode::kRead, Mode::kWrite}) {
    const Volume volume(argv[1], mode);
    const std::string prefix = mode == Mode::kRead ? "reader_" : "writer_";
    measure(prefix + "stats", files,
            [&](std::string_view name) -> size_t { return volume.stat(name).st_size; });
    measure(prefix + "reads", files,
            [&](std::string_view name) { return volume.read(name).size(); });
  }
  return {};
}

}  // namespace
}  // namespace bigdir::bench

int main(int argc, char** argv) { return bigdir::bench::exit_code(bigdir::bench::run(argc, argv)); }
