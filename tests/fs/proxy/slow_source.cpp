#include "fs/proxy/slow_source.h"

#include <fmt/core.h>

namespace bigdir::test {

void SlowSource::TearDown() {
  faults_.heal();
  if (fs_) wait_until_idle();
}

void SlowSource::mount() {
  TearDown();
  fs_ = must(proxy::ProxyFilesystem::connect(".", options_, faults_, clock_));
  faults_.reset_counts();
}

bool SlowSource::becomes_idle(proxy::ProxyState& state) {
  const auto submitted = [&] {
    return state.prefetch_pool.submitted() + state.request_pool.submitted();
  };
  // Each pool submits work to the other.
  while (true) {
    const uint64_t before = submitted();
    if (!state.prefetch_pool.wait_until_idle(30s) || !state.request_pool.wait_until_idle(30s)) {
      return false;
    }
    if (submitted() == before) return true;
  }
}

void SlowSource::wait_until_idle() { ASSERT_TRUE(becomes_idle(fs().state())); }

uint64_t SlowSource::counter(const std::string& name) {
  Stats stats;
  fs().report(stats);
  return stats.at(name);
}

std::string SlowSource::file_name(int number) { return fmt::format("file{:05}", number); }

void SlowSource::put_files(const std::string& directory, int count) {
  for (int number = 0; number < count; ++number) {
    const std::string path = directory + "/" + file_name(number);
    put_file(path, path);
  }
}

std::string SlowSource::on_source(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

int SlowSource::open_descriptors() {
  return static_cast<int>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

Result<Attr> SlowSource::stat(std::string_view path) {
  if (path.empty()) return fs().get_attr(kRootIno);
  Attr attr{.ino = kRootIno};
  for (const std::filesystem::path& step : std::filesystem::path(path)) {
    attr = TRY(fs().lookup({}, attr.ino, step.native()));
  }
  return attr;
}

SlowSource::Names SlowSource::list(std::string_view path) {
  return must(names_in(fs(), path.empty() ? kRootIno : ino(path)));
}

std::unique_ptr<OpenFile> SlowSource::open(std::string_view path, int flags) {
  return must(fs().open({}, ino(path), flags));
}

std::string SlowSource::read_all(OpenFile& file) {
  std::string bytes(4096, '\0');
  bytes.resize(must(file.read(0, bytes)));
  return bytes;
}

std::string SlowSource::mount_with_cached_file() {
  put_files(".", 8);
  mount();
  const Names names = list("");
  for (int index = 0; index < 5; ++index) read(names[index]);
  wait_until_idle();
  faults_.reset_counts();
  return names[6];
}

void SlowSource::create(std::string_view name, std::string_view contents) {
  const CreatedFile created = must(fs().create({}, {kRootIno, name}, {0644}, O_WRONLY | O_EXCL));
  must(created.file->write(0, contents));
}

void SlowSource::rename(std::string_view from, std::string_view to) {
  must(fs().rename({}, {kRootIno, from, kRootIno, to}));
}

}  // namespace bigdir::test
