#include "engine/segment/log.h"

#include <algorithm>

namespace bigdir {

Status append_log(LogSpan& log, std::span<const std::string_view> parts, Mirror streams,
                  uint64_t segment_bytes) {
  const uint64_t block_bytes = std::min(kMaxPayloadBytes, segment_bytes / 8) - kMaxBlockHeaderBytes;
  std::string payload;
  const auto finish_block = [&]() -> Status {
    log.last = TRY(streams.append({BlockKind::kLog, {0, log.end}, payload}));
    ++log.end;
    payload.clear();
    return {};
  };
  for (std::string_view part : parts) {
    while (!part.empty()) {
      if (payload.empty()) payload = encoded(log.last).view();
      const std::string_view piece = part.substr(0, block_bytes - payload.size());
      payload.append(piece);
      part.remove_prefix(piece.size());
      if (payload.size() == block_bytes) TRY(finish_block());
    }
  }
  return payload.empty() ? Status() : finish_block();
}

Result<LogContents> read_log(Backend& backend, const LogSpan& log) {
  LogContents contents;
  std::vector<std::string> pieces;
  uint64_t total = 0;
  Pointer pointer = log.last;
  std::string buffer;
  for (uint64_t end = log.end; end > log.first; --end) {
    const Block block = TRY(read_block(backend, pointer, BlockKind::kLog, buffer));
    for (const Pointer& copy : Copies(pointer))
      contents.written_segments.push_back({copy.segment, copy.end()});
    Decoder in(block.payload);
    pointer = decode_pointer(in);
    total += pieces.emplace_back(in.rest()).size();
    if (!in.ok() || block.owner.offset != end - 1 || total > kMaxLogBytes) return damaged("log");
  }
  contents.bytes.reserve(total);
  for (; !pieces.empty(); pieces.pop_back()) contents.bytes.append(pieces.back());
  return contents;
}

}  // namespace bigdir
