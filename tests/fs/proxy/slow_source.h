#pragma once

#include <gmock/gmock.h>

#include "fs/change_event.h"
#include "fs/conformance/operations/files.h"
#include "fs/proxy/fault_injector.h"
#include "fs/proxy/proxy_filesystem.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/scratch_dir.h"

namespace bigdir::test {

using namespace std::chrono_literals;

class ChangeRecorder final : public ChangeSubscriber {
 public:
  void on_change(const ChangeEvent& event) override {
    for (const Change& change : event.changes) {
      if (change.kind == Change::Kind::kContents) contents.push_back(change.ino);
      if (change.kind == Change::Kind::kEntryStale) expired.emplace_back(change.name);
      if (change.kind == Change::Kind::kEntryEvicted) released.emplace_back(change.name);
    }
  }

  std::vector<Ino> contents;
  std::vector<std::string> expired, released;
};

// The working directory is the source, so what a test does to it directly is what another machine
// does. The helpers go through the filesystem by path, as the kernel would, and never forget.
class SlowSource : public testing::Test {
 protected:
  using Names = std::vector<std::string>;
  static constexpr Duration kStale = 1h;

  void TearDown() override;

  // Starts afresh with `options_`, and with the counts at zero.
  void mount();
  proxy::ProxyFilesystem& fs() { return *fs_; }
  // Both wait for all background work.
  static bool becomes_idle(proxy::ProxyState& state);
  void wait_until_idle();
  void expire() { clock_.sleep(options_.stale); }
  uint64_t counter(const std::string& name);

  // On the source. The files are named by `file_name`, and each holds its own path.
  static void put_files(const std::string& directory, int count);
  static std::string file_name(int number);
  static std::string on_source(const std::string& path);
  static int open_descriptors();

  Result<Attr> stat(std::string_view path);
  Ino ino(std::string_view path) { return must(stat(path)).ino; }
  Names list(std::string_view path);
  std::unique_ptr<OpenFile> open(std::string_view path, int flags);
  static std::string read_all(OpenFile& file);
  std::string read(std::string_view path) { return read_all(*open(path, O_RDONLY)); }
  // Mounts over eight new files, and returns the name of one whose contents were fetched ahead.
  std::string mount_with_cached_file();
  void create(std::string_view name, std::string_view contents = "");
  void rename(std::string_view from, std::string_view to);

  const ScratchDir scratch_;
  FakeEnvironment clock_;
  FaultInjector faults_{clock_};
  ChangeRecorder changes_;
  ProxyOptions options_{.stale = kStale, .threads = 4};

 private:
  std::unique_ptr<proxy::ProxyFilesystem> fs_;
};

}  // namespace bigdir::test
