#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "engine/encryption.h"
#include "fs/source/clones.h"
#include "fs/source/keys.h"
#include "fs/source/volumes.h"
#include "server/control/client.h"

namespace bigdir::cli {

Status passwd_verb(Invocation& call) {
  std::string name;
  std::optional<std::string> new_key_file;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &name, kLiveVolumeHelp},
                      {"--new-key-file", &new_key_file, "The key or passphrase to come", "FILE"}},
       .notes = "Asks for whichever of the two is not given. No data is rewritten, so copies and\n"
                "clones that were made earlier still open with the old one.",
       .example = "bigdir passwd data.bigdir --key-file old.key --new-key-file new.key"}));
  const LiveVolume volume = TRY(find_volume(name));
  if (volume.mount && is_branch_location(volume.source))
    return Error(EINVAL, name + ": a branch's passphrase ends with it; name the volume itself");
  std::string passphrase = new_key_file ? TRY(read_key_file(*new_key_file)) : "";
  const auto backend = TRY(volume.mount ? open_for_reading(volume)
                                        : open_backend(volume.source, {}, OpenMode::kWrite));
  Cipher* cipher = backend->cipher();
  if (cipher == nullptr) return Error(EINVAL, name + ": it is not encrypted");
  if (!new_key_file) passphrase = TRY(ask_new_passphrase(volume.source));
  const std::string wrapped = TRY(wrap_for(cipher->key().secret, passphrase));
  if (!volume.mount) return with_name(name, replace_wrapped_key(*backend, wrapped));
  const std::string proven = cipher->seal(wrapped, kNewKeyContext);
  return with_name(name, ControlClient::call_once(*volume.mount, {"passwd", proven}));
}

}  // namespace bigdir::cli
