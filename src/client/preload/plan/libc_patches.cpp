#include "client/preload/plan/libc_patches.h"

#if defined(__x86_64__)

#include <Zydis/Zydis.h>
#include <dlfcn.h>

#include <cstring>
#include <fstream>
#include <vector>

#include "client/preload/plan/libc_image.h"
#include "client/preload/plan/patch_plan.h"
#include "client/preload/plan/syscall_table.h"

namespace bigdir::preload {
namespace {

constexpr uint32_t kJumpBytes = 5;
constexpr uint32_t kShortJumpBytes = 2;
constexpr uint32_t kShortJumpReach = 120;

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

  uint32_t offset;  // From libc's base.
  uint8_t length;
  Kind kind;
  uint8_t field;  // For kBranch, the condition.
  uint32_t target;

  uint32_t end() const { return offset + length; }
};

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

class Planner {
 public:
  // `image` is libc from its base to the end of its code.
  Planner(std::string_view image, uint32_t text_start) : image_(image), is_target_(image.size()) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    for (uint32_t offset = text_start; offset < image.size(); offset = code_.back().end()) {
      ZydisDecodedInstruction decoded;
      const bool is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
          &decoder, nullptr, &image[offset], image.size() - offset, &decoded));
      code_.push_back(is_valid ? classify(decoded, offset)
                               : Instruction{offset, 1, Instruction::Kind::kFixed});
      if (code_.back().target < image.size()) is_target_[code_.back().target] = true;
    }
  }

  std::optional<std::string> plan(PlanHeader header) {
    for (size_t i = 1; i + 1 < code_.size(); ++i) {
      if (code_[i].kind != Instruction::Kind::kSyscall) continue;
      if (bytes_of(code_[i + 1]) == "\xc3") header.gadget = code_[i].offset;
      const std::optional<long> number = number_of(i);
      if (!(number && is_irrelevant(*number)) && !redirect(i)) return std::nullopt;
    }
    header.patches = patches_.size();
    header.relocations = relocations_.size();
    header.code_bytes = trampolines_.size();
    std::string file;
    append(file, std::span(&header, 1));
    append(file, std::span(patches_));
    append(file, std::span(relocations_));
    file += trampolines_;
    if (header.gadget == 0 || trampolines_.size() > PlanHeader::kMaxCodeBytes ||
        file.size() > PlanHeader::kMaxFileBytes) {
      return std::nullopt;
    }
    file.resize(PlanHeader::kMaxFileBytes);
    return file;
  }

 private:
  template <class T>
  static void append(std::string& to, std::span<T> items) {
    to.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
  }
  std::string_view bytes_of(const Instruction& one) const {
    return image_.substr(one.offset, one.length);
  }

  // If the instruction before the `syscall` sets it, and nothing jumps past that.
  std::optional<long> number_of(size_t syscall) const {
    // A thread's last call is in an endless loop, with just its argument and its number.
    const Instruction& next = code_[syscall + 1];
    if (next.kind == Instruction::Kind::kEnd && syscall >= 2 &&
        next.target == code_[syscall - 2].offset && bytes_of(code_[syscall - 2]) == "\x31\xff") {
      return SYS_exit;
    }
    const std::string_view before = bytes_of(code_[syscall - 1]);
    const bool is_load = (before.size() == 5 && before[0] == '\xb8') ||
                         (before.size() == 7 && before.starts_with("\x48\xc7\xc0"));
    if (!is_load || is_target_[code_[syscall].offset]) return std::nullopt;
    int32_t number = 0;
    std::memcpy(&number, &before[before.size() - sizeof number], sizeof number);
    return number;
  }

  // The first of the fewest instructions before the `syscall` that have `bytes`, and can be moved.
  std::optional<size_t> movable_run(size_t syscall, uint32_t bytes) const {
    size_t first = syscall;
    for (; code_[syscall].offset - code_[first].offset < bytes; --first) {
      if (first == 0 || is_target_[code_[first].offset] ||
          code_[first - 1].kind >= Instruction::Kind::kFixed) {
        return std::nullopt;
      }
    }
    return first;
  }

  // Finds room for a jump near an instruction, among bytes that are never executed.
  std::optional<uint32_t> take_padding(size_t near) {
    const uint32_t origin = code_[near].offset;
    size_t i = near;
    while (i > 1 && origin - code_[i - 1].offset < kShortJumpReach) --i;
    for (; i < code_.size() && code_[i].offset < origin + kShortJumpReach; ++i) {
      if (code_[i - 1].kind != Instruction::Kind::kEnd) continue;
      for (size_t j = i; j < code_.size() && code_[j].kind == Instruction::Kind::kNop &&
                         !is_target_[code_[j].offset];
           ++j) {
        if (code_[j].end() - code_[i].offset < kJumpBytes) continue;
        is_target_[code_[i].offset] = true;
        return code_[i].offset;
      }
    }
    return std::nullopt;
  }

  bool redirect(size_t syscall) {
    const std::optional<size_t> roomy = movable_run(syscall, kJumpBytes);
    const std::optional<size_t> run = roomy ? roomy : movable_run(syscall, kShortJumpBytes);
    if (!run) return false;
    const size_t first = *run;
    const std::optional<uint32_t> jump = roomy ? code_[first].offset : take_padding(first);
    if (!jump) return false;
    patches_.push_back({code_[first].offset, *jump, static_cast<uint32_t>(trampolines_.size())});
    for (size_t i = first; i < syscall; ++i) move_to_trampoline(code_[i]);
    emit("\x48\x8d\x0d", code_[syscall].end());  // lea TARGET(%rip), %rcx
    emit("\xff\x25", 0);                         // jmp *ENTRY(%rip)
    relocations_.pop_back();                     // The entry pointer moves with the trampolines.
    return true;
  }

  void move_to_trampoline(const Instruction& one) {
    const std::string_view bytes = bytes_of(one);
    if (one.kind == Instruction::Kind::kBranch) {
      emit(std::string{'\x0f', static_cast<char>(0x80 | one.field)}, one.target);
    } else if (one.kind == Instruction::Kind::kRelative) {
      int32_t distance = 0;
      std::memcpy(&distance, &bytes[one.field], sizeof distance);
      emit(bytes.substr(0, one.field), one.end() + distance,
           bytes.substr(one.field + sizeof distance));
    } else {
      trampolines_ += bytes;
    }
  }

  // An instruction that has the distance to `target` between `head` and `tail`.
  void emit(std::string_view head, uint32_t target, std::string_view tail = {}) {
    trampolines_ += head;
    relocations_.push_back(trampolines_.size());
    const uint32_t distance = target - (trampolines_.size() + sizeof distance + tail.size());
    append(trampolines_, std::span(&distance, 1));
    trampolines_ += tail;
  }

  const std::string_view image_;
  std::vector<Instruction> code_;
  std::vector<bool> is_target_;
  std::vector<Patch> patches_;
  std::vector<Relocation> relocations_;
  std::string trampolines_ = std::string(kEntryPointerBytes, '\0');
};

}  // namespace

std::optional<std::string> plan_libc_patches(std::string_view token) {
  const std::optional<LibcImage> libc = LibcImage::find();
  Dl_info loaded{};
  if (!libc || ::dladdr(libc->base, &loaded) == 0) return std::nullopt;
  // From the file, since this process may itself run under `bigdir run`.
  const size_t text_start = libc->text.data() - libc->base;
  std::string image(text_start + libc->text.size(), '\0');
  const std::string_view build_id(libc->build_id.data(), sizeof(uint64_t));
  if (!std::ifstream(loaded.dli_fname).read(image.data(), std::ssize(image)) ||
      image.find(build_id) == std::string::npos || libc->text_file_offset != text_start) {
    return std::nullopt;
  }
  PlanHeader header{.build_id = libc->build_id};
  token.copy(header.token.data(), header.token.size());
  return Planner(image, text_start).plan(header);
}

}  // namespace bigdir::preload

#else

std::optional<std::string> bigdir::preload::plan_libc_patches(std::string_view /*token*/) {
  return std::nullopt;
}

#endif
