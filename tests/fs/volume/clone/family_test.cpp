#include "fs/volume/clone/family_test.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "fs/conformance/operations/files.h"
#include "fs/posix/posix.h"
#include "fs/volume/check/check.h"

namespace bigdir::test {
namespace {

void describe_below(LocalFilesystem& fs, const Attr& attr, const std::string& path, Tree& tree) {
  const Caller caller = Caller::checked().counting_lookups(false);
  std::string line =
      fmt::format("{} {:o} {}", attr.is_directory() ? 'd' : 'f', attr.mode, attr.uid);
  for (const Xattr& xattr : must(fs.get_xattrs(caller, attr.ino)))
    line += " " + xattr.name + "=" + xattr.value;
  if (!attr.is_directory()) {
    const std::string bytes =
        must(S_ISLNK(attr.mode) ? fs.read_link(attr.ino) : read_file(fs, attr.ino, 0, attr.size));
    line += fmt::format(" {} bytes {:x} at {}.{}", attr.size, checksum(bytes), attr.mtime.seconds,
                        attr.mtime.nanoseconds);
  }
  tree[path] = line;
  if (!attr.is_directory()) return;
  for (const std::string& name : must(names_in(fs, attr.ino)))
    describe_below(fs, must(fs.lookup(caller, attr.ino, name)), path + "/" + name, tree);
}

Result<std::unique_ptr<Backend>> open_whole(SimSite& site, const std::string& location,
                                            OpenMode mode) {
  return add_ancestors(site, TRY(site.open(location, mode, nullptr)), location);
}

}  // namespace

void Member::mkdir(const std::string& path) const {
  must(run({.verb = Verb::kMake, .path = path, .mode = S_IFDIR | 0755}));
}

void Member::write(const std::string& path, const std::string& bytes, uint64_t offset) const {
  (void)run({.verb = Verb::kMake, .path = path, .mode = S_IFREG | 0644});
  must(run({.verb = Verb::kWrite, .path = path, .bytes = bytes, .offset = offset}));
}

std::string Member::read(const std::string& path) const {
  return must(run({.verb = Verb::kRead, .path = path, .length = 4 * kMiB}));
}

void Member::remove(const std::string& name) const {
  must(fs->remove(Caller::checked(), kRootIno, name, {.reach = Reach::kTree}));
}

void Member::compact() const {
  must(fs->reclaim([](uint64_t /*files*/) { return Status(); }));
  must(volume->maintenance().compact([](uint64_t /*moved_bytes*/) { return true; }));
}

Tree describe_tree(LocalFilesystem& fs) {
  Tree tree;
  describe_below(fs, must(fs.get_attr(kRootIno)), "", tree);
  return tree;
}

Result<Member> open_member(SimSite& site, const std::string& location, bool read_only) {
  VolumeOptions options = tiny_options();
  options.read_only = read_only;
  auto backend =
      TRY(open_whole(site, location, read_only ? OpenMode::kSnapshot : OpenMode::kWrite));
  auto volume = TRY(open_volume(std::move(backend), options, site.environment()));
  Volume* const borrowed = volume.get();
  return Member{{TRY(open_posix(std::move(volume), {}, site.environment())), borrowed}};
}

void edit(SimSite& site, const std::string& location, absl::FunctionRef<void(Member&)> work) {
  Member member = must(open_member(site, location));
  work(member);
  must(member.fs->close());
}

Tree tree_at(SimSite& site, const std::string& location) {
  return describe_tree(*must(open_member(site, location, /*read_only=*/true)).fs);
}

void expect_sound(SimSite& site, const std::string& location) {
  const Report report = must(check_volume(*must(open_whole(site, location, OpenMode::kSnapshot))));
  for (const Problem& problem : report.problems)
    ADD_FAILURE() << location << " " << problem.snapshot << problem.path << ": " << problem.message;
}

Recovered records_of(SimSite& site, const std::string& location) {
  return must(read_usage_table(*must(site.open(location, OpenMode::kSnapshot, nullptr))));
}

void Family::start_over(uint64_t seed) {
  site_ = std::make_unique<SimSite>(GetParam(), seed);
  must(create_volume(*must(site_->create("/v", nullptr)), kTinyVolume, site_->environment()));
  edit("/v", [](Member& /*volume*/) {});
}

INSTANTIATE_TEST_SUITE_P(, Family, testing::Values(Medium::kFile, Medium::kBucket),
                         [](const testing::TestParamInfo<Medium>& medium) {
                           return medium.param == Medium::kFile ? "File" : "Bucket";
                         });

}  // namespace bigdir::test
