#include "client/cli/verb.h"
#include "fs/source/source.h"

namespace bigdir::cli {

Status create_verb(Invocation& call) {
  std::string volume;
  std::optional<std::string> size;
  SourceOptions options;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &volume, "The file to make, or s3://BUCKET/PREFIX"},
                      {"--size", &size, "The most that it may grow to", "CAP"},
                      {"--compress", &options.compress,
                       "Store what can be compressed in less space"},
                      {"--encrypt", &options.encrypt,
                       "Encrypt it, with a passphrase that is asked for unless given"}},
       .notes =
           "The file starts small, and grows and shrinks with its contents. An existing\n"
           "file is never overwritten. --key-file implies --encrypt. Without its key, nothing\n"
           "can be recovered from an encrypted volume.",
       .example = "bigdir create data.bigdir --size 50G"}));
  const Source source = TRY(parse_source(volume));
  if (size) TRY(apply_source_option(options, SourceKind::kVolume, "size=" + *size));
  return create_source(source, options);
}

}  // namespace bigdir::cli
