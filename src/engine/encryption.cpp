#include "engine/encryption.h"

#include "base/hash.h"
#include "engine/backend/forwarding_backend.h"
#include "engine/superblock.h"

namespace bigdir {
namespace {

struct Envelope {
  std::string_view head;  // All that is in the clear. The seal covers it.
  std::string_view wrapped_key;
  std::string_view sealed;
};

Result<Envelope> parse_envelope(std::string_view stored) {
  // Anything else would let whoever can write the storage turn encryption off.
  if (!is_envelope(stored)) return damaged("superblock: it is not encrypted");
  if (const auto plain = decode_superblock(stored); plain.code() != ENOKEY) return plain.error();
  Decoder in(stored.substr(0, stored.size() - sizeof(uint64_t)));
  in.bytes(sizeof(uint32_t) + 2 * sizeof(uint64_t));
  const std::string_view wrapped_key = in.bytes(in.number());
  const std::string_view sealed = in.rest();
  if (!in.ok()) return damaged("superblock");
  return Envelope{{stored.data(), sealed.data()}, wrapped_key, sealed};
}

class EncryptedBackend final : public ForwardingBackend {
 public:
  EncryptedBackend(std::unique_ptr<Backend> stored, const VolumeKey& key, Environment& environment)
      : ForwardingBackend(*stored),
        stored_(std::move(stored)),
        cipher_(std::make_unique<Cipher>(key, environment)) {}

  Cipher* cipher() const override { return cipher_.get(); }

  Result<std::string> read_superblock() override {
    const std::string stored = TRY(inner().read_superblock());
    const Envelope envelope = TRY(parse_envelope(stored));
    std::string superblock;
    if (cipher_->open(envelope.sealed, envelope.head, superblock)) return superblock;
    return damaged("superblock: it fails authentication");
  }

  Status write_superblock(std::string_view superblock) override {
    if (superblock.size() + kMaxEnvelopeBytes > kMaxSuperblockBytes)
      return Error(Error::kFatal, "the superblock is too large to encrypt");
    const std::string wrapped_key = cipher_->key().wrapped;
    Encoder<kMaxSuperblockBytes> out;
    out.fixed(kFormatVersion, 4);
    out.fixed(kFeatureEnvelope, 8);
    out.fixed(0, 8);
    out.number(wrapped_key.size());
    out.bytes(wrapped_key);
    out.bytes(cipher_->seal(superblock, out.view()));
    out.fixed(checksum(out.view()), 8);
    return inner().write_superblock(out.view());
  }

 private:
  const std::unique_ptr<Backend> stored_;
  const std::unique_ptr<Cipher> cipher_;
};

}  // namespace

bool is_envelope(std::string_view stored_superblock) {
  Decoder in(stored_superblock);
  in.fixed(4);
  return (in.fixed(8) & kFeatureEnvelope) != 0;
}

Result<std::string> wrapped_key_in(std::string_view envelope) {
  return std::string(TRY(parse_envelope(envelope)).wrapped_key);
}

Result<std::unique_ptr<Backend>> open_encrypted(std::unique_ptr<Backend> stored, VolumeKey key,
                                                Environment& environment) {
  const std::string bytes = TRY(stored->named(stored->first_superblock()));
  const Envelope envelope = TRY(stored->named(parse_envelope(bytes)));
  const bool is_from_here =
      std::exchange(key.wrapped, envelope.wrapped_key) == envelope.wrapped_key;
  std::unique_ptr<Backend> backend = create_encrypted(std::move(stored), key, environment);
  if (std::string plain; backend->cipher()->open(envelope.sealed, envelope.head, plain))
    return backend;
  return (is_from_here ? damaged("superblock: it fails authentication")
                       : Error(EKEYREJECTED, "it is encrypted with another volume's key"))
      .within(backend->name());
}

std::unique_ptr<Backend> create_encrypted(std::unique_ptr<Backend> stored, const VolumeKey& key,
                                          Environment& environment) {
  return std::make_unique<EncryptedBackend>(std::move(stored), key, environment);
}

Status replace_wrapped_key(Backend& backend, std::string wrapped) {
  const std::string superblock = TRY(backend.read_superblock());
  TRY(check_writable_superblock(superblock));
  backend.cipher()->set_wrapped_key(std::move(wrapped));
  // A file keeps the superblock before, which the old passphrase would open.
  TRY(backend.write_superblock(superblock));
  return backend.write_superblock(superblock);
}

}  // namespace bigdir
