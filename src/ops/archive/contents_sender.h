#pragma once

#include <algorithm>

#include "ops/bulk/member.h"

namespace bigdir::ops {

// Sends a file whose contents arrive in blocks: in one piece if it turns out to be small, and
// otherwise streamed.
class ContentsSender {
 public:
  // `buffer` is scratch space, which is worth keeping from one file to the next.
  ContentsSender(Member& member, MemberSink& sink, std::string& buffer)
      : member_(member), sink_(sink), buffer_(buffer) {
    buffer_.clear();
  }

  Status take(uint64_t offset, std::string_view block) {
    if (block.empty()) return {};
    const bool fits = offset == end_ && end_ + block.size() <= kSmallFileBytes;
    end_ = offset + block.size();
    if (fits && !member_.streamed) {
      buffer_ += block;
      return {};
    }
    TRY(start_streaming());
    return sink_.write(offset, block);
  }

  Status complete() {
    if (member_.streamed || end_ < member_.attr.size) {
      TRY(start_streaming());
      return sink_.end_contents(std::max(end_, member_.attr.size));
    }
    member_.contents = buffer_;
    return sink_.add(member_);
  }

  // Makes the sink discard the file.
  Status abandon() { return member_.streamed ? sink_.end_contents(std::nullopt) : Status(); }

 private:
  Status start_streaming() {
    if (std::exchange(member_.streamed, true)) return {};
    TRY(sink_.add(member_));
    return buffer_.empty() ? Status() : sink_.write(0, buffer_);
  }

  Member& member_;
  MemberSink& sink_;
  std::string& buffer_;
  uint64_t end_ = 0;
};

}  // namespace bigdir::ops
