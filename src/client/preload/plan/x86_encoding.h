#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace bigdir::preload {

// The fields of one x86-64 instruction. Moving an instruction takes no more than these, and none of
// what a disassembler knows of its meaning.
struct Encoding {
  static constexpr uint16_t kVector = 0x1000;

  // Nothing if `code` starts with no instruction that a program may use, or with part of one.
  static std::optional<Encoding> decode(std::string_view code);

  // The fields of the ModRM byte, without their extension by REX.
  uint8_t mod() const { return modrm >> 6; }
  uint8_t reg() const { return (modrm >> 3) & 7; }
  uint8_t rm() const { return modrm & 7; }

  uint8_t length = 0;
  uint16_t opcode = 0;  // Plus 0x100 after 0F, 0x200 after 0F 38, and so on. VEX adds kVector.
  uint8_t rex = 0;
  bool has_repeat_prefix = false;
  uint8_t modrm = 0;
  uint8_t rip_distance_at = 0;  // Where an operand's distance from the end is, if it has one.
  uint8_t immediate_bytes = 0;
  int64_t immediate = 0;
  bool is_relative_jump = false;  // By `immediate`. Calls count too.
};

}  // namespace bigdir::preload
