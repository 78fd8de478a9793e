#include "client/preload/plan/x86_encoding.h"

#include <cstring>

namespace bigdir::preload {
namespace {

constexpr size_t kMaxInstructionBytes = 15;

// What follows each opcode, sixteen to a string:
//
//   .  nothing      b  one byte                 B  ModRM, then b      j  a distance of one byte
//   m  ModRM        w  two bytes                Z  ModRM, then z      J  a distance of four
//   p  is a prefix  z  four, or two after 66    t  B or Z for TEST, and otherwise m
//   x  is invalid   v  z, or eight with REX.W   a  an address
// clang-format off
constexpr std::string_view kOneByteMap =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbB...." "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZx.w..bx." "mmmmxxx.mmmmmmmm" "jjjjbbbbJJxj...." "p.pp..tt......mm";
constexpr std::string_view kTwoByteMap =
    "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on
static_assert(kOneByteMap.size() == 256 && kTwoByteMap.size() == 256);

class Decoder {
 public:
  explicit Decoder(std::string_view code) : code_(code.substr(0, kMaxInstructionBytes)) {}

  std::optional<Encoding> run() {
    read_opcode(skip_prefixes());
    const char form = form_of_opcode();
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't') read_modrm();
    const bool is_xbegin = found_.opcode == 0xc7 && found_.modrm == 0xf8;
    found_.is_relative_jump = form == 'j' || form == 'J' || is_xbegin;
    found_.immediate_bytes = immediate_bytes(form);
    found_.length = at_ + found_.immediate_bytes;
    if (form == 'x' || found_.length > code_.size()) return std::nullopt;
    if (found_.immediate_bytes != 0) {
      uint64_t bits = 0;
      std::memcpy(&bits, &code_[at_], found_.immediate_bytes);
      const int unused = 64 - 8 * found_.immediate_bytes;
      found_.immediate = static_cast<int64_t>(bits << unused) >> unused;
    }
    return found_;
  }

 private:
  uint8_t next() { return at_++ < code_.size() ? code_[at_ - 1] : 0; }

  // Returns the byte after them.
  uint8_t skip_prefixes() {
    for (;;) {
      const uint8_t byte = next();
      if (kOneByteMap[byte] != 'p') return byte;
      found_.rex = (byte & 0xf0) == 0x40 ? byte : 0;  // It counts only as the last.
      found_.has_repeat_prefix |= byte == 0xf3;
      has_short_operand_ |= byte == 0x66;
      has_short_address_ |= byte == 0x67;
    }
  }

  void read_opcode(uint8_t first) {
    if (first == 0x0f) {
      const uint8_t second = next();
      found_.opcode = second == 0x38   ? 0x200 | next()
                      : second == 0x3a ? 0x300 | next()
                                       : 0x100 | second;
    } else if (first == 0xc5 || first == 0xc4 || first == 0x62) {  // Short VEX, VEX and EVEX.
      const uint8_t map = first == 0xc5 ? 1 : next() & 7;
      at_ += first == 0x62 ? 2 : 1;
      found_.opcode = Encoding::kVector | map << 8 | next();
    } else {
      found_.opcode = first;
    }
  }

  char form_of_opcode() const {
    const uint8_t last = found_.opcode & 0xff;
    if (found_.opcode == last) return kOneByteMap[last];
    const int map = (found_.opcode & ~Encoding::kVector) >> 8;
    return map == 0 ? 'x' : map == 1 ? kTwoByteMap[last] : map == 3 ? 'B' : 'm';
  }

  void read_modrm() {
    found_.modrm = next();
    if (found_.mod() == 3) return;
    const uint8_t base = found_.rm() == 4 ? next() & 7 : found_.rm();
    if (found_.mod() == 0 && found_.rm() == 5) found_.rip_distance_at = at_;
    at_ += found_.mod() == 1 ? 1 : found_.mod() == 2 || base == 5 ? 4 : 0;
  }

  uint8_t immediate_bytes(char form) const {
    const bool is_wide = (found_.rex & 8) != 0;
    const uint8_t usual = has_short_operand_ && !is_wide ? 2 : 4;
    switch (form) {
        // clang-format off
      case 'b': case 'B': case 'j': return 1;
      case 'w': return 2;
      case 'J': return 4;
      case 'z': case 'Z': return usual;
      case 'v': return is_wide ? 8 : usual;
      case 'a': return has_short_address_ ? 4 : 8;
      case 't': return found_.reg() > 1 ? 0 : found_.opcode == 0xf6 ? 1 : usual;
      default: return 0;
        // clang-format on
    }
  }

  const std::string_view code_;
  uint8_t at_ = 0;  // It may pass the end, where the bytes read as zeros.
  bool has_short_operand_ = false;
  bool has_short_address_ = false;
  Encoding found_;
};

}  // namespace

std::optional<Encoding> Encoding::decode(std::string_view code) { return Decoder(code).run(); }

}  // namespace bigdir::preload
