#include "fs/conformance/operations/walked_totals.h"

#include <fmt/core.h>

#include <map>

#include "fs/conformance/operations/files.h"

namespace bigdir::test {
namespace {

using Inodes = std::map<Ino, Attr>;

std::string figures_of(const Totals& totals) {
  return fmt::format("{} bytes, {} blocks, {} files, {} directories", totals.apparent_bytes,
                     totals.blocks, totals.files, totals.directories);
}

Result<Inodes> walk_and_compare(LocalFilesystem& fs, const Attr& dir, std::string& mistake) {
  const Caller root = Caller().counting_lookups(false);
  Inodes inodes{{dir.ino, dir}};
  for (const Listed& entry : TRY(read_entries(*TRY(fs.open_dir(root, dir.ino)), kDotDotPosition,
                                              SIZE_MAX, Detail::kAttributes))) {
    const Attr attr = entry.attr.value_or(Attr());
    inodes.merge(attr.is_directory() ? TRY(walk_and_compare(fs, attr, mistake))
                                     : Inodes{{attr.ino, attr}});
  }
  Totals walked;
  for (const auto& [ino, attr] : inodes) {
    walked +=
        {attr.size, attr.blocks, attr.is_directory() ? 0U : 1U, attr.is_directory() ? 1U : 0U};
  }
  // Only hard links can be a reason to leave a directory to a walk.
  const std::optional<Totals> kept = TRY(fs.disk_usage(root, dir.ino));
  if (!kept && TRY(fs.totals(root, dir.ino)).further_names > 0) return inodes;
  if (const std::string found = figures_of(kept.value_or(Totals()));
      mistake.empty() && found != figures_of(walked)) {
    mistake = fmt::format("directory {} has {}, not {}", raw(dir.ino), figures_of(walked), found);
  }
  return inodes;
}

}  // namespace

Result<std::string> first_wrong_totals(LocalFilesystem& fs) {
  std::string mistake;
  TRY(walk_and_compare(fs, TRY(fs.get_attr(kRootIno)), mistake));
  return mistake;
}

}  // namespace bigdir::test
