#include "fs/volume/diff.h"

#include <fmt/core.h>

#include "fs/conformance/operations/generator.h"
#include "fs/volume/restore.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class SinceASnapshot : public VolumeTest {
 protected:
  void SetUp() override { create(); }

  void run(const Operation& operation) { must(FilesystemExecutor(fs()).run(operation)); }
  void add_directories(std::initializer_list<const char*> paths) {
    for (const char* path : paths) run({.verb = Verb::kMake, .path = path, .mode = S_IFDIR | 0755});
  }
  void add_files(std::initializer_list<const char*> paths) {
    for (const char* path : paths) {
      run({.verb = Verb::kMake, .path = path, .mode = S_IFREG | 0644});
      write(path, path);
    }
  }
  void write(const std::string& path, const std::string& bytes) {
    run({.verb = Verb::kWrite, .path = path, .bytes = bytes});
  }
  void snapshot(const std::string& name) {
    must(open_.volume->snapshots().create(name));
    environment_.sleep(std::chrono::seconds(1));
  }

  // Leaves it unmounted, with the last changes in its log.
  void kill() {
    must(fs().sync(kRootIno));
    open_ = {};
  }
  Status visit_changes(const std::string& from, const std::string& to, PathChangeVisitor visit) {
    return diff_volume(*must(read_sim_backend(*disk_)), from, to, options_, environment_, visit);
  }
  std::vector<std::string> diff(const std::string& from, const std::string& to = "") {
    std::vector<std::string> lines;
    must(visit_changes(from, to, [&](const PathChange& change) {
      lines.push_back(fmt::format("{} {}{}{}", static_cast<char>(change.kind), change.path,
                                  change.new_path.empty() ? "" : " ", change.new_path));
      return Status();
    }));
    return lines;
  }

  Status roll_back(std::string_view path) {
    return roll_back_path(must(disk_->open_backend(OpenMode::kWrite, environment_)), options_,
                          "then", path, environment_);
  }
  Tree stored_tree(SimDisk& disk, const std::string& name = "") {
    return tree_of(
        *must(open_sim_volume(disk, {.read_only = true, .snapshot = name}, environment_)).fs);
  }
};

TEST_F(SinceASnapshot, DiffNamesEachKindOfChange) {
  add_directories({"dir", "dir/sub", "moved", "private"});
  add_files({"dir/sub/same", "moved/inside", "written", "gone", "log", "saved", "both"});
  snapshot("then");
  write("written", "other");
  run({.verb = Verb::kUnlink, .path = "gone"});
  run({.verb = Verb::kRename, .path = "moved", .other = "dir/moved"});
  run({.verb = Verb::kRename, .path = "log", .other = "log.1"});
  run({.verb = Verb::kRename, .path = "both", .other = "dir/both"});
  write("dir/both", "longer than before");
  add_files({"log", "dir/new", "saved~"});
  run({.verb = Verb::kRename, .path = "saved~", .other = "saved"});
  run({.verb = Verb::kChmod, .path = "private", .mode = 0700});
  kill();
  EXPECT_THAT(diff("then"),
              UnorderedElementsAre("M /written", "- /gone", "R /moved /dir/moved", "R /log /log.1",
                                   "R /both /dir/both", "M /dir/both", "+ /log", "+ /dir/new",
                                   "M /saved", "M /private"));
  EXPECT_THAT(diff("then", "then"), IsEmpty());
  EXPECT_EQ(visit_changes("other", "", [](const PathChange&) { return Status(); }).code(), ENOENT);
}

TEST_F(SinceASnapshot, DiffNamesEveryLinkOfAFileAndAllOfARemovedTree) {
  add_directories({"tree", "tree/sub", "other"});
  add_files({"file", "tree/sub/leaf"});
  run({.verb = Verb::kLink, .path = "file", .other = "other/link"});
  snapshot("then");
  write("file", "other");
  must(fs().remove({}, kRootIno, "tree", {.reach = Reach::kTree}));
  snapshot("later");
  kill();
  EXPECT_THAT(diff("then", "later"), ElementsAre("- /tree", "- /tree/sub", "- /tree/sub/leaf",
                                                 "M /file", "M /other/link"));
  EXPECT_THAT(diff("later", "then"), ElementsAre("+ /tree", "+ /tree/sub", "+ /tree/sub/leaf",
                                                 "M /file", "M /other/link"));
}

TEST_F(SinceASnapshot, DiffSeesAWriteThatARenameAndAnOldMtimeWouldHide) {
  const std::string small = "old";
  const std::string large(kMiB + 1, 'x');
  for (const char* name : {"small", "small-kept"}) must(add_file(fs(), kRootIno, name, small));
  for (const char* name : {"large", "large-kept"}) must(add_file(fs(), kRootIno, name, large));
  snapshot("then");
  for (const char* name : {"small", "large"}) {
    const Time mtime = must(fs().get_attr(at(name))).mtime;
    write(name, "new");
    must(fs().set_attr({}, at(name), {.mtime = mtime}));
  }
  for (const std::string name : {"small", "small-kept", "large", "large-kept"})
    run({.verb = Verb::kRename, .path = name, .other = name + "2"});
  kill();
  std::vector<std::string> lines = diff("then");
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('R'); });
  EXPECT_THAT(lines, UnorderedElementsAre("M /small2", "M /large2"));
}

TEST_F(SinceASnapshot, DiffReadsLittleOfWhatIsShared) {
  for (int i = 0; i < 1500; ++i) must(add_file(fs(), kRootIno, std::to_string(i)));
  snapshot("then");
  write("700", "x");
  unmount();
  int reads = 0;
  disk_->set_hook([&](DiskOp) { return ++reads, Status(); });
  stored_tree(*disk_);
  const int reads_of_all = std::exchange(reads, 0);
  EXPECT_THAT(diff("then"), ElementsAre("M /700"));
  EXPECT_LT(reads, reads_of_all / 2);
}

// Where a path of the earlier tree is in the later one. An empty `moves` value is a removal.
std::string followed(const std::map<std::string, std::string>& moves, const std::string& path) {
  if (const auto move = moves.find(path); move != moves.end()) return move->second;
  const size_t slash = path.rfind('/');
  return slash == 0 ? path : followed(moves, path.substr(0, slash)) + path.substr(slash);
}

TEST_F(SinceASnapshot, DiffLeadsFromOneRandomTreeToTheNext) {
  using Files = std::map<std::string, std::string>;
  const auto files = [&] {
    Files all;
    for (const auto& [path, line] : tree_of(fs())) {
      if (path.empty()) continue;
      const Attr attr = must(fs().get_attr(at(path)));
      all["/" + path] = fmt::format("{} {} {}", attr.mode, attr.uid,
                                    outcome(FilesystemExecutor(fs()).run(
                                        {.verb = Verb::kRead, .path = path, .length = kMiB})));
    }
    return all;
  };
  std::vector<Files> states;
  int done = 0;
  for (const Operation& operation :
       random_operations({.seed = 5, .operations = 800, .max_write_bytes = 100, .syncs = false})) {
    (void)FilesystemExecutor(fs()).run(operation);
    if (++done % 200 != 0) continue;
    snapshot(std::to_string(states.size()));
    states.push_back(files());
  }
  kill();

  size_t all_moves = 0;
  size_t all_sent = 0;
  for (const auto& [from, to] : {std::pair(0, 1), {1, 2}, {2, 3}, {3, 0}}) {
    std::map<std::string, std::string> moves;
    std::set<std::string> sent;
    must(visit_changes(std::to_string(from), std::to_string(to), [&](const PathChange& change) {
      if (change.kind == PathChange::Kind::kAdded || change.kind == PathChange::Kind::kModified) {
        sent.emplace(change.path);
      } else {
        moves.emplace(change.path, change.new_path);
      }
      return Status();
    }));
    Files applied;
    for (const auto& [path, line] : states[from]) {
      if (const std::string now = followed(moves, path); !now.empty()) applied[now] = line;
    }
    for (const std::string& path : sent) {
      if (path != "/") applied[path] = states[to].at(path);
    }
    EXPECT_EQ(first_difference(states[to], applied), "") << from << " to " << to;
    all_moves += moves.size();
    all_sent += sent.size();
  }
  EXPECT_GT(all_moves, 5);
  EXPECT_GT(all_sent, 5);
}

TEST_F(SinceASnapshot, RollingBackEachPathRestoresARandomTree) {
  int done = 0;
  for (const Operation& operation :
       random_operations({.seed = 6, .operations = 600, .max_write_bytes = 5000, .syncs = false})) {
    // A link from outside a path is not restored with it.
    if (operation.verb != Verb::kLink) (void)FilesystemExecutor(fs()).run(operation);
    if (++done == 300) snapshot("then");
  }
  unmount();
  const Tree then = stored_tree(*disk_, "then");
  Tree expected = stored_tree(*disk_);
  ASSERT_NE(first_difference(then, expected), "");
  for (const auto& [top, line] : then) {
    if (top.empty() || top.find('/') != std::string::npos) continue;
    must(roll_back(top));
    const auto is_below = [prefix = top + "/"](const auto& item) {
      return (item.first + "/").starts_with(prefix);
    };
    std::erase_if(expected, is_below);
    std::ranges::copy_if(then, std::inserter(expected, expected.end()), is_below);
  }
  Tree restored = stored_tree(*disk_);
  restored[""] = expected[""];
  EXPECT_EQ(first_difference(expected, restored), "");
  must(verify_sim_volume(*disk_));
}

TEST_F(SinceASnapshot, RollingBackAPathKeepsItsHardLinksAndMakesItsParents) {
  add_directories({"a", "a/b"});
  add_files({"a/b/one", "a/other", "outside"});
  run({.verb = Verb::kLink, .path = "a/b/one", .other = "a/b/two"});
  run({.verb = Verb::kLink, .path = "outside", .other = "a/b/shared"});
  snapshot("then");
  must(fs().remove({}, kRootIno, "a", {.reach = Reach::kTree}));
  must(fs().reclaim([](uint64_t) { return Status(); }));
  unmount();
  EXPECT_THAT(roll_back("a/c").error().message(), HasSubstr("snapshot 'then' has no /a/c"));
  EXPECT_THAT(diff("then"), testing::Contains("- /a"));
  must(roll_back("/a//b/"));
  mount();
  EXPECT_EQ(at("a/b/one"), at("a/b/two"));
  EXPECT_EQ(at("a/b/shared"), at("outside"));
  EXPECT_EQ(ino_at(fs(), "a/other").code(), ENOENT);
}

TEST_F(SinceASnapshot, RollingBackAPathPassesAFullQuotaAndBringsBackThoseOfItsDirectories) {
  add_directories({"home", "home/inner"});
  add_files({"home/a", "home/inner/file"});
  must(fs().set_quota({}, at("home"), {.inodes = 100}));
  must(fs().set_quota({}, at("home/inner"), {.bytes = kMiB}));
  snapshot("then");
  must(fs().remove({}, at("home"), "inner", {.reach = Reach::kTree}));
  run({.verb = Verb::kUnlink, .path = "home/a"});
  add_files({"home/x", "home/y", "home/z"});
  must(fs().set_quota({}, at("home"), {3 * kPageBytes, 3}));
  unmount();
  must(roll_back("home"));
  EXPECT_EQ(stored_tree(*disk_), stored_tree(*disk_, "then"));
  mount();
  const std::vector<QuotaReport> reports = must(fs().list_quotas({}, kRootIno));
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(reports[0].quota, (Quota{3 * kPageBytes, 3}));
  EXPECT_EQ(reports[1].quota, Quota{.bytes = kMiB});
}

TEST_F(SinceASnapshot, RollingBackALinkToAHugeSparseFileReadsOnlyItsData) {
  add_files({"image"});
  must(fs().set_attr({}, at("image"), {.size = uint64_t{1} << 50}));
  run({.verb = Verb::kLink, .path = "image", .other = "link"});
  snapshot("then");
  run({.verb = Verb::kUnlink, .path = "link"});
  unmount();
  must(roll_back("link"));
  mount();
  EXPECT_EQ(at("link"), at("image"));
}

TEST_F(SinceASnapshot, RollingBackAMistypedPathWritesNothing) {
  add_files({"file"});
  snapshot("then");
  unmount();
  const auto superblock = [&] { return must(must(read_sim_backend(*disk_))->read_superblock()); };
  const std::string before = superblock();
  for (const char* path : {"other", "file/below"}) EXPECT_EQ(roll_back(path).code(), ENOENT);
  EXPECT_EQ(superblock(), before);
}

TEST_F(SinceASnapshot, ACrashLeavesAPathRolledBackWhollyOrNotAtAll) {
  add_directories({"dir"});
  // More than the dirty limit, so that it takes several commits.
  for (int i = 0; i < 4; ++i) must(add_file(fs(), at("dir"), std::to_string(i), noise(i, 50'000)));
  snapshot("then");
  for (int i = 0; i < 4; ++i) write("dir/" + std::to_string(i), noise(9, 30'000));
  unmount();
  const Tree before = stored_tree(*disk_);
  const Tree after = stored_tree(*disk_, "then");

  std::vector<std::shared_ptr<SimDisk>> images;
  disk_->set_hook([&](DiskOp op) {
    if (op == DiskOp::kSync) images.push_back(disk_->crash(images.size()));
    return Status();
  });
  must(roll_back("dir"));
  std::set<bool> outcomes;
  for (const std::shared_ptr<SimDisk>& image : images) {
    const Tree found = stored_tree(*image);
    ASSERT_TRUE(found == before || found == after) << first_difference(after, found);
    outcomes.insert(found == after);
    must(verify_sim_volume(*image));
  }
  EXPECT_EQ(outcomes.size(), 2);
}

}  // namespace
}  // namespace bigdir::test
