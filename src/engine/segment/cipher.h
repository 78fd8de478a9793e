#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// 256 bits, which are wiped when they go.
struct SecretKey {
  ~SecretKey();

  std::array<unsigned char, 32> bytes{};
};

// What encrypts a volume, its copies and its clones. It never changes.
struct VolumeKey {
  static VolumeKey generate(Environment& environment);

  SecretKey secret;
  // The same under a user's passphrase, as the superblock has it.
  std::string wrapped;
};

// Argon2id's. Zero passes stand for one fast hash, which is enough for random bytes.
struct HashCost {
  uint64_t passes = 3;
  uint64_t kibibytes = uint64_t{64} * 1024;
};

Result<std::string> wrap_key(const SecretKey& key, std::string_view passphrase, HashCost cost,
                             Environment& environment);
// EKEYREJECTED for another passphrase.
Result<VolumeKey> unwrap_key(std::string_view wrapped, std::string_view passphrase);

// XChaCha20-Poly1305 under a volume's key. A sealed message is a nonce, the ciphertext and a tag.
// It looks random throughout, so a run of them does not show where each ends. Any thread may call.
class Cipher {
 public:
  static constexpr size_t kNonceBytes = 24;
  static constexpr size_t kOverheadBytes = kNonceBytes + 16;

  Cipher(const VolumeKey& key, Environment& environment);

  VolumeKey key() const;
  // For the superblocks that are written from now on.
  void set_wrapped_key(std::string wrapped);

  // `context` is authenticated but not stored, and tells kinds of message apart. A block has none.
  std::string seal(std::string_view plain, std::string_view context);
  // `message` is the plaintext, with room for the nonce before it and for the tag after it.
  void seal_in_place(std::span<char> message, std::string_view context = {});
  // False if it was changed, or sealed with another key or context.
  bool open(std::string_view sealed, std::string_view context, std::string& plain) const;
  // The first bytes of the message that may start at `bytes`. They are not authenticated.
  std::string_view peek(std::string_view bytes, std::span<char> into) const;

  // Pseudorandom bits that go with a sealed message, and that only the key's holder knows.
  uint64_t mask_of(std::string_view sealed) const;

 private:
  SecretKey volume_key_;
  SecretKey message_key_;
  SecretKey mask_key_;
  SecretKey nonce_key_;  // Each Cipher has its own.
  std::atomic<uint64_t> messages_ = 0;
  mutable Mutex mutex_;
  std::string wrapped_key_ GUARDED_BY(mutex_);
};

}  // namespace bigdir
