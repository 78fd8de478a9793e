#include "engine/segment/xchacha.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/check.h"
#include "base/lifetime.h"
#include "base/no_fork.h"

namespace bigdir::xchacha {
namespace {

// OpenSSL takes longer to start on a message.
constexpr size_t kLeastBytesForOpenSsl = 192;

// OpenSSL tears itself down at exit, when volumes are still being stored.
std::atomic<bool> is_exiting = false;

// The key and the short nonce of one message.
struct Inner {
  explicit Inner(const Parameters& with) {
    crypto_core_hchacha20(key.data(), reinterpret_cast<const unsigned char*>(with.nonce.data()),
                          with.key.data(), nullptr);
    std::ranges::copy(with.nonce.last<8>(), nonce.end() - 8);
  }

  std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_KEYBYTES> key{};
  std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_NPUBBYTES> nonce{};
};

class OpenSslContext {
 public:
  OpenSslContext() = default;
  ~OpenSslContext() {
    if (!is_exiting) EVP_CIPHER_CTX_free(context_);
  }
  OpenSslContext(const OpenSslContext&) = delete;
  OpenSslContext& operator=(const OpenSslContext&) = delete;

  bool suits(const Parameters& with, size_t bytes) {
    if (bytes < kLeastBytesForOpenSsl || !with.associated_data.empty() || is_exiting) return false;
    if (context_ == nullptr) start();
    return is_usable_;
  }

  bool run(bool encrypts, const Inner& inner, std::span<const unsigned char> from,
           unsigned char* to, Tag& tag) {
    const auto exchange_tag = [&](int how) {
      CHECK(EVP_CIPHER_CTX_ctrl(context_, how, static_cast<int>(tag.size()), tag.data()) == 1);
    };
    int size = 0;
    CHECK(EVP_CipherInit_ex(context_, nullptr, nullptr, inner.key.data(), inner.nonce.data(),
                            encrypts ? 1 : 0) == 1);
    if (!encrypts) exchange_tag(EVP_CTRL_AEAD_SET_TAG);
    CHECK(EVP_CipherUpdate(context_, to, &size, from.data(), static_cast<int>(from.size())) == 1);
    if (EVP_CipherFinal_ex(context_, to + size, &size) != 1) return false;
    if (encrypts) exchange_tag(EVP_CTRL_AEAD_GET_TAG);
    return true;
  }

 private:
  // A system's policy may forbid the algorithm.
  void start() {
    const NoForkScope no_fork;
    context_ = EVP_CIPHER_CTX_new();
    is_usable_ = context_ != nullptr && EVP_CipherInit_ex(context_, EVP_chacha20_poly1305(),
                                                          nullptr, nullptr, nullptr, 1) == 1;
    if (!is_usable_) ERR_clear_error();
    // This is registered after OpenSSL's own, and so runs first.
    static const bool kHearsOfExit = std::atexit([] { is_exiting = true; }) == 0;
    is_usable_ &= kHearsOfExit;
  }

  EVP_CIPHER_CTX* context_ = nullptr;
  bool is_usable_ = false;
};

}  // namespace

Tag encrypt(const Parameters& with, std::span<char> text) {
  const Inner inner(with);
  auto* bytes = reinterpret_cast<unsigned char*>(text.data());
  Tag tag{};
  if (ThreadScratch<OpenSslContext> openssl; openssl->suits(with, text.size())) {
    CHECK(openssl->run(/*encrypts=*/true, inner, {bytes, text.size()}, bytes, tag));
    return tag;
  }
  crypto_aead_chacha20poly1305_ietf_encrypt_detached(
      bytes, tag.data(), nullptr, bytes, text.size(),
      reinterpret_cast<const unsigned char*>(with.associated_data.data()),
      with.associated_data.size(), nullptr, inner.nonce.data(), inner.key.data());
  return tag;
}

bool decrypt(const Parameters& with, std::string_view text, Tag tag, char* plain) {
  const Inner inner(with);
  const auto* from = reinterpret_cast<const unsigned char*>(text.data());
  auto* to = reinterpret_cast<unsigned char*>(plain);
  if (ThreadScratch<OpenSslContext> openssl; openssl->suits(with, text.size()))
    return openssl->run(/*encrypts=*/false, inner, {from, text.size()}, to, tag);
  return crypto_aead_chacha20poly1305_ietf_decrypt_detached(
             to, nullptr, from, text.size(), tag.data(),
             reinterpret_cast<const unsigned char*>(with.associated_data.data()),
             with.associated_data.size(), inner.nonce.data(), inner.key.data()) == 0;
}

}  // namespace bigdir::xchacha
