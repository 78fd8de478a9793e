#include "fs/conformance/operations/operation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/hash.h"

namespace bigdir::test {
namespace {

constexpr std::array<std::string_view, kVerbs> kVerbNames = {
    "make",     "link",      "unlink", "rmdir", "rename",   "write",    "copy",
    "truncate", "fallocate", "chmod",  "chown", "settimes", "setxattr", "removexattr",
    "sync",     "stat",      "list",   "read",  "readlink", "getxattr", "listxattrs"};

std::string describe_time(Time time) {
  return fmt::format("{}.{:09}", time.seconds, time.nanoseconds);
}

std::string describe_contents(Executor& executor, const std::string& path) {
  std::string pieces;
  for (uint64_t offset = 0;; offset += kMiB) {
    const Result<std::string> piece =
        executor.run({.verb = Verb::kRead, .path = path, .offset = offset, .length = kMiB});
    pieces += outcome(piece);
    if (!piece.ok() || piece->size() < kMiB) return pieces;
  }
}

std::string describe_xattrs(Executor& executor, const std::string& path) {
  const Result<std::string> names = executor.run({.verb = Verb::kListXattrs, .path = path});
  if (!names.ok()) return names.code() == EOPNOTSUPP ? "" : outcome(names);
  std::string xattrs;
  for (const std::string& name : split_names(*names)) {
    const auto value = executor.run({.verb = Verb::kGetXattr, .path = path, .other = name});
    xattrs += fmt::format(" {}={}", name, outcome(value));
  }
  return xattrs;
}

void dump_into(Tree& tree, Executor& executor, const std::string& path, Precision precision) {
  const Result<std::string> attr = executor.run({.path = path, .precision = precision});
  std::string& line = tree[path];
  line = attr.ok() ? *attr : outcome(attr);
  if (line.starts_with("file")) {
    line += " contents " + describe_contents(executor, path);
  } else if (line.starts_with("symlink")) {
    line += " target " + outcome(executor.run({.verb = Verb::kReadLink, .path = path}));
  } else if (line.starts_with("directory")) {
    const Result<std::string> names = executor.run({.verb = Verb::kList, .path = path});
    if (!names.ok()) line += " entries " + outcome(names);
    for (const std::string& name : split_names(names.ok() ? *names : "")) {
      dump_into(tree, executor, path.empty() ? name : path + "/" + name, precision);
    }
  }
  line += describe_xattrs(executor, path);
}

}  // namespace

std::string describe(const Operation& operation) {
  return fmt::format(
      "{} '{}' '{}' ({} bytes, offset {}, length {}, mode {:o}, rename {}, xattr {}){}{}",
      kVerbNames[raw(operation.verb)], operation.path, operation.other, operation.bytes.size(),
      operation.offset, operation.length, operation.mode, raw(operation.rename_mode),
      raw(operation.xattr_mode), operation.whiteout ? " with a whiteout" : "",
      operation.unnamed ? " unnamed at first" : "");
}

std::string describe(const Attr& attr, Precision precision) {
  const bool exact = precision == Precision::kExact;
  const char* kind = S_ISREG(attr.mode)   ? "file"
                     : S_ISDIR(attr.mode) ? "directory"
                     : S_ISLNK(attr.mode) ? "symlink"
                                          : "special";
  std::string line = fmt::format("{} mode {:o} owner {}:{}", kind, attr.mode, attr.uid, attr.gid);
  if (exact || !attr.is_directory()) {
    line += fmt::format(" links {} size {}", attr.links, attr.size);
  }
  if (exact || attr.mtime.seconds < kClockTimesStart) line += " mtime " + describe_time(attr.mtime);
  if (exact) {
    line +=
        fmt::format(" ino {} device {} blocks {} atime {} ctime {}", raw(attr.shown_ino()),
                    attr.device, attr.blocks, describe_time(attr.atime), describe_time(attr.ctime));
  }
  return line;
}

std::string join_names(std::vector<std::string> names) {
  std::ranges::sort(names);
  std::string joined;
  for (const std::string& name : names) joined += name + "/";
  return joined;
}

std::vector<std::string> split_names(std::string_view joined) {
  std::vector<std::string> names;
  while (!joined.empty()) {
    const size_t length = std::min(joined.find('/'), joined.size() - 1);
    names.emplace_back(joined.substr(0, length));
    joined.remove_prefix(length + 1);
  }
  return names;
}

std::string outcome(const Result<std::string>& result) {
  if (!result.ok()) return fmt::format("<{}>", Error(result.code()).message());
  const auto printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (result->size() <= 200 && std::ranges::all_of(*result, printable)) return "'" + *result + "'";
  return fmt::format("{} bytes #{:016x}", result->size(), checksum(*result));
}

Tree dump_tree(Executor& executor, Precision precision) {
  Tree tree;
  dump_into(tree, executor, "", precision);
  return tree;
}

std::string first_difference(const Tree& expected, const Tree& actual) {
  const auto [left, right] = std::ranges::mismatch(expected, actual);
  if (left == expected.end() && right == actual.end()) return "";
  const auto shown = [](const Tree& tree, Tree::const_iterator line) {
    return line == tree.end() ? "no more paths" : "/" + line->first + ": " + line->second;
  };
  return fmt::format("expected {}\n but got {}", shown(expected, left), shown(actual, right));
}

std::string first_disagreement(const std::vector<Operation>& operations, Executor& expected,
                               Executor& actual, Precision precision) {
  for (size_t index = 0; index < operations.size(); ++index) {
    const std::string wanted = outcome(expected.run(operations[index]));
    const std::string got = outcome(actual.run(operations[index]));
    if (wanted != got) {
      return fmt::format("operation {}: {}\nexpected {}\n but got {}", index,
                         describe(operations[index]), wanted, got);
    }
  }
  return first_difference(dump_tree(expected, precision), dump_tree(actual, precision));
}

}  // namespace bigdir::test
