#pragma once

#include "ops/bulk/member.h"
#include "ops/bulk/pattern.h"

// Sinks that change a stream on its way to another.
namespace bigdir::ops {

// Leaves out the members of an archive that are excluded.
class ExcludingSink final : public ForwardingSink {
 public:
  ExcludingSink(MemberSink& next, const Exclusions& excluded)
      : ForwardingSink(next), excluded_(excluded) {}

  Status add(const Member& member) override {
    skips_ = excluded_.cover(member.path, member.attr.is_directory());
    return skips_ ? Status() : ForwardingSink::add(member);
  }
  Status write(uint64_t offset, std::string_view bytes) override {
    return skips_ ? Status() : ForwardingSink::write(offset, bytes);
  }
  Status end_contents(std::optional<uint64_t> size) override {
    return skips_ ? Status() : ForwardingSink::end_contents(size);
  }

 private:
  const Exclusions& excluded_;
  bool skips_ = false;
};

// Gives a name to the one member of a stream, so that it is created inside the destination.
class TopNamer final : public ForwardingSink {
 public:
  TopNamer(MemberSink& next, std::string_view name) : ForwardingSink(next), name_(name) {}

  Status add(const Member& member) override {
    Member file = member;
    file.path = name_;
    return ForwardingSink::add(file);
  }

 private:
  const std::string_view name_;
};

}  // namespace bigdir::ops
