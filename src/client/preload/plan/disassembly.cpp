#include "client/preload/plan/disassembly.h"

#include <algorithm>
#include <cstring>

#include "client/preload/plan/x86_encoding.h"

namespace bigdir::preload {
namespace {

// A patch may use padding a short jump away, and another short jump may lead into that.
constexpr uint32_t kMargin = 3 * 128;

bool is_between(uint16_t opcode, uint16_t first, uint16_t last) {
  return first <= opcode && opcode <= last;
}

bool is_conditional_jump(uint16_t opcode) {
  return is_between(opcode, 0x70, 0x7f) || is_between(opcode, 0x180, 0x18f);
}

Instruction classify(const Encoding& decoded, uint32_t offset) {
  using Kind = Instruction::Kind;
  Instruction one{offset, decoded.length, Kind::kMovable};
  const uint16_t opcode = decoded.opcode;
  const bool is_nop =
      opcode == 0x11f || (opcode == 0x90 && !decoded.has_repeat_prefix && (decoded.rex & 1) == 0);
  const bool is_jump =
      opcode == 0xe9 || opcode == 0xeb || (opcode == 0xff && is_between(decoded.reg(), 4, 5));
  const bool is_return = is_between(opcode, 0xc2, 0xc3) || is_between(opcode, 0xca, 0xcb);
  const bool is_indirect_call = opcode == 0xff && is_between(decoded.reg(), 2, 3);
  if (decoded.is_relative_jump) one.target = one.end() + decoded.immediate;
  if (opcode == 0x105) {
    one.kind = Kind::kSyscall;
  } else if (is_conditional_jump(opcode)) {
    one.kind = Kind::kBranch;
    one.field = opcode & 0x0f;
  } else if (is_nop) {
    one.kind = Kind::kNop;
  } else if (is_jump || is_return) {
    one.kind = Kind::kEnd;
  } else if (decoded.is_relative_jump || is_indirect_call) {
    one.kind = Kind::kFixed;
  } else if (decoded.rip_distance_at != 0) {
    one.kind = Kind::kRelative;
    one.field = decoded.rip_distance_at;
  }
  return one;
}

// True too for whatever is not among the instructions that usually set up a system call.
bool may_write_rax(const Encoding& decoded) {
  // Without REX, the fifth register may be ah.
  const auto is_rax = [&](int number, int rex_bit) {
    return (decoded.rex & rex_bit) == 0 && (number == 0 || (number == 4 && decoded.rex == 0));
  };
  const bool reg_is_rax = is_rax(decoded.reg(), 4);
  const bool rm_is_rax = decoded.mod() == 3 && is_rax(decoded.rm(), 1);
  const uint16_t opcode = decoded.opcode;
  if (is_conditional_jump(opcode) || is_between(opcode, 0x38, 0x3d)) return false;  // cmp
  if (is_between(opcode, 0x50, 0x57)) return false;                                 // push
  if (opcode < 0x38 && (opcode & 4) == 0) return (opcode & 2) != 0 ? reg_is_rax : rm_is_rax;  // add
  if (is_between(opcode, 0x58, 0x5f) || is_between(opcode, 0xb0, 0xbf))  // pop, mov
    return is_rax(opcode & 7, 1);
  if (is_between(opcode, 0x140, 0x14f)) return reg_is_rax;  // cmov
  if (is_between(opcode, 0x190, 0x19f)) return rm_is_rax;   // set
  switch (opcode) {
      // clang-format off
    case 0x84: case 0x85:                                                // test
    case 0x110: case 0x111: case 0x128: case 0x129: case 0x1ef:          // movups, movaps, pxor
      return false;
    case 0x63: case 0x8b: case 0x8d: case 0x1b6: case 0x1b7:             // mov, lea, movzx
      return reg_is_rax;
    case 0x80: case 0x81: case 0x83: case 0xc1:                          // With a constant.
    case 0x88: case 0x89: case 0xc6: case 0xc7:                          // mov
      // clang-format on
      return rm_is_rax;
    default:
      return true;
  }
}

// Takes all bytes that look like a long jump or a call for one.
void mark_long_jumps(std::string_view image, uint32_t start, std::vector<bool>& is_target) {
  for (uint32_t at = start + 1; at + 1 + sizeof(uint32_t) <= image.size(); ++at) {
    const auto opcode = static_cast<uint8_t>(image[at]);
    if ((opcode & 0xfe) != 0xe8 && ((opcode & 0xf0) != 0x80 || image[at - 1] != '\x0f')) continue;
    uint32_t distance = 0;
    std::memcpy(&distance, &image[at + 1], sizeof distance);
    const uint32_t target = at + 1 + sizeof distance + distance;
    if (target < image.size()) is_target[target] = true;
  }
}

}  // namespace

Disassembly::Disassembly(std::string_view whole, std::span<const uint32_t> functions, uint32_t end)
    : image(whole), is_target(whole.size()) {
  const std::string_view text = image.substr(0, end);
  mark_long_jumps(text, functions[0], is_target);
  uint32_t offset = 0;
  for (size_t found = functions[0]; (found = text.find("\x0f\x05", found)) != text.npos; ++found) {
    const uint32_t from = std::max<size_t>(found, functions[0] + kMargin) - kMargin;
    const uint32_t function = std::ranges::upper_bound(functions, from)[-1];
    if (function > offset) code.push_back({offset = function, 0, Instruction::Kind::kFixed});
    for (; offset < std::min(found + kMargin, text.size()); offset = code.back().end()) {
      const std::optional<Encoding> decoded = Encoding::decode(text.substr(offset));
      code.push_back(decoded ? classify(*decoded, offset)
                             : Instruction{offset, 1, Instruction::Kind::kFixed});
      if (code.back().target < image.size()) is_target[code.back().target] = true;
    }
  }
}

std::optional<long> Disassembly::rax_before(size_t index) const {
  for (; !is_target[code[index].offset] && code[index - 1].kind < Instruction::Kind::kFixed;
       --index) {
    const std::optional<Encoding> decoded = Encoding::decode(bytes_of(code[index - 1]));
    if (!decoded) break;
    if (!may_write_rax(*decoded)) continue;
    const bool is_move =
        decoded->opcode == 0xb8 || (decoded->opcode == 0xc7 && decoded->modrm == 0xc0);
    if (is_move && decoded->immediate_bytes >= sizeof(int32_t)) return decoded->immediate;
    break;
  }
  return std::nullopt;
}

}  // namespace bigdir::preload
