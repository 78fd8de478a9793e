#include "client/preload/patcher.h"

#include "client/preload/kernel.h"

namespace bigdir::preload {
namespace {

bool map_at(char* address, size_t bytes, int protection, int flags, long file = -1,
            size_t offset = 0) {
  return sys(SYS_mmap, address, bytes, protection, flags | MAP_PRIVATE, file, offset) ==
         reinterpret_cast<long>(address);
}

}  // namespace

bool is_glibc() { return gnu_get_libc_version != nullptr; }

Patcher::Patcher(std::string_view variable) {
  const std::optional<LibcImage> image = LibcImage::find();
  const size_t token_bytes = sizeof plan_.token;
  if (!image || variable.size() <= token_bytes) return;
  file_ = sys(SYS_open, variable.data() + token_bytes, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  // Only a memfd has seals, and `bigdir run` seals its own once it is whole.
  if (sys(SYS_fcntl, file_, F_GET_SEALS) <= 0 ||
      sys(SYS_pread64, file_, &plan_, sizeof plan_, 0) != sizeof plan_ ||
      !variable.starts_with({plan_.token.data(), token_bytes}) ||
      plan_.build_id != image->build_id) {
    return;
  }
  libc_ = *image;
  bigdir_gadget = libc_.base + plan_.gadget;
}

Patcher::~Patcher() {
  if (file_ >= 0) sys(SYS_close, file_);
}

bool Patcher::apply() const {
  constexpr int kCode = PROT_READ | PROT_EXEC;
  char* const entry_pointer = libc_.base + Plan::kEntryPointer;
  if (!map_at(entry_pointer, Plan::kPageBytes, PROT_READ | PROT_WRITE,
              MAP_FIXED_NOREPLACE | MAP_ANONYMOUS) ||
      !map_at(libc_.base + Plan::kTrampolines, Plan::kTrampolineBytes, kCode, MAP_FIXED_NOREPLACE,
              file_, Plan::kPageBytes)) {
    return false;
  }
  *reinterpret_cast<void (**)()>(entry_pointer) = bigdir_enter;
  size_t offset = Plan::kPageBytes + Plan::kTrampolineBytes;
  for (const auto [start, bytes] : plan_.parts) {
    if (bytes > 0 && !map_at(libc_.base + start, bytes, kCode, MAP_FIXED, file_, offset))
      return false;
    offset += bytes;
  }
  return true;
}

}  // namespace bigdir::preload
