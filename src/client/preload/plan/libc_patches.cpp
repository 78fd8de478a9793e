#include "client/preload/plan/libc_patches.h"

#if defined(__x86_64__)

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <vector>

#include "client/preload/plan/disassembly.h"
#include "client/preload/plan/libc_image.h"
#include "client/preload/plan/patch_plan.h"
#include "client/preload/plan/syscall_table.h"

namespace bigdir::preload {
namespace {

constexpr uint32_t kJumpBytes = 5;
constexpr uint32_t kShortJumpBytes = 2;
constexpr uint32_t kShortJumpReach = 120;

// A profiler finds no symbols in a part, so malloc and memcpy should be in none. But each part
// costs every process a call.
constexpr uint32_t kLargestGapInPart = 16 * Plan::kPageBytes;

// Puts a jump to a trampoline over the instructions before each `syscall`. The trampoline runs
// those, and enters the library with the address after the `syscall` in rcx.
class Planner {
 public:
  explicit Planner(Disassembly libc) : libc_(std::move(libc)), patched_(libc_.image) {}

  std::optional<std::string> write(Plan plan) {
    for (size_t i = 1; i + 1 < code_.size(); ++i) {
      if (code_[i].kind != Instruction::Kind::kSyscall) continue;
      if (libc_.bytes_of(code_[i + 1]) == "\xc3") plan.gadget = code_[i].offset;
      const std::optional<long> number = number_of(i);
      if (!(number && is_irrelevant(*number)) && !redirect(i)) return std::nullopt;
    }
    const std::vector<Plan::Part> parts = patched_parts();
    if (plan.gadget == 0 || trampolines_.size() > Plan::kTrampolineBytes ||
        parts.size() > plan.parts.size()) {
      return std::nullopt;
    }
    std::ranges::copy(parts, plan.parts.begin());
    std::string file(bytes_of(plan));
    file.resize(Plan::kPageBytes);
    file += trampolines_;
    file.resize(Plan::kPageBytes + Plan::kTrampolineBytes);
    for (const auto [offset, bytes] : parts) file.append(patched_, offset, bytes);
    return file;
  }

 private:
  template <class T>
  static std::string_view bytes_of(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }

  std::vector<Plan::Part> patched_parts() const {
    constexpr uint32_t kPage = Plan::kPageBytes;
    std::vector<Plan::Part> parts;
    for (uint32_t page = 0, end = 0; page < patched_.size(); page += kPage) {
      if (patched_.compare(page, kPage, libc_.image.substr(page, kPage)) == 0) continue;
      if (parts.empty() || page - end > kLargestGapInPart) parts.push_back({page});
      end = page + kPage;
      parts.back().bytes = end - parts.back().offset;
    }
    return parts;
  }

  std::optional<long> number_of(size_t syscall) const {
    // A thread's last call is in an endless loop, with just its argument and its number.
    const Instruction& next = code_[syscall + 1];
    if (next.kind == Instruction::Kind::kEnd && syscall >= 2 &&
        next.target == code_[syscall - 2].offset &&
        libc_.bytes_of(code_[syscall - 2]) == "\x31\xff") {
      return SYS_exit;
    }
    return libc_.rax_before(syscall);
  }

  // The first of the fewest instructions before the `syscall` that have `bytes`, and can be moved.
  std::optional<size_t> movable_run(size_t syscall, uint32_t bytes) const {
    size_t first = syscall;
    for (; code_[syscall].offset - code_[first].offset < bytes; --first) {
      if (first == 0 || libc_.is_target[code_[first].offset] ||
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
                         !libc_.is_target[code_[j].offset];
           ++j) {
        if (code_[j].end() - code_[i].offset < kJumpBytes) continue;
        libc_.is_target[code_[i].offset] = true;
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
    const uint32_t distance = Plan::kTrampolines + trampolines_.size() - (*jump + kJumpBytes);
    patched_.replace(*jump, kJumpBytes, std::string("\xe9").append(bytes_of(distance)));
    // A site that is too short for that has a short jump to it.
    if (const uint32_t site = code_[first].offset; site != *jump) {
      patched_[site] = '\xeb';
      patched_[site + 1] = static_cast<char>(*jump - (site + kShortJumpBytes));
    }
    for (size_t i = first; i < syscall; ++i) move_to_trampoline(code_[i]);
    emit("\x48\x8d\x0d", code_[syscall].end());  // lea TARGET(%rip), %rcx
    emit("\xff\x25", Plan::kEntryPointer);       // jmp *ENTRY(%rip)
    return true;
  }

  void move_to_trampoline(const Instruction& one) {
    const std::string_view bytes = libc_.bytes_of(one);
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
    const uint32_t distance =
        target - (Plan::kTrampolines + trampolines_.size() + sizeof distance + tail.size());
    trampolines_.append(bytes_of(distance)).append(tail);
  }

  Disassembly libc_;
  const std::vector<Instruction>& code_ = libc_.code;
  std::string patched_;
  std::string trampolines_;
};

struct CodeRange {
  uint32_t start = UINT32_MAX;
  uint32_t end = 0;
};

// By its sections, since older linkers put tables and constants in the executable segment too.
CodeRange find_code(std::istream& file) {
  const auto read_at = [&](auto& value, uint64_t offset) {
    return file.seekg(static_cast<std::streamoff>(offset))
        .read(reinterpret_cast<char*>(&value), sizeof value)
        .good();
  };
  CodeRange code;
  Elf64_Ehdr header{};
  Elf64_Shdr section{};
  read_at(header, 0);
  for (size_t i = 0; i < header.e_shnum && read_at(section, header.e_shoff + i * sizeof section);
       ++i) {
    if ((section.sh_flags & SHF_EXECINSTR) == 0) continue;
    code.start = std::min<uint32_t>(code.start, section.sh_offset);
    code.end = std::max<uint32_t>(code.end, section.sh_offset + section.sh_size);
  }
  return code;
}

// The start of its code, and of each function in its table for unwinding.
std::vector<uint32_t> function_starts(const LibcImage& libc, uint32_t code_start) {
  // The version, and the encodings that every linker uses. An address and a count follow.
  constexpr std::string_view kHead = "\x01\x1b\x03\x3b";
  std::vector<uint32_t> starts{code_start};
  if (libc.unwind_table == nullptr || std::string_view(libc.unwind_table, kHead.size()) != kHead)
    return starts;
  const auto* words = reinterpret_cast<const int32_t*>(libc.unwind_table);
  for (int32_t i = 0; i < words[2]; ++i) {
    const char* function = libc.unwind_table + words[3 + 2 * i];
    // The entry of a return from a signal begins a byte early, inside the instruction before.
    const bool is_aligned = reinterpret_cast<uintptr_t>(function) % 16 == 0;
    if (is_aligned && function > libc.base + code_start) starts.push_back(function - libc.base);
  }
  return starts;
}

}  // namespace

std::optional<std::string> plan_libc_patches(std::string_view token) {
  const std::optional<LibcImage> libc = LibcImage::find();
  Dl_info loaded{};
  if (!libc || ::dladdr(libc->base, &loaded) == 0) return std::nullopt;
  // From the file, since this process may itself run under `bigdir run`.
  const size_t text_start = libc->text.data() - libc->base;
  std::string image(text_start + libc->text.size(), '\0');
  const std::string_view build_id(libc->build_id.data(), sizeof(uint64_t));
  std::ifstream file(loaded.dli_fname);
  if (!file.read(image.data(), std::ssize(image)) || image.find(build_id) == std::string::npos ||
      libc->text_file_offset != text_start) {
    return std::nullopt;
  }
  const CodeRange code = find_code(file);
  if (code.start >= code.end) return std::nullopt;
  Plan plan{.build_id = libc->build_id};
  token.copy(plan.token.data(), plan.token.size());
  return Planner(Disassembly(image, function_starts(*libc, code.start), code.end)).write(plan);
}

}  // namespace bigdir::preload

#else

std::optional<std::string> bigdir::preload::plan_libc_patches(std::string_view /*token*/) {
  return std::nullopt;
}

#endif
