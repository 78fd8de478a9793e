#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/segment/cipher.h"
#include "fs/source/source.h"

// Where the passphrase of an encrypted volume comes from. A key file's contents are one too.

namespace bigdir {

// The contents, less one newline at the end, so that a file can hold what a user would type.
Result<std::string> read_key_file(const std::string& path);

// What one command knows of keys. While it exists it serves every volume that the process opens, so
// that each file is read once, which lets it be a pipe, and each passphrase is typed and hashed
// once. For one thread at a time. The libraries have none.
struct Keyring {
  Keyring();
  ~Keyring();
  Keyring(const Keyring&) = delete;
  Keyring& operator=(const Keyring&) = delete;

  // Reads a line unseen. ENOKEY if there is nobody to ask.
  std::function<Result<std::string>(const std::string& question)> ask;
  // Like `SourceOptions::passphrase`, for any of the volumes.
  std::vector<std::string> given;

  std::map<std::string, std::string> files;  // By path.
  std::vector<VolumeKey> unwrapped;
};

// Whether the user counts on encryption, so that a new volume gets it and a plain one is refused.
bool expects_encryption(const SourceOptions& options);

// Tries the passphrases that were given, or else BIGDIR_KEY_FILE, or else asks.
Result<VolumeKey> find_volume_key(const Source& source, const SourceOptions& options,
                                  std::string_view wrapped);
// The same sources give the passphrase of a new volume.
Result<VolumeKey> make_volume_key(const Source& source, const SourceOptions& options);

// Asks twice.
Result<std::string> ask_new_passphrase(const Source& source);
// Takes as long as the passphrase needs to be safe from guessing.
Result<std::string> wrap_for(const SecretKey& key, std::string_view passphrase);

}  // namespace bigdir
