#pragma once

#include <memory>

#include "engine/backend/backend.h"
#include "engine/segment/cipher.h"

// An encrypted volume's superblock lies in an envelope, beside the wrapped key.

namespace bigdir {

// What the envelope adds to a superblock, at most.
inline constexpr uint64_t kMaxEnvelopeBytes = 192;

bool is_envelope(std::string_view stored_superblock);
Result<std::string> wrapped_key_in(std::string_view envelope);

// The same backend, with a `cipher` and with its superblock in the clear. If it holds a volume,
// then that keeps its own passphrase, and EKEYREJECTED says that it does not have this key.
Result<std::unique_ptr<Backend>> open_encrypted(std::unique_ptr<Backend> stored, VolumeKey key,
                                                Environment& environment);
// For a backend that was just created.
std::unique_ptr<Backend> create_encrypted(std::unique_ptr<Backend> stored, const VolumeKey& key,
                                          Environment& environment);

// A server takes a new wrapped key only if it is sealed with this, and so by one who has the key.
inline constexpr std::string_view kNewKeyContext = "passwd";

// Changes the passphrase of a volume that is open for writing, and has no engine.
Status replace_wrapped_key(Backend& backend, std::string wrapped);

}  // namespace bigdir
