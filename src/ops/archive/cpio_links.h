#pragma once

#include <absl/functional/function_ref.h>

#include <map>

#include "ops/bulk/member.h"

namespace bigdir::ops {

// cpio may store a file's contents with any of its hard links, or with all. This sends one complete
// file followed by links to it, so that no name is replaced before the contents have arrived.
class CpioLinks {
 public:
  // Passes a file on with its contents. False if those are damaged.
  using SendFile = absl::FunctionRef<Result<bool>(Member&)>;

  explicit CpioLinks(MemberSink& sink) : sink_(sink) {}

  // Takes one of the names of a regular file.
  Status add(Member member, SendFile send_file);
  // Sends the files that turned out to be empty.
  Status finish();

 private:
  struct File {
    Attr attr;
    uint64_t links_seen = 0;
    bool is_damaged = false;
    std::string sent_as;
    std::vector<std::string> waiting;
  };

  Status send_links(File& file);

  MemberSink& sink_;
  std::map<std::string, File> files_;  // By first name.
};

}  // namespace bigdir::ops
