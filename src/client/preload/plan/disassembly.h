#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace bigdir::preload {

struct Instruction {
  enum class Kind : uint8_t {
    kMovable,
    kRelative,  // Four bytes at `field` are a distance from its end.
    kBranch,    // A conditional one, to `target`.
    kFixed,     // This and the rest cannot be moved.
    kNop,
    kEnd,  // Execution never goes on to the next.
    kSyscall,
  };

  uint32_t offset;  // From the image's base.
  uint8_t length;
  Kind kind;
  uint8_t field;  // For kBranch, the condition.
  uint32_t target;

  uint32_t end() const { return offset + length; }
};

// The x86-64 code around each `syscall` of a library. All of it would take several times as long.
struct Disassembly {
  // `whole` reaches from the library's base at least to `end`, where its code ends. `functions` are
  // offsets at which an instruction is known to start, in order. The first is the start of the
  // code.
  Disassembly(std::string_view whole, std::span<const uint32_t> functions, uint32_t end);

  std::string_view bytes_of(const Instruction& one) const {
    return image.substr(one.offset, one.length);
  }
  // The constant that is in rax whenever `code[index]` is reached, if that is plain to see.
  std::optional<long> rax_before(size_t index) const;

  const std::string_view image;
  std::vector<Instruction> code;  // A kFixed without length stands for each gap.
  std::vector<bool> is_target;    // By offset. It may be true where no jump leads.
};

}  // namespace bigdir::preload
