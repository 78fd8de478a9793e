#include "fs/conformance/conformance.h"

namespace bigdir::test {
namespace {

TEST_P(AnyFilesystem, NamesAreAnyBytesUpTo255) {
  const Names odd = {std::string(255, 'x'), "\xff\xfe", "a\nb", " ", "...", "A", "a"};
  for (const std::string& name : odd) make_file(kRootIno, name, name);
  EXPECT_EQ(names(), odd);
  for (const std::string& name : odd) EXPECT_EQ(contents(ino_of(kRootIno, name)), name);

  EXPECT_EQ(try_make(kRootIno, std::string(256, 'x'), {S_IFREG}).code(), ENAMETOOLONG);
  EXPECT_EQ(fs().lookup({}, kRootIno, std::string(256, 'x')).code(), ENAMETOOLONG);
}

TEST_P(AnyFilesystem, OperationsRefuseTheWrongType) {
  const Ino file = make_file(kRootIno, "file");
  const Ino dir = make_dir(kRootIno, "dir");
  EXPECT_EQ(fs().lookup({}, file, "a").code(), ENOTDIR);
  EXPECT_EQ(try_make(file, "a", {S_IFREG}).code(), ENOTDIR);
  EXPECT_EQ(fs().open_dir({}, file).code(), ENOTDIR);
  EXPECT_EQ(fs().rmdir({}, kRootIno, "file").code(), ENOTDIR);
  EXPECT_EQ(fs().read_link(file).code(), EINVAL);
  EXPECT_EQ(fs().unlink({}, kRootIno, "dir").code(), EISDIR);
  EXPECT_EQ(fs().link({}, dir, {kRootIno, "again"}).code(), EPERM);
  EXPECT_EQ(write_file(fs(), dir, 0, "x").code(), EISDIR);
  EXPECT_EQ(fs().set_attr({}, dir, {.size = 0}).code(), EISDIR);
}

TEST_P(AnyFilesystem, AFileLivesUntilItsLastLinkGoes) {
  const Ino file = make_file(kRootIno, "first", "shared");
  const Ino dir = make_dir(kRootIno, "dir");
  EXPECT_EQ(must(fs().link({}, file, {dir, "second"})).links, 2);
  EXPECT_EQ(fs().link({}, file, {dir, "second"}).code(), EEXIST);

  must(fs().unlink({}, kRootIno, "first"));
  EXPECT_EQ(fs().lookup({}, kRootIno, "first").code(), ENOENT);
  EXPECT_EQ(attr(ino_of(dir, "second")).links, 1);
  EXPECT_EQ(contents(ino_of(dir, "second")), "shared");
}

TEST_P(AnyFilesystem, OnlyAnEmptyDirectoryIsRemovedOrReplaced) {
  const Ino full = make_dir(kRootIno, "full");
  make_file(full, "file");
  make_dir(kRootIno, "other");
  EXPECT_EQ(fs().rmdir({}, kRootIno, "full").code(), ENOTEMPTY);
  EXPECT_EQ(rename("other", "full").code(), ENOTEMPTY);

  must(fs().unlink({}, full, "file"));
  must(rename("other", "full"));
  must(fs().rmdir({}, kRootIno, "full"));
  EXPECT_EQ(names(), Names());
}

TEST_P(AnyFilesystem, RenameReplacesRefusesOrExchanges) {
  make_file(kRootIno, "a", "from a");
  make_file(kRootIno, "b", "from b");
  make_dir(kRootIno, "dir");
  EXPECT_EQ(rename("a", "b", RenameMode::kNoReplace).code(), EEXIST);
  EXPECT_EQ(rename("a", "missing", RenameMode::kExchange).code(), ENOENT);
  EXPECT_EQ(rename("a", "dir").code(), EISDIR);
  EXPECT_EQ(rename("dir", "a").code(), ENOTDIR);

  must(rename("a", "dir", RenameMode::kExchange));
  EXPECT_TRUE(attr(ino_of(kRootIno, "a")).is_directory());
  must(rename("dir", "b"));
  EXPECT_EQ(contents(ino_of(kRootIno, "b")), "from a");
  EXPECT_EQ(names(), Names({"a", "b"}));
}

TEST_P(AnyFilesystem, RenameBetweenLinksOfOneFileKeepsBoth) {
  must(fs().link({}, make_file(kRootIno, "a"), {kRootIno, "b"}));
  must(rename("a", "b"));
  must(rename("a", "a"));
  EXPECT_EQ(names(), Names({"a", "b"}));
}

TEST_P(AnyFilesystem, ADirectoryCannotMoveIntoItself) {
  const Ino top = make_dir(kRootIno, "top");
  const Ino middle = make_dir(top, "middle");
  const Ino bottom = make_dir(middle, "bottom");
  EXPECT_EQ(fs().rename({}, {kRootIno, "top", top, "x"}).code(), EINVAL);
  EXPECT_EQ(fs().rename({}, {kRootIno, "top", bottom, "x"}).code(), EINVAL);
  EXPECT_EQ(fs().rename({}, {middle, "bottom", kRootIno, "top", RenameMode::kExchange}).code(),
            EINVAL);

  must(fs().rename({}, {middle, "bottom", kRootIno, "freed"}));
  must(fs().rename({}, {kRootIno, "top", bottom, "x"}));
  EXPECT_EQ(names(), Names({"freed"}));
}

TEST_P(StoredFilesystem, StringsThatAreNoNamesAreRefused) {
  make_file(kRootIno, "file");
  EXPECT_EQ(try_make(kRootIno, "", {S_IFREG}).code(), ENOENT);
  EXPECT_EQ(try_make(kRootIno, "a/b", {S_IFREG}).code(), EINVAL);
  EXPECT_EQ(rename("file", std::string("a\0b", 3)).code(), EINVAL);
  for (const char* dots : {".", ".."}) {
    EXPECT_EQ(try_make(kRootIno, dots, {S_IFDIR}).code(), EEXIST);
    EXPECT_EQ(fs().unlink({}, kRootIno, dots).code(), EISDIR);
    EXPECT_EQ(rename("file", dots).code(), EBUSY);
    EXPECT_EQ(rename(dots, "new").code(), EBUSY);
  }
  EXPECT_EQ(fs().rmdir({}, kRootIno, ".").code(), EINVAL);
  EXPECT_EQ(fs().rmdir({}, kRootIno, "..").code(), ENOTEMPTY);
  EXPECT_EQ(names(), Names({"file"}));
}

TEST_P(StoredFilesystem, SymbolicLinksHoldUpTo4095Bytes) {
  const std::string longest(4095, 't');
  const Attr link = must(try_make(kRootIno, "link", {.mode = S_IFLNK, .symlink_target = longest}));
  EXPECT_EQ(link.size, 4095);
  EXPECT_EQ(link.mode, S_IFLNK | 0777);
  EXPECT_EQ(must(fs().read_link(link.ino)), longest);
  EXPECT_EQ(try_make(kRootIno, "x", {.mode = S_IFLNK, .symlink_target = longest + "t"}).code(),
            ENAMETOOLONG);
  EXPECT_EQ(try_make(kRootIno, "x", {S_IFLNK}).code(), ENOENT);
}

TEST_P(StoredFilesystem, DotDotAndLinkCountsFollowSubdirectories) {
  const Ino left = make_dir(kRootIno, "left");
  const Ino right = make_dir(kRootIno, "right");
  const Ino moved = make_dir(left, "moved");
  make_file(right, "file");
  using Counts = std::pair<uint32_t, uint32_t>;
  const auto counts = [&] { return Counts(attr(left).links, attr(right).links); };
  EXPECT_EQ(counts(), Counts(3, 2));

  must(fs().rename({}, {right, "file", left, "moved", RenameMode::kExchange}));
  EXPECT_EQ(counts(), Counts(2, 3));
  EXPECT_EQ(ino_of(moved, ".."), right);
  EXPECT_EQ(entries(moved).at(1).ino, right);

  make_dir(left, "victim");
  must(fs().rename({}, {right, "file", left, "victim"}));
  EXPECT_EQ(counts(), Counts(3, 2));
  must(fs().rmdir({}, left, "victim"));
  EXPECT_EQ(counts(), Counts(2, 2));
  EXPECT_EQ(ino_of(kRootIno, ".."), kRootIno);
}

TEST_P(StoredFilesystem, AnUnlinkedFileWorksUntilItsLastHoldGoes) {
  const Ino file = make_file(kRootIno, "file", "before");
  for (int i = 0; i < 999; ++i) ino_of(kRootIno, "file");
  must(fs().unlink({}, kRootIno, "file"));
  fs().forget(file, 999);

  must(fs().write({}, file, 6, " and after"));
  EXPECT_EQ(contents(file), "before and after");
  EXPECT_EQ(attr(file).links, 0);
  EXPECT_EQ(fs().link({}, file, {kRootIno, "back"}).code(), ENOENT);
  fs().forget(file, 1);
  EXPECT_EQ(fs().get_attr(file).code(), ESTALE);
}

TEST_P(StoredFilesystem, AReplacedFileStaysOnlyIfItIsReferenced) {
  const Ino held = make_file(kRootIno, "held", "old");
  const Ino loose = make_file(kRootIno, "loose");
  fs().forget(loose, 1);
  make_file(kRootIno, "new");
  must(rename("new", "held"));
  must(rename("held", "loose"));
  EXPECT_EQ(contents(held), "old");
  EXPECT_EQ(fs().get_attr(loose).code(), ESTALE);
  EXPECT_GT(make_file(kRootIno, "later"), loose);
}

TEST_P(StoredFilesystem, NothingEntersARemovedDirectory) {
  const Ino dir = make_dir(kRootIno, "dir");
  const Ino file = make_file(kRootIno, "file");
  must(fs().rmdir({}, kRootIno, "dir"));
  EXPECT_EQ(attr(dir).links, 0);
  EXPECT_EQ(try_make(dir, "a", {S_IFREG}).code(), ENOENT);
  EXPECT_EQ(fs().link({}, file, {dir, "a"}).code(), ENOENT);
  EXPECT_EQ(fs().rename({}, {kRootIno, "file", dir, "a"}).code(), ENOENT);
  EXPECT_TRUE(entries(dir).empty());
}

TEST_P(StoredFilesystem, AnUnnamedFileCanBeGivenItsFirstName) {
  const Ino dir = make_dir(kRootIno, "dir");
  const Attr made =
      must(fs().create(Caller::checked(5, 6, 027), {kRootIno}, {0666}, O_TMPFILE | O_RDWR)).attr;
  EXPECT_EQ(std::tuple(made.mode, made.links, made.uid), std::tuple(S_IFREG | 0640, 0, 5));
  must(fs().write({}, made.ino, 0, "whole"));
  EXPECT_EQ(names(), Names({"dir"}));
  EXPECT_EQ(fs().lookup_number(made.ino).code(), ESTALE);
  EXPECT_EQ(fs().link({}, made.ino, {kRootIno, "dir"}).code(), EEXIST);
  EXPECT_EQ(must(fs().link({}, made.ino, {dir, "named"})).links, 1);
  fs().forget(made.ino, 2);
  EXPECT_EQ(contents(ino_of(dir, "named")), "whole");
  must(fs().unlink({}, dir, "named"));
  EXPECT_EQ(fs().link({}, made.ino, {dir, "again"}).code(), ENOENT);
}

TEST_P(StoredFilesystem, AnUnnamedFileGoesWithItsLastHold) {
  const Ino file = must(fs().create({}, {kRootIno}, {0600}, O_TMPFILE | O_RDWR)).attr.ino;
  fs().forget(file, 1);
  EXPECT_EQ(fs().get_attr(file).code(), ESTALE);
}

TEST_P(StoredFilesystem, AWhiteoutTakesTheOldName) {
  const Ino dir = make_dir(kRootIno, "dir");
  make_file(kRootIno, "taken");
  const auto move_to = [&](std::string_view name, RenameMode mode) {
    return fs().rename(Caller::checked(5, 6),
                       {kRootIno, "dir", kRootIno, name, mode, /*whiteout=*/true});
  };
  EXPECT_EQ(move_to("taken", RenameMode::kNoReplace).code(), EEXIST);
  EXPECT_EQ(move_to("taken", RenameMode::kExchange).code(), EINVAL);
  must(move_to("moved", RenameMode::kNoReplace));
  EXPECT_EQ(ino_of(kRootIno, "moved"), dir);
  const Attr left = attr(ino_of(kRootIno, "dir"));
  EXPECT_EQ(std::tuple(left.mode, left.device, left.uid, left.gid), std::tuple(S_IFCHR, 0, 5, 6));
  EXPECT_EQ(attr(kRootIno).links, 3);
}

TEST_P(StoredFilesystem, ANumberLeadsToAFileForAsLongAsItHasAName) {
  const Ino dir = make_dir(kRootIno, "dir");
  const Ino file = make_file(kRootIno, "file");
  must(fs().link({}, file, {dir, "second"}));
  must(fs().unlink({}, dir, "second"));
  must(fs().rmdir({}, kRootIno, "dir"));
  EXPECT_EQ(fs().lookup_number(dir).code(), ESTALE);
  fs().forget(dir, 1);
  EXPECT_EQ(must(fs().lookup_number(file)), attr(file));
  EXPECT_EQ(must(fs().lookup_number(kRootIno)).ino, kRootIno);

  must(fs().unlink({}, kRootIno, "file"));
  fs().forget(file, 2);
  EXPECT_EQ(attr(file).links, 0) << "the lookup holds it";
  for (const Ino stale : {file, kNoIno, Ino{1000}, Ino{UINT64_MAX}}) {
    EXPECT_EQ(fs().lookup_number(stale).code(), ESTALE) << raw(stale);
  }
}

}  // namespace
}  // namespace bigdir::test
