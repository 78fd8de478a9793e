#include "fs/proxy/names.h"

#include "fs/proxy/file.h"

namespace bigdir::proxy {
namespace {

// A change that failed may have been half done, or may have failed because the cache is wrong.
template <class T>
Result<T> or_doubt(Core& core, Ino dir, std::string_view name, Result<T> result) {
  if (!result.ok()) {
    const Lock lock(core.mutex);
    core.cache.doubt_name(core.node(dir), name);
  }
  return result;
}

// The turn's first need is the name.
Result<Attr> finish_making(Core& core, Turn& turn, Ino dir, std::string_view name, Status made) {
  const Result<SourceAttr> found = made.ok() ? core.source->stat(turn.places[0]) : made.error();
  TRY(or_doubt(core, dir, name, found));
  const Lock lock(core.mutex);
  Node& node = core.cache.created(core.node(dir), name, *found, turn.since);
  if (node.directory) core.cache.created_empty(node, turn.since);
  return core.hand_over(turn, node, turn.since.expires);
}

// A listing under way must be told what is moved, and whether the new name is new.
void know_name(Core& core, Turn& turn, size_t need, Ino dir, std::string_view name) {
  {
    const Lock lock(core.mutex);
    const Directory::Child* child = Tree::child(core.node(dir), name);
    if (child != nullptr ? core.cache.now() < child->expires
                         : core.cache.is_absent(core.node(dir), name)) {
      return;
    }
  }
  (void)core.fetch_name(turn, need, dir, name, false);
}

CreatedFile hand_over_file(Core& core, Turn& turn, Node& node, int flags,
                           std::shared_ptr<SourceFile> file) REQUIRES(core.mutex) {
  // This spares the first write a round trip. Only a program has a use for capabilities.
  if (node.attr.size == 0) core.cache.assume_no_capability(node);
  std::unique_ptr<OpenFile> opened = adopt_file(core, node, flags, std::move(file));
  return {core.hand_over(turn, node, turn.since.expires), std::move(opened)};
}

}  // namespace

Result<Attr> make_name(Core& core, Ino dir, std::string_view name, const NewInode& what,
                       uint32_t umask) {
  return core.ask(
      {{Need::kNameChange, dir, name}},
      [=, &core, name = std::string(name), target = std::string(what.symlink_target)](Turn& turn) {
        const Status made =
            core.source->make(turn.places[0], {what.mode, what.device, target}, umask);
        return finish_making(core, turn, dir, name, made);
      });
}

Result<CreatedFile> create_file(Core& core, Ino dir, std::string_view name, uint32_t mode,
                                uint32_t umask, int flags) {
  return core.ask({{Need::kNameChange, dir, name}},
                  [=, &core, name = std::string(name)](Turn& turn) -> Result<CreatedFile> {
                    auto file = core.source->open(turn.places[0], flags | O_CREAT, mode, umask);
                    Result<SourceAttr> found = file.ok() ? (*file)->stat() : file.error();
                    if (found.ok() && !S_ISREG(found->mode)) found = Error(Error::kStale);
                    TRY(or_doubt(core, dir, name, found));
                    const Lock lock(core.mutex);
                    Node& node = core.cache.created(core.node(dir), name, *found, turn.since);
                    if ((flags & O_TRUNC) != 0) core.cache.modified(node);
                    return hand_over_file(core, turn, node, flags, file.take());
                  });
}

Result<CreatedFile> create_nameless(Core& core, Ino dir, uint32_t mode, uint32_t umask, int flags) {
  return core.ask({{Need::kInode, dir}}, [=, &core](Turn& turn) -> Result<CreatedFile> {
    auto file = TRY(core.source->open_unnamed(turn.places[0], flags, mode, umask));
    const SourceAttr found = TRY(file->stat());
    const Lock lock(core.mutex);
    Node& node = core.cache.tree.add(found);
    node.removed_here = true;
    return hand_over_file(core, turn, node, flags, std::move(file));
  });
}

Result<Attr> link_name(Core& core, Ino ino, Ino dir, std::string_view name) {
  return core.ask({{Need::kNameChange, dir, name}, {Need::kInode, ino}},
                  [=, &core, name = std::string(name)](Turn& turn) {
                    const Status made = core.source->link(turn.places[1], turn.places[0]);
                    {
                      const Lock lock(core.mutex);
                      core.cache.modified(core.node(ino));
                      turn.since = core.cache.begin();
                    }
                    return finish_making(core, turn, dir, name, made);
                  });
}

Status remove_name(Core& core, Ino dir, std::string_view name, bool directory) {
  return core.ask({{Need::kNameChange, dir, name}},
                  [=, &core, name = std::string(name)](Turn& turn) -> Status {
                    const NamePin pin(core, dir, name);
                    const Status removed = core.source->remove(turn.places[0], directory);
                    TRY(or_doubt(core, dir, name, removed));
                    const Lock lock(core.mutex);
                    core.cache.removed(core.node(dir), name, turn.since);
                    return {};
                  });
}

Status move_name(Core& core, Ino from_dir, std::string_view from_name, Ino to_dir,
                 std::string_view to_name, RenameMode mode, bool whiteout) {
  return core.ask(
      {{Need::kNameChange, from_dir, from_name}, {Need::kNameChange, to_dir, to_name}},
      [=, &core, from_name = std::string(from_name),
       to_name = std::string(to_name)](Turn& turn) -> Status {
        know_name(core, turn, 0, from_dir, from_name);
        know_name(core, turn, 1, to_dir, to_name);
        std::optional<NamePin> pin;
        if (mode == RenameMode::kReplace) pin.emplace(core, to_dir, to_name);
        const Status moved = core.source->rename(turn.places[0], turn.places[1], mode, whiteout);
        TRY(or_doubt(core, to_dir, to_name, or_doubt(core, from_dir, from_name, moved)));
        const Result<SourceAttr> left =
            whiteout ? core.source->stat(turn.places[0]) : Error(ENOENT);
        const Lock lock(core.mutex);
        core.cache.moved(core.node(from_dir), from_name, core.node(to_dir), to_name, mode,
                         turn.since);
        if (left.ok()) {
          core.cache.created(core.node(from_dir), from_name, *left, turn.since);
        } else if (whiteout) {
          core.cache.doubt_name(core.node(from_dir), from_name);
        }
        return {};
      });
}

}  // namespace bigdir::proxy
