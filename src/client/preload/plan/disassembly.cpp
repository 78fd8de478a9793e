#include "client/preload/plan/disassembly.h"

#if defined(__x86_64__)

#include <Zydis/Zydis.h>

#include <algorithm>
#include <cstring>

namespace bigdir::preload {
namespace {

// A patch may use padding a short jump away, and another short jump may lead into that.
constexpr uint32_t kMargin = 3 * 128;

ZydisDecoder make_decoder() {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  return decoder;
}

Instruction classify(const ZydisDecodedInstruction& decoded, uint32_t offset) {
  using Kind = Instruction::Kind;
  Instruction one{offset, decoded.length, Kind::kMovable};
  const bool is_branch = decoded.raw.imm[0].is_relative != 0;
  if (is_branch) one.target = one.end() + decoded.raw.imm[0].value.s;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
    one.kind = Kind::kSyscall;
  } else if (is_branch && ((decoded.opcode & 0xf0) == 0x70 || (decoded.opcode & 0xf0) == 0x80)) {
    one.kind = Kind::kBranch;
    one.field = decoded.opcode & 0x0f;
  } else if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP) {
    one.kind = Kind::kNop;
  } else if (decoded.mnemonic == ZYDIS_MNEMONIC_JMP || decoded.mnemonic == ZYDIS_MNEMONIC_RET) {
    one.kind = Kind::kEnd;
  } else if (is_branch || decoded.mnemonic == ZYDIS_MNEMONIC_CALL) {
    one.kind = Kind::kFixed;
  } else if ((decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && decoded.raw.modrm.mod == 0 &&
             decoded.raw.modrm.rm == 5) {
    one.kind = Kind::kRelative;
    one.field = decoded.raw.disp.offset;
  }
  return one;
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

Disassembly::Disassembly(std::string_view whole, std::span<const uint32_t> functions)
    : image(whole), is_target(whole.size()) {
  ZydisDecoder decoder = make_decoder();
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  mark_long_jumps(image, functions[0], is_target);
  uint32_t offset = 0;
  for (size_t found = functions[0]; (found = image.find("\x0f\x05", found)) != image.npos;
       ++found) {
    const uint32_t from = std::max<size_t>(found, functions[0] + kMargin) - kMargin;
    const uint32_t function = std::ranges::upper_bound(functions, from)[-1];
    if (function > offset) code.push_back({offset = function, 0, Instruction::Kind::kFixed});
    for (; offset < std::min(found + kMargin, image.size()); offset = code.back().end()) {
      ZydisDecodedInstruction decoded;
      const bool is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
          &decoder, nullptr, &image[offset], image.size() - offset, &decoded));
      code.push_back(is_valid ? classify(decoded, offset)
                              : Instruction{offset, 1, Instruction::Kind::kFixed});
      if (code.back().target < image.size()) is_target[code.back().target] = true;
    }
  }
}

std::optional<long> Disassembly::rax_before(size_t index) const {
  const ZydisDecoder decoder = make_decoder();
  for (; !is_target[code[index].offset] && code[index - 1].kind < Instruction::Kind::kFixed;
       --index) {
    const std::string_view bytes = bytes_of(code[index - 1]);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands);
    const auto writes_rax = [](const ZydisDecodedOperand& operand) {
      return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
             (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 &&
             ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value) ==
                 ZYDIS_REGISTER_RAX;
    };
    if (std::none_of(operands, operands + decoded.operand_count, writes_rax)) continue;
    const bool is_constant = decoded.mnemonic == ZYDIS_MNEMONIC_MOV && operands[0].size >= 32 &&
                             operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    return is_constant ? std::optional(operands[1].imm.value.s) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace bigdir::preload

#endif
