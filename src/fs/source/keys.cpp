#include "fs/source/keys.h"

#include <fcntl.h>
#include <unistd.h>
#include <utf8proc.h>

#include <cstdlib>

#include "base/size.h"
#include "base/unique_fd.h"
#include "base/units.h"

namespace bigdir {
namespace {

constexpr uint64_t kMaxKeyFileBytes = 64 * kKiB;
constexpr int kPassphraseAttempts = 3;

Keyring* keyring = nullptr;

Result<std::string> read_key_bytes(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (file.get() < 0) return Error(errno);
  std::string bytes(kMaxKeyFileBytes + 1, '\0');
  size_t size = 0;
  for (ssize_t count = 1; count > 0 && size < bytes.size(); size += count) {
    count = TEMP_FAILURE_RETRY(::read(file.get(), &bytes[size], bytes.size() - size));
    if (count < 0) return Error(errno);
  }
  if (size > kMaxKeyFileBytes)
    return Error(EINVAL, "it is larger than " + format_size(kMaxKeyFileBytes));
  if (size > 0 && bytes[size - 1] == '\n') --size;
  if (size == 0) return Error(EINVAL, "it is empty");
  return bytes.substr(0, size);
}

// Empty if none was given.
Result<std::vector<std::string>> given_passphrases(const SourceOptions& options) {
  if (!options.passphrase.empty()) return std::vector{options.passphrase};
  if (keyring != nullptr && !keyring->given.empty()) return keyring->given;
  const char* path = ::secure_getenv("BIGDIR_KEY_FILE");
  if (path == nullptr || *path == '\0') return std::vector<std::string>();
  const Result<std::string> passphrase = read_key_file(path);
  if (!passphrase.ok()) return passphrase.error().within("BIGDIR_KEY_FILE");
  return std::vector{*passphrase};
}

Result<std::string> ask_passphrase(const std::string& question) {
  if (keyring != nullptr && keyring->ask) return keyring->ask(question);
  return Error(ENOKEY, "it needs a key: give key_file or passphrase, or set BIGDIR_KEY_FILE");
}

Result<VolumeKey> unwrap_with_any(const Source& source, const SourceOptions& options,
                                  std::string_view wrapped) {
  const std::vector<std::string> given = TRY(given_passphrases(options));
  const size_t attempts = given.empty() ? kPassphraseAttempts : given.size();
  for (size_t attempt = 0;; ++attempt) {
    const std::string question =
        std::string(attempt == 0 ? "" : "Wrong. ") + "Passphrase of " + source.name;
    Result<VolumeKey> key =
        unwrap_key(wrapped, given.empty() ? TRY(ask_passphrase(question)) : given[attempt]);
    if (key.code() != EKEYREJECTED || attempt + 1 == attempts) return key;
  }
}

// Nobody has typed what is long and is not text.
bool seems_random(std::string_view passphrase) {
  constexpr size_t kLeastBytes = 31;  // Of 32, the last may have been a newline.
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(passphrase.data());
  return passphrase.size() >= kLeastBytes &&
         utf8proc_decompose(bytes, std::ssize(passphrase), nullptr, 0, utf8proc_option_t{}) < 0;
}

}  // namespace

Result<std::string> read_key_file(const std::string& path) {
  if (keyring != nullptr && keyring->files.contains(path)) return keyring->files[path];
  Result<std::string> bytes = read_key_bytes(path);
  // ENOENT would say that the volume is missing.
  if (!bytes.ok()) return Error(ENOKEY, "key file " + path + ": " + bytes.error().message());
  if (keyring != nullptr) keyring->files[path] = *bytes;
  return bytes;
}

Keyring::Keyring() { CHECK(std::exchange(keyring, this) == nullptr); }
Keyring::~Keyring() { keyring = nullptr; }

bool expects_encryption(const SourceOptions& options) {
  return options.encrypt || options.cipher != nullptr || !options.passphrase.empty() ||
         (keyring != nullptr && !keyring->given.empty());
}

Result<VolumeKey> find_volume_key(const Source& source, const SourceOptions& options,
                                  std::string_view wrapped) {
  if (options.cipher != nullptr) return options.cipher->key();
  if (keyring != nullptr) {
    const auto known = std::ranges::find(keyring->unwrapped, wrapped, &VolumeKey::wrapped);
    if (known != keyring->unwrapped.end()) return *known;
  }
  Result<VolumeKey> key = unwrap_with_any(source, options, wrapped);
  if (!key.ok()) return key.error().within(source.name);
  if (keyring != nullptr) keyring->unwrapped.push_back(*key);
  return key;
}

Result<VolumeKey> make_volume_key(const Source& source, const SourceOptions& options) {
  const std::vector<std::string> given = TRY(given_passphrases(options));
  VolumeKey key = VolumeKey::generate(Environment::system());
  key.wrapped =
      TRY(wrap_for(key.secret, given.empty() ? TRY(ask_new_passphrase(source)) : given.back()));
  if (keyring != nullptr) keyring->unwrapped.push_back(key);
  return key;
}

Result<std::string> ask_new_passphrase(const Source& source) {
  const auto ask_twice = [&]() -> Result<std::string> {
    std::string passphrase = TRY(ask_passphrase("New passphrase of " + source.name));
    if (passphrase.empty()) return Error(EINVAL, "the passphrase is empty");
    if (TRY(ask_passphrase("The same again")) != passphrase)
      return Error(EINVAL, "the passphrases differ");
    return passphrase;
  };
  Result<std::string> passphrase = ask_twice();
  return passphrase.ok() ? passphrase : passphrase.error().within(source.name);
}

Result<std::string> wrap_for(const SecretKey& key, std::string_view passphrase) {
  return wrap_key(key, passphrase, seems_random(passphrase) ? HashCost{0, 0} : HashCost(),
                  Environment::system());
}

}  // namespace bigdir
