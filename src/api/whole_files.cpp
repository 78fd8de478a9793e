// Reading and writing files in one call. The usual case takes one step of the store; whatever is
// unusual about a file sends it the long way.

#include <absl/container/inlined_vector.h>

#include "api/held_file.h"
#include "paths/hold.h"

#include "api/shared.h"

namespace bigdir {
inline namespace v1 {
namespace {

// Bounds the buffer, which has room for this many small files.
constexpr size_t kFilesPerRead = 32;

// Resolves the directories of a series of paths, once for each run that shares one.
class LastDirectory {
 public:
  explicit LastDirectory(const Paths& paths) : paths_(paths) {}

  // Nothing unless the path is a plain name in a directory that exists.
  std::optional<Destination> split(std::string_view path) {
    const auto [parent, name] = split_last_name(path);
    if (name.empty() || name == "." || name == "..") return std::nullopt;
    if (parent != path_) {
      const Result<Attr> found = paths_.directory(parent);
      if (!found.ok()) return std::nullopt;
      path_ = parent;
      ino_ = found->ino;
    }
    return Destination{ino_, name};
  }

 private:
  const Paths& paths_;
  std::string_view path_;
  Ino ino_ = kRootIno;
};

Result<std::string> read_the_long_way(const Paths& paths, std::string_view path) {
  Filesystem& fs = paths.fs();
  const Hold file(fs, TRY(open_and_hold(paths, path, O_RDONLY, {}, 0)));
  std::string contents(TRY(fs.get_attr(file.ino())).size, '\0');
  contents.resize(TRY(read_fully(fs, file.ino(), 0, contents)));
  return contents;
}

// Reads the files of one call, a few at a time.
class WholeReader {
 public:
  // `failed` is set to the path of an error.
  WholeReader(Session& session, std::string_view& failed)
      : paths_(session.paths), known_(session.known_files), directory_(paths_), failed_(failed) {}

  template <class Path>
  Status read(std::span<const Path> names, std::span<std::string> contents) {
    for (size_t first = 0; first < names.size(); first += kFilesPerRead) {
      const size_t count = std::min(kFilesPerRead, names.size() - first);
      absl::InlinedVector<KnownFiles::Id, kFilesPerRead> ids;
      for (const Path& name : names.subspan(first, count)) ids.push_back(known_.id_of(name));
      absl::InlinedVector<std::optional<Locator>, kFilesPerRead> locators(count);
      known_.find(ids, locators);

      absl::InlinedVector<Unknown, kFilesPerRead> unknown;
      for (size_t i = 0; i < count; ++i) {
        std::string& into = contents[first + i];
        if (locators[i]) into.resize(locators[i]->size);
        if (locators[i] && paths_.bulk().read_located(*locators[i], into).ok()) continue;
        unknown.push_back({names[first + i], ids[i], &into});
      }
      if (!unknown.empty()) TRY(look_up_and_read(unknown));
    }
    return {};
  }

 private:
  struct Unknown {
    std::string_view path;
    KnownFiles::Id id;
    std::string* into;
  };

  Status look_up_and_read(std::span<const Unknown> files) {
    thread_local std::string buffer;
    thread_local std::vector<FileRead> reads;
    reads.clear();
    for (const Unknown& file : files) {
      const Destination place = directory_.split(file.path).value_or(Destination{kRootIno});
      reads.push_back({.ino = place.dir, .name = place.name, .wants_locator = true});
    }
    paths_.bulk().read_files(reads, buffer);
    for (size_t i = 0; i < files.size(); ++i) {
      failed_ = files[i].path;
      const FileRead& read = reads[i];
      *files[i].into =
          read.contents ? std::string(*read.contents) : TRY(read_the_long_way(paths_, failed_));
      if (read.contents && read.locator) known_.add(files[i].id, *read.locator);
    }
    return {};
  }

  const Paths& paths_;
  KnownFiles& known_;
  LastDirectory directory_;
  std::string_view& failed_;
};

Status place_whole(const Paths& paths, const Destination& to, NewFile file,
                   std::string_view bytes) {
  if (bytes.size() <= kSmallFileBytes) {
    file.contents = bytes;
    TRY(paths.bulk().put(paths.who(), to, file));
    return {};
  }
  const Hold draft(paths.fs(), TRY(paths.bulk().draft(paths.who(), to.dir, file)));
  TRY(write_fully(paths.fs(), draft.ino(), 0, bytes));
  TRY(paths.bulk().publish(paths.who(), to, draft.ino()));
  return {};
}

Status write_one(const Paths& paths, LastDirectory& directory, NewFile file,
                 const FileContents& contents) {
  const std::optional<Destination> plain = directory.split(contents.path);
  if (plain && contents.bytes.size() <= kSmallFileBytes) {
    Status made = place_whole(paths, *plain, file, contents.bytes);
    if (made.code() != EEXIST) return made;
  }
  const Located place = TRY(paths.locate(contents.path, LastLink::kFollow));
  if (place.ends_in_slash) return Error(EISDIR);
  if (place.attr) {
    TRY(check_regular(*place.attr));
    file.owner = {place.attr->uid, place.attr->gid};
    file.what.mode = place.attr->mode;
  }
  return place_whole(paths, {place.dir, place.name, /*replaces=*/true}, file, contents.bytes);
}

}  // namespace

std::string Volume::read(std::string_view path) const {
  std::string contents;
  std::string_view failed;
  shared_->call(path, [&](Session& session) {
    return WholeReader(session, failed).read<std::string_view>({&path, 1}, {&contents, 1});
  });
  return contents;
}

std::vector<std::string> Volume::read_many(std::span<const std::string> paths) const {
  std::vector<std::string> contents;
  read_many(paths, contents);
  return contents;
}

void Volume::read_many(std::span<const std::string> paths,
                       std::vector<std::string>& contents) const {
  contents.resize(paths.size());
  std::string_view failed = shared_->name();
  const Status read = shared_->attempt(
      [&](Session& session) { return WholeReader(session, failed).read(paths, contents); });
  if (!read.ok()) Shared::fail(read.error(), failed);
}

void Volume::write(std::string_view path, std::string_view bytes) {
  const FileContents file{path, bytes};
  write_many({&file, 1});
}

void Volume::write_many(std::span<const FileContents> files) {
  const NewFile plain{own_identity(), {.mode = S_IFREG | 0644}};
  std::string_view failed = shared_->name();
  const Status written = shared_->attempt([&](Session& session) -> Status {
    LastDirectory directory(session.paths);
    for (const FileContents& file : files) {
      failed = file.path;
      TRY(write_one(session.paths, directory, plain, file));
    }
    return {};
  });
  if (!written.ok()) Shared::fail(written.error(), failed);
}

}  // namespace v1
}  // namespace bigdir
