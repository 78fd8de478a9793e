#include "engine/segment/cipher.h"

#include <sodium.h>

#include "base/codec.h"
#include "base/hash.h"
#include "base/no_fork.h"
#include "base/units.h"
#include "engine/segment/xchacha.h"

namespace bigdir {
namespace {

static_assert(Cipher::kNonceBytes == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES);
constexpr size_t kTagBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;
static_assert(Cipher::kOverheadBytes == Cipher::kNonceBytes + kTagBytes);

// A forged superblock must not be able to ask for any amount of time or memory.
constexpr HashCost kMostCost{.passes = 16, .kibibytes = kGiB / kKiB};

enum Subkey : uint8_t { kMessageSubkey = 1, kMaskSubkey = 2, kNonceSubkey = 3 };

const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* writable_data(std::span<char> bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

// Chooses the fastest code that the processor can run.
void start_sodium() {
  const NoForkScope no_fork;
  CHECK(sodium_init() >= 0);
}

void add_randomness(std::span<unsigned char> bytes, Environment& environment) {
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i, word >>= 8) {
    if (i % sizeof word == 0) word = environment.random();
    bytes[i] ^= static_cast<unsigned char>(word);
  }
}

SecretKey subkey_of(const SecretKey& key, Subkey which) {
  SecretKey subkey;
  crypto_kdf_derive_from_key(subkey.bytes.data(), subkey.bytes.size(), which, "bigdir v",
                             key.bytes.data());
  return subkey;
}

Result<SecretKey> hash_passphrase(std::string_view passphrase, std::string_view salt,
                                  HashCost cost) {
  start_sodium();
  SecretKey key;
  if (cost.passes == 0) {
    crypto_generichash(key.bytes.data(), key.bytes.size(), unsigned_data(passphrase),
                       passphrase.size(), unsigned_data(salt), salt.size());
  } else if (crypto_pwhash(key.bytes.data(), key.bytes.size(), passphrase.data(), passphrase.size(),
                           unsigned_data(salt), cost.passes, cost.kibibytes * kKiB,
                           crypto_pwhash_ALG_ARGON2ID13) != 0) {
    return Error::from_errno("cannot hash the passphrase");
  }
  return key;
}

}  // namespace

SecretKey::~SecretKey() { sodium_memzero(bytes.data(), bytes.size()); }

VolumeKey VolumeKey::generate(Environment& environment) {
  VolumeKey key;
  add_randomness(key.secret.bytes, environment);
  return key;
}

Result<std::string> wrap_key(const SecretKey& key, std::string_view passphrase, HashCost cost,
                             Environment& environment) {
  std::string salt(crypto_pwhash_SALTBYTES, '\0');
  add_randomness({writable_data(salt), salt.size()}, environment);
  Encoder<2 * kMaxNumberBytes + crypto_pwhash_SALTBYTES> head;
  head.number(cost.passes);
  head.number(cost.kibibytes);
  head.bytes(salt);
  Cipher wrapper({TRY(hash_passphrase(passphrase, salt, cost))}, environment);
  const std::string_view plain(reinterpret_cast<const char*>(key.bytes.data()), key.bytes.size());
  return std::string(head.view()) + wrapper.seal(plain, head.view());
}

Result<VolumeKey> unwrap_key(std::string_view wrapped, std::string_view passphrase) {
  VolumeKey key{.wrapped = std::string(wrapped)};
  Decoder in(wrapped);
  const HashCost cost{in.number(), in.number()};
  const std::string_view salt = in.bytes(crypto_pwhash_SALTBYTES);
  const std::string_view head = wrapped.substr(0, wrapped.size() - in.remaining());
  const std::string_view sealed = in.bytes(key.secret.bytes.size() + Cipher::kOverheadBytes);
  if (!in.done() || cost.passes > kMostCost.passes || cost.kibibytes > kMostCost.kibibytes)
    return Error(Error::kDamage, "damaged key in the superblock");
  const Cipher wrapper({TRY(hash_passphrase(passphrase, salt, cost))}, Environment::system());
  std::string plain;
  if (!wrapper.open(sealed, head, plain)) return Error(EKEYREJECTED, "wrong key or passphrase");
  std::ranges::copy(plain, key.secret.bytes.begin());
  sodium_memzero(plain.data(), plain.size());
  return key;
}

Cipher::Cipher(const VolumeKey& key, Environment& environment)
    : volume_key_(key.secret), wrapped_key_(key.wrapped) {
  start_sodium();
  message_key_ = subkey_of(volume_key_, kMessageSubkey);
  mask_key_ = subkey_of(volume_key_, kMaskSubkey);
  nonce_key_ = subkey_of(volume_key_, kNonceSubkey);
  add_randomness(nonce_key_.bytes, environment);
}

VolumeKey Cipher::key() const {
  const Lock lock(mutex_);
  return {volume_key_, wrapped_key_};
}

void Cipher::set_wrapped_key(std::string wrapped) {
  const Lock lock(mutex_);
  wrapped_key_ = std::move(wrapped);
}

std::string Cipher::seal(std::string_view plain, std::string_view context) {
  std::string message(plain.size() + kOverheadBytes, '\0');
  plain.copy(&message[kNonceBytes], plain.size());
  seal_in_place(message, context);
  return message;
}

void Cipher::seal_in_place(std::span<char> message, std::string_view context) {
  const std::span<char> text = message.subspan(kNonceBytes, message.size() - kOverheadBytes);
  // This takes no system call. The text is mixed in so that a process which is restored twice from
  // one image does not use one nonce for two messages.
  const std::array<uint64_t, 2> unique{messages_.fetch_add(1, std::memory_order_relaxed),
                                       checksum({text.data(), text.size()}) + checksum(context)};
  std::array<unsigned char, crypto_core_hchacha20_OUTPUTBYTES> nonce{};
  crypto_core_hchacha20(nonce.data(), reinterpret_cast<const unsigned char*>(unique.data()),
                        nonce_key_.bytes.data(), nullptr);
  if (nonce[0] == 0) nonce[0] = 1;  // In a segment it would pass for padding.
  std::copy_n(nonce.begin(), kNonceBytes, message.begin());
  const xchacha::Tag tag =
      xchacha::encrypt({message_key_.bytes, message.first<kNonceBytes>(), context}, text);
  std::ranges::copy(tag, message.end() - kTagBytes);
}

bool Cipher::open(std::string_view sealed, std::string_view context, std::string& plain) const {
  if (sealed.size() < kOverheadBytes) return false;
  plain.resize(sealed.size() - kOverheadBytes);
  xchacha::Tag tag{};
  std::ranges::copy(sealed.substr(sealed.size() - kTagBytes), tag.begin());
  return xchacha::decrypt({message_key_.bytes, std::span(sealed).first<kNonceBytes>(), context},
                          sealed.substr(kNonceBytes, plain.size()), tag, plain.data());
}

std::string_view Cipher::peek(std::string_view bytes, std::span<char> into) const {
  if (bytes.size() < kOverheadBytes || bytes[0] == 0) return {};
  const size_t size = std::min(into.size(), bytes.size() - kOverheadBytes);
  // The first block of the key stream goes to Poly1305.
  crypto_stream_xchacha20_xor_ic(writable_data(into), unsigned_data(bytes) + kNonceBytes, size,
                                 unsigned_data(bytes), 1, message_key_.bytes.data());
  return {into.data(), size};
}

uint64_t Cipher::mask_of(std::string_view sealed) const {
  uint64_t mask = 0;
  crypto_shorthash(reinterpret_cast<unsigned char*>(&mask), unsigned_data(sealed),
                   std::min(sealed.size(), kNonceBytes), mask_key_.bytes.data());
  return mask;
}

}  // namespace bigdir
