#pragma once

#include <gmock/gmock.h>

#include "fs/conformance/operations/executors.h"
#include "fs/volume/clone/clerk.h"
#include "fs/volume/clone/clones.h"
#include "fs/volume/clone/sim_site.h"
#include "fs/volume/rig/sample.h"
#include "fs/volume/rig/sim_volume.h"
#include "support/expect.h"
#include "support/log_capture.h"

namespace bigdir::test {

// A volume of a site, open for writing, and short ways to change it.
struct Member : OpenVolume {
  Result<std::string> run(const Operation& operation) const {
    return FilesystemExecutor(*fs).run(operation);
  }
  void mkdir(const std::string& path) const;
  // Makes the file, if need be.
  void write(const std::string& path, const std::string& bytes, uint64_t offset = 0) const;
  std::string read(const std::string& path) const;
  void remove(const std::string& name) const;
  Ino ino(const std::string& path) const { return must(ino_at(*fs, path)); }
  void compact() const;
};

// Every path, with all that a merge must keep of it.
Tree describe_tree(LocalFilesystem& fs);

Result<Member> open_member(SimSite& site, const std::string& location, bool read_only = false);
// Opens it, calls `work`, and closes it.
void edit(SimSite& site, const std::string& location, absl::FunctionRef<void(Member&)> work);
Tree tree_at(SimSite& site, const std::string& location);
// Fails the test unless `check` finds nothing.
void expect_sound(SimSite& site, const std::string& location);
Recovered records_of(SimSite& site, const std::string& location);

// Starts with an empty volume at "/v".
class Family : public testing::TestWithParam<Medium> {
 protected:
  Family() { start_over(1); }

  void start_over(uint64_t seed);
  void clone(const std::string& location, const std::string& from = "/v") {
    must(make_clone(*site_, from, location, ""));
  }
  MergeReport merge(const std::string& location, Prefer prefer = Prefer::kNeither) {
    return must(merge_clone(*site_, location, "/v", {.prefer = prefer}));
  }
  void edit(const std::string& location, absl::FunctionRef<void(Member&)> work) {
    test::edit(*site_, location, work);
  }
  Tree tree(const std::string& location) { return tree_at(*site_, location); }
  std::string refusal_of(const std::string& location) {
    const Result<Member> opened = open_member(*site_, location, /*read_only=*/true);
    return opened.ok() ? "it opens" : opened.error().message();
  }

  const LogCapture log_;
  std::unique_ptr<SimSite> site_;
};

}  // namespace bigdir::test
