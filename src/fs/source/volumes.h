#pragma once

#include <memory>

#include "fs/source/source.h"
#include "fs/volume/volume.h"

// The layers below a volume's Filesystem, whether it is in a file or in a bucket. Each of these may
// start threads, and refuses a source that is not a volume.

namespace bigdir {

Result<std::unique_ptr<Backend>> open_backend(const Source& source, const SourceOptions& options,
                                              OpenMode mode);
// The same, but a clone lacks the blocks of its parent.
Result<std::unique_ptr<Backend>> open_without_parent(const Source& source,
                                                     const SourceOptions& options, OpenMode mode);
// The same as it is stored, which takes no key.
Result<std::unique_ptr<Backend>> open_storage(const Source& source, const SourceOptions& options,
                                              OpenMode mode);
// Never touches an existing volume. Nothing is left of this one unless it is given a superblock. It
// is encrypted if `options` have a cipher.
Result<std::unique_ptr<Backend>> create_backend(const Source& source, const SourceOptions& options);

// `backend`, showing `superblock` in place of the stored one unless that is empty.
std::unique_ptr<Backend> at_state(std::unique_ptr<Backend> backend, std::string superblock);

// What `options` mean for the volume, which shares `memory=` with its backend.
Result<VolumeOptions> volume_options(const Source& source, const SourceOptions& options);
// Close the result before destroying it.
Result<std::unique_ptr<Volume>> open_volume_store(const Source& source,
                                                  const SourceOptions& options);

}  // namespace bigdir
