#include "ops/path/entry_chunk.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {

std::filesystem::file_type standard_type(FileType type) {
  using enum std::filesystem::file_type;
  constexpr std::array kByType{unknown, fifo,    character, unknown, directory, unknown, block,
                               unknown, regular, unknown,   symlink, unknown,   socket};
  return raw(type) < kByType.size() ? kByType[raw(type)] : unknown;
}

struct Directory::State {
  std::shared_ptr<Volume::Shared> shared;
  std::string path;
  Ino ino = kNoIno;

  const Session* opened_in = nullptr;
  std::unique_ptr<Listing> listing;
  EntryChunk chunk;
  size_t next = 0;
  DirEntry entry;

  Status read_next_chunk(Session& session) {
    if (opened_in != &session) listing = TRY(session.fs->open_dir(session.paths.caller(), ino));
    opened_in = &session;
    next = 0;
    return chunk.advance(*listing, Detail::kNames);
  }
};

Directory::Directory(std::unique_ptr<State> state) : state_(std::move(state)) {}
Directory::Directory(Directory&&) noexcept = default;
Directory& Directory::operator=(Directory&&) noexcept = default;
Directory::~Directory() = default;

const DirEntry* Directory::next() {
  if (state_ == nullptr) Volume::Shared::fail_as_moved_from();
  State& state = *state_;
  if (state.next == state.chunk.size()) {
    state.shared->call(state.path,
                       [&](Session& session) { return state.read_next_chunk(session); });
    if (state.chunk.size() == 0) return nullptr;
  }
  const EntryChunk::Item& item = state.chunk[state.next++];
  state.entry.name = state.chunk.name(item);
  state.entry.type = standard_type(item.attr.type());
  state.entry.inode = raw(item.attr.ino);
  return &state.entry;
}

Directory Volume::list(std::string_view path) const {
  auto state = std::make_unique<Directory::State>();
  state->shared = shared_;
  state->path = path;
  Shared::of(*this)->call(path, [&](Session& session) -> Status {
    state->ino = TRY(session.paths.directory(path)).ino;
    return state->read_next_chunk(session);
  });
  return Directory(std::move(state));
}

}  // namespace v2
}  // namespace bigdir
