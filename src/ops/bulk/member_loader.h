#pragma once

#include <vector>

#include "ops/bulk/hard_links.h"
#include "ops/bulk/member.h"
#include "ops/bulk/query.h"

namespace bigdir::ops {

// Loads the link targets, extended attributes and contents that a walk wants, and sends each
// member.
class MemberLoader {
 public:
  MemberLoader(const Paths& paths, Wanted wanted, MemberSink& sink, Problems& problems)
      : paths_(paths), wanted_(wanted), sink_(sink), problems_(problems) {}

  // `contents` are those of a small file, if they were read with its attributes.
  Status send(Member member, std::optional<std::string_view> contents);

 private:
  Status load(Member& member, std::optional<std::string_view> contents);
  Status load_extents(const Attr& attr);
  Status stream(const Member& member);

  const Paths& paths_;
  const Wanted wanted_;
  MemberSink& sink_;
  Problems& problems_;
  HardLinks hard_links_;

  // Storage for the current member's views.
  std::string target_;
  std::string link_to_;
  std::vector<Xattr> xattrs_;
  std::vector<Extent> extents_;
  std::string buffer_;
};

}  // namespace bigdir::ops
