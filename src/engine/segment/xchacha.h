#pragma once

#include <array>
#include <span>
#include <string_view>

// XChaCha20-Poly1305, exactly as libsodium has it. Its inner ChaCha20-Poly1305 goes to OpenSSL
// where that is faster, as it is for a page. libsodium must have been started.

namespace bigdir::xchacha {

struct Parameters {
  std::span<const unsigned char, 32> key;
  std::span<const char, 24> nonce;
  std::string_view associated_data;
};

using Tag = std::array<unsigned char, 16>;

Tag encrypt(const Parameters& with, std::span<char> text);
// `plain` has the size of `text`, and holds nothing of use unless the tag is right.
bool decrypt(const Parameters& with, std::string_view text, Tag tag, char* plain);

}  // namespace bigdir::xchacha
