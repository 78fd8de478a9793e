#include "engine/encryption.h"

#include <sodium.h>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

class EncryptedVolume : public VolumeTest {
 protected:
  // With one copy of the metadata, so that no twin makes up for a change.
  void SetUp() override {
    options_.read_only = true;
    disk_ = must(make_sample_volume(Ending::kClosed, /*compress=*/true, /*mirrors=*/false,
                                    /*encrypts=*/true));
    mount();
    sound_ = tree_of(fs());
    unmount();
  }

  Pointer top() const {
    return must(decode_superblock(must(must(read_sim_backend(*disk_))->read_superblock())))
        .checkpoint.tree;
  }

  // As whoever can write the storage would: the checksums around it are right.
  void store_superblock(const std::string& stored) {
    const auto storage = must(disk_->open_backend(OpenMode::kWrite, environment_));
    for (int copy = 0; copy < 2; ++copy) must(storage->write_superblock(stored));
  }

  std::string stored_superblock() {
    return must(must(disk_->open_backend(OpenMode::kRead, environment_))->read_superblock());
  }

  Tree sound_;
};

TEST_F(EncryptedVolume, HoldsWhatAPlainOneDoesAndShowsNoneOfIt) {
  const std::string contents = disk_->contents();
  const std::string superblock = must(must(read_sim_backend(*disk_))->read_superblock());
  must(verify_sim_volume(*disk_));
  disk_ = must(make_sample_volume(Ending::kClosed));
  mount();
  EXPECT_EQ(first_difference(sound_, tree_of(fs())), "");
  for (const std::string& secret :
       {std::string("file-47"), std::string(kSampleSnapshot), noise(1, 9000).substr(5000, 16)}) {
    EXPECT_NE(disk_->contents().find(secret), std::string::npos);
    EXPECT_EQ(contents.find(secret), std::string::npos);
  }
  EXPECT_EQ(contents.find(superblock.substr(superblock.size() - 8)), std::string::npos);
}

TEST_F(EncryptedVolume, AChangedBlockIsRefusedEvenWithAChecksumToMatch) {
  const auto backend = must(read_sim_backend(*disk_));
  const std::string stored = must(read_stored(*backend, top()));
  const auto decodes = [&](const std::string& bytes) {
    std::string scratch;
    return decode_block({.checksum = block_checksum(bytes, backend->cipher())}, bytes,
                        BlockKind::kNode, backend->cipher(), scratch)
        .ok();
  };
  EXPECT_TRUE(decodes(stored));
  for (size_t at = 0; at < stored.size(); ++at) {
    std::string changed = stored;
    changed[at] ^= 1;
    EXPECT_FALSE(decodes(changed)) << at;
    EXPECT_FALSE(decodes(stored.substr(0, at))) << at;
  }
}

TEST_F(EncryptedVolume, ABlockCannotStandInForAnother) {
  Cipher cipher({}, environment_);
  std::array<std::string, 2> stored;
  for (std::string& bytes : stored)
    encode_block({BlockKind::kPage, {}, "same"}, Codec::kNone, &cipher, bytes);
  EXPECT_NE(stored[0].substr(0, Cipher::kNonceBytes), stored[1].substr(0, Cipher::kNonceBytes));
  const Pointer first{.checksum = block_checksum(stored[0], &cipher)};
  EXPECT_NE(first.checksum, checksum(stored[0]));
  std::string scratch;
  EXPECT_EQ(must(decode_block(first, stored[0], BlockKind::kPage, &cipher, scratch)).payload,
            "same");
  EXPECT_TRUE(
      decode_block(first, stored[1], BlockKind::kPage, &cipher, scratch).is(Error::kDamage));
}

TEST_F(EncryptedVolume, AChangedOrPlainSuperblockIsRefused) {
  const std::string stored = stored_superblock();
  const std::string plain = must(must(read_sim_backend(*disk_))->read_superblock());
  EXPECT_EQ(decode_superblock(stored).code(), ENOKEY);
  for (size_t at = 0; at < stored.size() - 8; ++at) {
    std::string changed = stored.substr(0, stored.size() - 8);
    changed[at] ^= 1;
    const uint64_t sum = checksum(changed);
    store_superblock(changed.append(reinterpret_cast<const char*>(&sum), sizeof sum));
    EXPECT_FALSE(read_sim_backend(*disk_).ok()) << at;
  }
  store_superblock(plain);
  EXPECT_TRUE(read_sim_backend(*disk_).is(Error::kDamage));
  store_superblock(stored);
  must(verify_sim_volume(*disk_));
}

TEST_F(EncryptedVolume, IsSalvagedBySearchWithoutTheTopOfItsTree) {
  const Pointer lost = top();
  const uint64_t start = (lost.segment.slot + 1) * kMinSegmentBytes + lost.offset;
  disk_->flip_bit(start + 1, 3);
  EXPECT_EQ(open_sim_volume(*disk_, options_, environment_).code(), EIO);
  const auto salvaged =
      must(open_posix(open_memory({}, environment_), {.xattrs = true}, environment_));
  EXPECT_EQ(must(salvage_volume(*must(read_sim_backend(*disk_)), *salvaged)).problem_count, 1);
  EXPECT_EQ(first_difference(sound_, tree_of(*salvaged)), "");
}

TEST_F(EncryptedVolume, APowerCutInAChangeOfPassphraseLeavesOneOfTheTwo) {
  std::vector<std::shared_ptr<SimDisk>> images;
  auto backend = must(open_sim_backend(*disk_, OpenMode::kWrite, environment_));
  const std::string before = backend->cipher()->key().wrapped;
  disk_->set_hook([&](DiskOp op) {
    for (int i = 0; i < 16 && op == DiskOp::kSync; ++i)
      images.push_back(disk_->crash(images.size()));
    return Status();
  });
  must(replace_wrapped_key(*backend, "the new one"));
  disk_->set_hook({});
  EXPECT_EQ(disk_->contents().find(before), std::string::npos);
  std::set<std::string> found;
  for (const auto& image : images) {
    must(verify_sim_volume(*image));
    found.insert(must(read_sim_backend(*image))->cipher()->key().wrapped);
  }
  EXPECT_THAT(found, testing::UnorderedElementsAre(before, "the new one"));
}

TEST(SealedMessage, IsLibsodiumsAtEveryLength) {
  FakeEnvironment environment;
  const VolumeKey key = VolumeKey::generate(environment);
  Cipher cipher(key, environment);
  SecretKey subkey;
  crypto_kdf_derive_from_key(subkey.bytes.data(), subkey.bytes.size(), 1, "bigdir v",
                             key.secret.bytes.data());
  for (size_t length = 0; length < kMaxPayloadBytes; length += 1 + length / 8) {
    const std::string plain = noise(length, length);
    std::string sealed = cipher.seal(plain, "");
    std::string opened(length, '?');
    const auto* nonce = reinterpret_cast<const unsigned char*>(sealed.data());
    EXPECT_EQ(crypto_aead_xchacha20poly1305_ietf_decrypt(
                  reinterpret_cast<unsigned char*>(opened.data()), nullptr, nullptr,
                  nonce + Cipher::kNonceBytes, sealed.size() - Cipher::kNonceBytes, nullptr, 0,
                  nonce, subkey.bytes.data()),
              0);
    EXPECT_EQ(opened, plain);
    opened.clear();
    EXPECT_TRUE(cipher.open(sealed, "", opened) && opened == plain) << length;
    EXPECT_FALSE(cipher.open(sealed, "another context", opened)) << length;
    sealed[sealed.size() / 2] ^= 1;
    EXPECT_FALSE(cipher.open(sealed, "", opened)) << length;
  }
}

TEST(WrappedKey, OpensWithItsPassphraseAlone) {
  FakeEnvironment environment;
  const VolumeKey key = VolumeKey::generate(environment);
  for (const HashCost cost : {HashCost{0, 0}, HashCost{1, 8}}) {
    const std::string wrapped = must(wrap_key(key.secret, "right", cost, environment));
    EXPECT_EQ(must(unwrap_key(wrapped, "right")).secret.bytes, key.secret.bytes);
    EXPECT_EQ(unwrap_key(wrapped, "Right").code(), EKEYREJECTED);
    EXPECT_TRUE(unwrap_key(wrapped.substr(1), "right").is(Error::kDamage));
    EXPECT_TRUE(unwrap_key("\x7f" + wrapped.substr(1), "right").is(Error::kDamage));  // Too costly.
  }
}

}  // namespace
}  // namespace bigdir::test
