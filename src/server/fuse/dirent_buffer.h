#pragma once

#include <vector>

#include "server/fuse/buffer.h"
#include "server/fuse/request.h"

namespace bigdir::fuse {

enum class DirentKind : uint8_t { kPlain, kPlus };

// What a READDIR or a READDIRPLUS asks for.
struct DirentQuery {
  Position after;
  size_t bytes;
  DirentKind kind;

  friend bool operator==(const DirentQuery&, const DirentQuery&) = default;
};

// Packs the records of one reply.
class DirentBuffer {
 public:
  DirentBuffer(Ino dir, const DirentQuery& query)
      : dir_(dir), query_(query), memory_(std::min(query.bytes, kMaxSmallBufferBytes)) {}

  // Adds up to `limit` entries. With attributes, it must be sent as the reply to this request.
  Status fill(const Request& request, Listing& listing, Detail detail, uint64_t limit);
  void send(Request& request);

  uint64_t entries() const { return entries_; }
  // What the kernel will ask for next, if entries were left over.
  std::optional<DirentQuery> sequel() const;

 private:
  bool add(const Request& request, const ListedEntry& entry);
  void delegate(const Request& request);

  Ino dir_;
  DirentQuery query_;
  Buffer memory_;
  size_t used_ = 0;
  uint64_t entries_ = 0;
  bool is_full_ = false;
  Position last_{};
  std::vector<Ino> looked_up_;
  std::vector<Ino> rewritten_;
};

}  // namespace bigdir::fuse
