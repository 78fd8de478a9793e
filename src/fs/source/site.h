#pragma once

#include "fs/source/source.h"
#include "fs/volume/clone/site.h"

namespace bigdir {

// Files and buckets, reached with those of `options` that are not about one opening. A merge copies
// bytes that it does not verify, so it must not use the disk cache.
std::unique_ptr<cloning::Site> make_site(SourceOptions options, bool caches = false);
// The one name that a site has for a volume, without symbolic links.
std::string site_location(const Source& source);

// Opens a volume for writing, or a branch of it, with the rules of POSIX that `add_rules` gives.
// Until it is closed, it makes clones and merges for whoever asks.
using AddRules =
    absl::FunctionRef<Result<std::unique_ptr<LocalFilesystem>>(std::unique_ptr<Store>)>;
Result<OpenedVolume> open_for_writing(const Source& source, const SourceOptions& options,
                                      AddRules add_rules);

}  // namespace bigdir
