#include "server/fuse/spill_file.h"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include <cstdlib>

namespace bigdir::fuse {

SpillFile::SpillFile(const std::string& directory, bool encrypts) {
  if (encrypts) {
    CHECK(sodium_init() >= 0);
    crypto_stream_chacha20_keygen(key_.emplace().data());
  }
  std::string path = directory + "/bigdir-XXXXXX";
  file_ = UniqueFd(::mkostemp(path.data(), O_CLOEXEC));
  if (!file_.valid() || ::unlink(path.c_str()) != 0) opened_ = Error::from_errno(directory);
}

Result<SpillFile::Slot> SpillFile::put(std::span<const char> bytes) {
  TRY(opened_);
  const Slot slot{allocate(), bytes.size(), puts_++};
  std::string encrypted;
  if (key_) {
    encrypted.resize(bytes.size());
    apply_key(slot, bytes.data(), encrypted.data());
    bytes = encrypted;
  }
  const ssize_t count = ::pwrite(file_.get(), bytes.data(), bytes.size(), slot.offset);
  if (count == std::ssize(bytes)) return slot;
  const Error error(count < 0 ? errno : ENOSPC);
  release(slot.offset);
  return error;
}

Result<Buffer> SpillFile::take(Slot slot) {
  Buffer buffer(slot.bytes);
  const ssize_t count = ::pread(file_.get(), buffer.bytes().data(), slot.bytes, slot.offset);
  const int code = count < 0 ? errno : EIO;
  release(slot.offset);
  if (count != std::ssize(buffer.bytes())) return Error(code);
  if (key_) apply_key(slot, buffer.bytes().data(), buffer.bytes().data());
  return buffer;
}

void SpillFile::apply_key(const Slot& slot, const char* from, char* to) const {
  crypto_stream_chacha20_xor(reinterpret_cast<unsigned char*>(to),
                             reinterpret_cast<const unsigned char*>(from), slot.bytes,
                             reinterpret_cast<const unsigned char*>(&slot.nonce), key_->data());
}

off_t SpillFile::allocate() {
  const Lock lock(mutex_);
  if (unused_.empty()) return static_cast<off_t>(slots_++ * kRequestBufferBytes);
  const off_t offset = unused_.back();
  unused_.pop_back();
  return offset;
}

void SpillFile::release(off_t offset) {
  // The host then has no reason to write these bytes to its disk.
  (void)::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                    kRequestBufferBytes);
  const Lock lock(mutex_);
  unused_.push_back(offset);
}

}  // namespace bigdir::fuse
