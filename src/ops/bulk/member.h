#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/interrupt.h"
#include "base/result.h"
#include "fs/local_filesystem.h"

// Every verb is a stream of members: from an archive, a directory of the host or a walk, to one of
// those or to a printer.
namespace bigdir::ops {

struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
};

// As a count of entries: the caller may not list the directory.
inline constexpr uint64_t kUnknownEntries = UINT64_MAX;

// What a query has decided for a file, as bits. A walk sends it if any but kPrune is set. Those
// from kSend up mean what the maker of the query likes.
using Actions = uint64_t;
inline constexpr Actions kPrune = 1;
inline constexpr Actions kDelete = 2;
inline constexpr Actions kSend = 4;

// Either part may be empty.
inline std::string join_path(std::string_view directory, std::string_view path) {
  std::string whole;
  whole.reserve(directory.size() + 1 + path.size());
  whole += directory;
  if (!path.empty() && !directory.empty() && !directory.ends_with('/')) whole += '/';
  whole += path;
  return whole;
}

// One file of a tree, of any type. Valid only during the call that receives it.
struct Member {
  std::string_view path;  // From the top of the tree, for which it is empty.
  Attr attr;
  std::string_view target;   // Of a symbolic link.
  std::string_view link_to;  // The path of another member, of which this is a hard link.
  std::span<const Xattr> xattrs;

  // A small file's contents. A larger file is `streamed`.
  std::string_view contents;
  bool streamed = false;

  // Only walks set these.
  uint32_t depth = 0;
  Actions actions = 0;
  uint64_t entries = 0;  // Of a directory that is the top, if the walk goes no deeper.
  uint64_t inodes = 1;   // More for a directory whose size and blocks are those of its whole tree.
  std::optional<std::span<const Extent>> extents;  // Where a sparse file has data.
};

// An error from any of these ends the stream.
class MemberSink {
 public:
  virtual ~MemberSink() = default;

  virtual Status add(const Member& member) = 0;
  // A streamed member is followed by its data, at rising offsets with holes between, and then by
  // its size, or by nothing if it could not be read to the end.
  virtual Status write(uint64_t /*offset*/, std::string_view /*bytes*/) { return {}; }
  virtual Status end_contents(std::optional<uint64_t> /*size*/) { return {}; }
  // Called periodically, even while idle, so that the sink can flush or cancel the stream.
  virtual Status poll() { return {}; }
};

// Passes on to `next` whatever is not overridden.
class ForwardingSink : public MemberSink {
 public:
  explicit ForwardingSink(MemberSink& next) : next_(next) {}

  Status add(const Member& member) override { return next_.add(member); }
  Status write(uint64_t offset, std::string_view bytes) override {
    return next_.write(offset, bytes);
  }
  Status end_contents(std::optional<uint64_t> size) override { return next_.end_contents(size); }
  Status poll() override { return next_.poll(); }

 private:
  MemberSink& next_;
};

// Calls a function for each member.
template <class Visit>
class VisitingSink final : public MemberSink {
 public:
  explicit VisitingSink(Visit visit) : visit_(std::move(visit)) {}

  Status add(const Member& member) override { return visit_(member); }

 private:
  Visit visit_;
};

// Receives per-member errors, which do not end the stream.
class Problems {
 public:
  virtual void report(std::string_view path, const Error& error) = 0;

  // Reports a read error. A timeout or an interrupt is returned instead.
  Status skip(std::string_view path, const Error& error) {
    if (error.gave_up()) return error;
    report(path, error);
    return {};
  }

  // Reports a write error. One that every later member would also get is returned instead.
  Status tolerate(std::string_view path, const Status& outcome) {
    if (outcome.ok()) return {};
    for (const int lasting : {ENOSPC, EDQUOT, EROFS, EIO, ENOMEM}) {
      if (outcome.code() == lasting) return outcome.error().within(path);
    }
    return skip(path, outcome.error());
  }

 protected:
  ~Problems() = default;
};

class NoProblems final : public Problems {
  void report(std::string_view /*path*/, const Error& /*error*/) override {}
};

struct Tally {
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// Writes a hole as zeros, for a sink that cannot skip it.
template <class Write>
Status write_zeros(uint64_t length, Write write) {
  static const std::string zeros(256 * kKiB, '\0');
  for (; length > 0; length -= std::min<uint64_t>(length, zeros.size())) {
    TRY(check_interrupt());
    TRY(write(std::string_view(zeros).substr(0, length)));
  }
  return {};
}

}  // namespace bigdir::ops
