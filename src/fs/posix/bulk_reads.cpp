// Reading many small files, each with its attributes, in few transactions.

#include <absl/container/inlined_vector.h>

#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// A cache miss restarts the transaction, so keep it short.
constexpr size_t kReadsPerTransaction = 32;

bool is_small_file(const Attr& attr) { return S_ISREG(attr.mode) && attr.size <= kSmallFileBytes; }

bool concerns_one_name(const Error& error) {
  const int code = error.code();
  return error.is(Error::kNoInode) || code == ENOENT || code == ENOTDIR || code == ENAMETOOLONG ||
         code == EINVAL || code == EACCES;
}

}  // namespace

void PosixFilesystem::read_files(const Caller& caller, std::span<FileRead> reads,
                                 std::string& buffer) {
  // The buffer moves as it grows, so the contents are pointed to only at the end.
  size_t used = 0;
  const auto read_together = [&](std::span<FileRead> group) {
    size_t end = used;
    Status status = store().view([&](ReadTransaction& tx) -> Status {
      end = TRY(read_group(tx, caller, group, buffer, used));
      return {};
    });
    if (status.ok()) used = end;
    return status;
  };
  for (size_t first = 0; first < reads.size(); first += kReadsPerTransaction) {
    const auto group = reads.subspan(first, std::min(kReadsPerTransaction, reads.size() - first));
    const Status together = read_together(group);
    if (together.ok()) continue;
    // Damage to one file must not hide the others, but an outage is waited for only once.
    const bool is_final = together.gave_up();
    for (FileRead& read : group) {
      Status alone = is_final ? together : read_together({&read, 1});
      if (!alone.ok()) read.outcome = std::move(alone);
    }
  }

  std::string_view rest = buffer;
  for (FileRead& read : reads) {
    if (!read.outcome.ok()) read.contents.reset();
    if (!read.contents) continue;
    read.contents = rest.substr(0, read.attr.size);
    rest.remove_prefix(read.attr.size);
  }
}

Result<size_t> PosixFilesystem::read_group(ReadTransaction& tx, const Caller& caller,
                                           std::span<FileRead> reads, std::string& buffer,
                                           size_t offset) {
  Inode dir;
  const auto find = [&](const FileRead& read) -> Result<Inode> {
    if (read.name.empty()) return tx.inode(read.ino);
    if (dir.ino() != read.ino) dir = TRY(live_directory(tx, caller, read.ino));
    return inode_named(tx, dir, read.name);
  };

  absl::InlinedVector<Inode, kReadsPerTransaction> files;
  size_t end = offset;
  for (FileRead& read : reads) {
    const Result<Inode> found = find(read);
    if (!found.ok() && !concerns_one_name(found.error())) return found.error();
    read.outcome = found.ok() ? Status() : found.error();
    if (!found.ok()) continue;
    read.attr = found->attr;
    read.contents.reset();
    if (!is_small_file(read.attr) || !TRY(is_permitted(tx, caller, *found, R_OK))) continue;
    read.contents.emplace();
    if (read.wants_locator && found->attr.size <= kPageBytes)
      read.locator = TRY(tx.locate(*found, 0));
    files.push_back(*found);
    end += read.attr.size;
  }

  if (buffer.size() < end) buffer.resize(end);
  for (const Inode& file : files) {
    if (file.attr.size > 0) TRY(tx.read(file, 0, {&buffer[offset], file.attr.size}));
    offset += file.attr.size;
  }
  return end;
}

}  // namespace bigdir::posix
