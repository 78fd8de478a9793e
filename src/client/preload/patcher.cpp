#include "client/preload/patcher.h"

#include <cstring>

#include "client/preload/kernel.h"
#include "client/preload/plan/libc_image.h"
#include "client/preload/plan/patch_plan.h"

namespace bigdir::preload {
namespace {

constexpr size_t kPageSize = 4096;

// In this library, which the loader puts within a jump of libc.
alignas(kPageSize) std::array<char, PlanHeader::kMaxCodeBytes> trampolines;
LibcImage libc;
const PlanHeader* plan = nullptr;

long protect(std::span<char> memory, int protection) {
  const uintptr_t skipped = reinterpret_cast<uintptr_t>(memory.data()) % kPageSize;
  return sys(SYS_mprotect, memory.data() - skipped, memory.size() + skipped, protection);
}

// Each page that is patched must be copied, and one call for several costs less than their faults.
void copy_pages(std::span<const Patch> patches) {
  constexpr int kPopulateWrite = 23;  // An advice that Linux has from 5.14 on.
  for (size_t i = 0; i < patches.size();) {
    const size_t first = patches[i].site / kPageSize;
    size_t end = first + 1;
    for (; i < patches.size() && patches[i].site / kPageSize <= end; ++i) {
      end = patches[i].site / kPageSize + 1;
    }
    sys(SYS_madvise, libc.base + first * kPageSize, (end - first) * kPageSize, kPopulateWrite);
  }
}

void add_to_int32(char* bytes, int64_t amount) {
  int32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  value += static_cast<int32_t>(amount);
  std::memcpy(bytes, &value, sizeof value);
}

}  // namespace

bool is_glibc() { return gnu_get_libc_version != nullptr; }

std::span<char> load_plan(std::string_view variable) {
  const std::optional<LibcImage> image = LibcImage::find();
  const size_t token_bytes = sizeof plan->token;
  if (!image || variable.size() <= token_bytes) return {};
  const long file = sys(SYS_open, variable.data() + token_bytes, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (file < 0) return {};
  // Only a memfd has seals, and `bigdir run` seals its own at the full size.
  const bool is_whole = sys(SYS_fcntl, file, F_GET_SEALS) > 0 &&
                        sys(SYS_lseek, file, 0, SEEK_END) == PlanHeader::kMaxFileBytes;
  const long address =
      is_whole ? sys(SYS_mmap, 0, PlanHeader::kMaxFileBytes, PROT_READ, MAP_PRIVATE, file, 0) : -1;
  sys(SYS_close, file);
  if (address < 0) return {};

  plan = reinterpret_cast<const PlanHeader*>(address);
  libc = *image;
  const int64_t distance = libc.base - trampolines.data();
  if (!variable.starts_with({plan->token.data(), token_bytes}) || plan->build_id != libc.build_id ||
      distance < INT32_MIN / 2 || distance > INT32_MAX / 2) {
    return {};
  }
  bigdir_gadget = libc.base + plan->gadget;
  return libc.text;
}

bool apply_plan() {
  const std::span patches(reinterpret_cast<const Patch*>(plan + 1), plan->patches);
  const std::span relocations(reinterpret_cast<const Relocation*>(patches.data() + patches.size()),
                              plan->relocations);
  std::memcpy(trampolines.data(), relocations.data() + relocations.size(), plan->code_bytes);
  const auto entry = &bigdir_enter;
  std::memcpy(trampolines.data(), &entry, kEntryPointerBytes);
  for (const Relocation at : relocations) {
    add_to_int32(&trampolines[at], libc.base - trampolines.data());
  }
  // It stays executable, since these calls are made from it.
  if (protect(trampolines, PROT_READ | PROT_EXEC) != 0 ||
      protect(libc.text, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
    return false;
  }
  copy_pages(patches);
  for (const Patch& patch : patches) {
    char* place = libc.base + patch.jump;
    std::array<char, 5> jump{'\xe9'};
    add_to_int32(&jump[1], &trampolines[patch.trampoline] - (place + jump.size()));
    std::memcpy(place, jump.data(), jump.size());
    if (patch.jump == patch.site) continue;
    const std::array<char, 2> short_jump{'\xeb', static_cast<char>(patch.jump - (patch.site + 2))};
    std::memcpy(libc.base + patch.site, short_jump.data(), short_jump.size());
  }
  protect(libc.text, PROT_READ | PROT_EXEC);
  sys(SYS_munmap, plan, PlanHeader::kMaxFileBytes);
  return true;
}

}  // namespace bigdir::preload
