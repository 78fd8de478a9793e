#include "fs/proxy/file.h"

#include "base/blocking.h"
#include "fs/proxy/inodes.h"

namespace bigdir::proxy {
namespace {

constexpr Duration kFirstLockPause = std::chrono::milliseconds(1);
constexpr Duration kLongestLockPause = std::chrono::milliseconds(50);
// The source may have to read and write all of it.
constexpr uint64_t kMaxBytesCopiedAtOnce = 64 * kMiB;

// Opens the node's own file, or fails with ESTALE. `by_name` also checks that it still has its
// name.
Result<std::shared_ptr<SourceFile>> open_on_source(Core& core, Ino ino, const Turn& turn, int flags,
                                                   bool by_name) {
  const Place& place = turn.places[0];
  std::shared_ptr<SourceFile> file = TRY(place.file && !(by_name && place.has_path())
                                             ? place.file->reopen(flags)
                                             : core.source->open(place, flags & ~O_TRUNC));
  const SourceAttr found = TRY(file->stat());
  const Lock lock(core.mutex);
  Node& node = core.node(ino);
  if (!Cache::is_same_file(node, found)) return Error(Error::kStale);
  core.cache.learn_attributes(node, found, turn.since);
  return file;
}

PagePolicy choose_page_policy(Core& core, Node& node, const Handle& handle) REQUIRES(core.mutex) {
  // The kernel would file appended bytes under its own idea of the size, and split them at a page.
  if (handle.writes() && (handle.flags & O_APPEND) != 0) return PagePolicy::kBypass;
  const Duration expires = handle.contents ? handle.contents->expires : core.cache.begin().expires;
  return core.cache.keeps_pages(node, handle.writes(), expires) ? PagePolicy::kKeep
                                                                : PagePolicy::kDrop;
}

// A file that is open for writing cannot be run, and the kernel says that a close was the last only
// after it has returned. So at each close a program's handle stops writing, until it is next used
// or has been pinned again. That is only for a file that its owner can be sure to open once more.
void rest_after_close(Core& core, Ino ino, Handle& handle, SourceFile& file) {
  const auto may_rest = [&] {
    core.mutex.assume_held();
    const Node& node = core.node(ino);
    return handle.file.get() == &file && !handle.flocked && node.body->lockers.empty() &&
           node.attr.id.lasting && node.attr.uid == geteuid() &&
           (node.attr.mode & S_IRWXU) == S_IRWXU;
  };
  if (const Lock lock(core.mutex); !may_rest()) return;
  Result<std::shared_ptr<SourceFile>> reader = file.reopen(O_RDONLY);
  const Lock lock(core.mutex);
  if (!reader.ok() || !may_rest()) return;
  handle.take(*reader);
  handle.resting = true;
  core.pinner.opened(core.node(ino));
}

class AheadFile final : public OpenFile {
 public:
  AheadFile(Core& core, Node& node, Handle handle)
      : core_(core), ino_(node.ino()), handle_(std::make_shared<Handle>(std::move(handle))) {
    core.mutex.assume_held();
    core.cache.tree.hold(node);
    Body& body = node.ensure_body();
    body.handles.push_back(handle_.get());
    body.writers += handle_->writes();
    page_policy_ = choose_page_policy(core, node, *handle_);
    if (!handle_->file) core.pinner.opened(node);
  }

  ~AheadFile() override {
    const Lock lock(core_.mutex);
    Node& node = core_.node(ino_);
    Body& body = *node.body;
    std::erase(body.handles, handle_.get());
    if (handle_->writes()) {
      --body.writers;
      core_.cache.written(node);
    }
    // The locks of an open file description end with it, and no flush says so.
    std::vector<std::shared_ptr<SourceFile>> lockers;
    absl::erase_if(body.lockers, [&](const auto& entry) {
      const bool ends = entry.second.opened_through == handle_.get();
      if (ends) lockers.push_back(entry.second.file);
      return ends;
    });
    if (handle_->file) {
      // A source may let go of locks only some time after a close.
      core_.finish_later(node, [file = std::move(handle_->file), flocked = handle_->flocked,
                                lockers = std::move(lockers)] {
        if (flocked) (void)file->lock_file(LockType::kNone);
        for (const auto& locker : lockers) (void)locker->lock_range({});
      });
    }
    core_.cache.tree.release(node, 1);
    core_.cache.tree.shrink();
  }

  PagePolicy page_policy() const override { return page_policy_; }

  Result<size_t> read(uint64_t offset, std::span<char> into) override {
    if (const Contents* const contents = TRY(contents_to_read())) {
      const std::string& bytes = contents->bytes;
      return bytes.copy(into.data(), into.size(), std::min<uint64_t>(offset, bytes.size()));
    }
    const auto work = [offset, length = into.size()](SourceFile& file) {
      return file.read(offset, length);
    };
    return TRY(use(work)).copy(into.data(), into.size());
  }

  Result<size_t> write(uint64_t offset, std::string_view bytes) override {
    return change([offset, bytes = std::string(bytes)](SourceFile& file) {
      return file.write(offset, bytes);
    });
  }

  Result<size_t> append(std::string_view bytes) override {
    return change(
        [bytes = std::string(bytes)](SourceFile& file) { return file.write(std::nullopt, bytes); },
        Need::kAppend);
  }

  Result<uint64_t> copy_range(OpenFile& to, const CopyRange& range) override {
    auto& target = static_cast<AheadFile&>(to);
    if (const Contents* const contents = TRY(contents_to_read())) {
      const std::string_view bytes = contents->bytes;
      if (range.from_offset >= bytes.size()) return uint64_t{0};
      return TRY(target.write(range.to_offset, bytes.substr(range.from_offset, range.length)));
    }
    const CopyRange part{range.from_offset, range.to_offset,
                         std::min(range.length, kMaxBytesCopiedAtOnce)};
    return target.change([from = core_.closed_by_crew(TRY(source_file())), part](SourceFile& file) {
      return from->copy_range(file, part);
    });
  }

  Status fallocate(int mode, uint64_t offset, uint64_t length) override {
    return change([=](SourceFile& file) { return file.fallocate(mode, offset, length); });
  }

  Result<uint64_t> seek(uint64_t offset, Seek what) override {
    return use([=](SourceFile& file) { return file.seek(offset, what); });
  }

  Status sync(bool data_only) override {
    return use([=](SourceFile& file) { return file.sync(data_only); }, Patience::kWhileAlive);
  }

  Status flush(LockOwner owner) override {
    if (!may_have_written() && !has_locker(owner)) return {};
    return use(
        [&core = core_, ino = ino_, handle = handle_, owner](SourceFile& file) {
          const Status flushed = file.writable() ? file.flush() : Status();
          std::shared_ptr<SourceFile> locker;
          {
            const Lock lock(core.mutex);
            if (auto entry = core.node(ino).body->lockers.extract(owner))
              locker = entry.mapped().file;
          }
          if (locker) (void)locker->lock_range({});
          if (file.writable()) rest_after_close(core, ino, *handle, file);
          return flushed;
        },
        Patience::kWhileAlive);
  }

  Result<RangeLock> test_lock(LockOwner owner, const RangeLock& wanted) override {
    return use([locker = locker_of(owner), wanted](SourceFile& /*file*/) -> Result<RangeLock> {
      return TRY(locker())->test_lock(wanted);
    });
  }

  Status lock_range(LockOwner owner, const RangeLock& lock, KeepWaiting keep_waiting) override {
    if (lock.type == LockType::kNone && !has_locker(owner)) return {};
    return acquire(lock.type, keep_waiting,
                   [locker = locker_of(owner), lock](SourceFile& /*file*/) -> Status {
                     return TRY(locker())->lock_range(lock);
                   });
  }

  Status lock_file(LockType type, KeepWaiting keep_waiting) override {
    {
      const Lock lock(core_.mutex);
      if (type == LockType::kNone && !handle_->flocked) return {};
      handle_->flocked = true;
    }
    return acquire(type, keep_waiting, [type](SourceFile& file) { return file.lock_file(type); });
  }

 private:
  using LockerSource = std::function<Result<std::shared_ptr<SourceFile>>()>;

  // Null if the source is to be read.
  Result<const Contents*> contents_to_read() {
    const Contents* const contents = handle_->contents.get();
    if (contents == nullptr) return contents;
    {
      const Lock lock(core_.mutex);
      if (contents->edition == core_.node(ino_).edition && core_.cache.now() < contents->expires)
        return contents;
    }
    const Result<std::shared_ptr<SourceFile>> file = source_file();
    if (file.ok()) return nullptr;
    // A file that its path no longer reaches stays what it was when it was opened.
    if (file.is(Error::kStale) || file.code() == EACCES) return contents;
    return file.error();
  }

  // Runs `work` on the source's file, in the way of Core::ask.
  template <class Work>
  std::invoke_result_t<Work, SourceFile&> use(Work work, Patience patience = Patience::kTimeout,
                                              Need::Kind need = Need::kBytes) {
    return core_.ask(
        {{need, ino_}},
        [file = TRY(source_file()), work = std::move(work)](Turn& /*turn*/) { return work(*file); },
        patience);
  }

  template <class Work>
  std::invoke_result_t<Work, SourceFile&> change(Work work, Need::Kind need = Need::kBytes) {
    if (!handle_->writes()) return Error(EBADF);
    return use(
        [&core = core_, ino = ino_, work = std::move(work)](SourceFile& file) {
          auto result = work(file);
          const Lock lock(core.mutex);
          Node& node = core.node(ino);
          core.cache.written(node);
          // The source may have cleared them, and the kernel expects only a new size and times.
          if ((node.attr.mode & (S_ISUID | S_ISGID)) != 0) {
            core.front.tell([&](FrontCache& front) { front.drop_attributes(ino); });
          }
          return result;
        },
        Patience::kWhileAlive, need);
  }

  Result<std::shared_ptr<SourceFile>> source_file() {
    {
      const Lock lock(core_.mutex);
      if (!handle_->lacks_file()) return handle_->file;
    }
    const int flags = handle_->flags;
    std::shared_ptr<SourceFile> file =
        TRY(core_.ask({{Need::kInode, ino_}}, [&core = core_, ino = ino_, flags](Turn& turn) {
          return open_on_source(core, ino, turn, flags, false);
        }));
    const Lock lock(core_.mutex);
    if (handle_->lacks_file()) handle_->take(file);
    if (file) core_.finish_later(core_.node(ino_), [surplus = std::move(file)] {});
    return handle_->file;
  }

  bool may_have_written() {
    const Lock lock(core_.mutex);
    return handle_->writes() && !handle_->resting;
  }

  bool has_locker(LockOwner owner) {
    const Lock lock(core_.mutex);
    return core_.node(ino_).body->lockers.contains(owner);
  }

  // The source knows an owner as an open file description, so each owner needs one of its own. The
  // result runs on a crew's thread.
  LockerSource locker_of(LockOwner owner) const {
    return [&core = core_, ino = ino_, handle = handle_,
            owner]() -> Result<std::shared_ptr<SourceFile>> {
      std::shared_ptr<SourceFile> own;
      {
        const Lock lock(core.mutex);
        const auto& lockers = core.node(ino).body->lockers;
        if (const auto known = lockers.find(owner); known != lockers.end())
          return known->second.file;
        own = handle->file;
      }
      if (!own) return Error(EBADF);
      // For writing too, since the owner may come to lock through another handle.
      auto file = core.options.read_only ? Error(EROFS) : own->reopen(O_RDWR);
      if (!file.ok()) file = own->reopen(handle->flags & O_ACCMODE);

      const Lock lock(core.mutex);
      auto& lockers = core.node(ino).body->lockers;
      if (!handle->file) return Error(EBADF);
      // The file's mode may forbid another open. One owner can still use the handle's own.
      const auto uses_own = [&](const auto& entry) { return entry.second.file == own; };
      if (!file.ok() && std::ranges::any_of(lockers, uses_own)) return Error(ENOLCK);
      return lockers.try_emplace(owner, Locker{file.ok() ? *file : own, handle.get()})
          .first->second.file;
    };
  }

  // Waiting on the source could not be interrupted, so this asks again and again.
  Status acquire(LockType type, KeepWaiting keep_waiting,
                 const std::function<Status(SourceFile&)>& attempt) {
    const BlockingScope blocking;
    Status status = use(attempt, Patience::kWhileAlive);
    for (Duration pause = kFirstLockPause; status.code() == EAGAIN && keep_waiting();
         pause = std::min(2 * pause, kLongestLockPause)) {
      core_.environment.sleep(pause);
      status = use(attempt, Patience::kWhileAlive);
    }
    if (!status.ok() || type == LockType::kNone) return status;
    // Whoever takes a lock expects to see what its last holder wrote.
    {
      const Lock lock(core_.mutex);
      core_.cache.modified(core_.node(ino_));
    }
    core_.front.tell([&](FrontCache& front) { front.drop_contents(ino_); });
    return {};
  }

  Core& core_;
  const Ino ino_;
  const std::shared_ptr<Handle>
      handle_;  // Its flags and contents never change; the rest needs the lock.
  PagePolicy page_policy_;
};

// None if the source has to be asked.
Result<std::unique_ptr<OpenFile>> open_from_cache(Core& core, Node& node, int flags)
    REQUIRES(core.mutex) {
  core.guesser.opening(node);
  Body& body = node.ensure_body();
  body.opened_tick = core.cache.begin().tick;
  // The request that is under way is the very one that this caller would make.
  core.cache.tree.hold(node);
  const Status waited = core.await([&] { return !body.loading; });
  std::shared_ptr<const Contents> contents =
      body.writers == 0 ? core.cache.fresh_contents(node) : nullptr;
  core.counters.contents.count(contents != nullptr);
  core.counters.guesses_used += std::exchange(body.guessed, false) && contents;
  std::unique_ptr<OpenFile> file;
  if (contents) file = std::make_unique<AheadFile>(core, node, Handle{flags, nullptr, contents});
  core.cache.tree.release(node, 1);
  if (!file && !waited.ok()) return waited.error();
  return file;
}

}  // namespace

Result<std::unique_ptr<OpenFile>> open_file(Core& core, Ino ino, int flags) {
  flags &= ~(O_CREAT | O_EXCL);
  const bool writes = (flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY;
  if (writes && core.options.read_only) return Error(EROFS);
  bool has_aliases = false;
  {
    const Lock lock(core.mutex);
    Node& node = *TRY(core.find(ino));
    if (!S_ISREG(node.attr.mode)) return Error(node.directory ? EISDIR : EINVAL);
    has_aliases = node.names.size() > 1;
    if (!writes && (flags & O_DIRECT) == 0) {
      if (auto file = TRY(open_from_cache(core, node, flags))) return file;
    }
  }
  auto opened =
      core.ask({{Need::kInode, ino}}, [=, &core](Turn& turn) -> Result<std::unique_ptr<OpenFile>> {
        // Nothing tells which of its names the caller means.
        if (writes && has_aliases) TRY(core.fetcher.confirm_names(ino));
        auto file = TRY(open_on_source(core, ino, turn, flags, true));
        turn.places[0].file = file;
        // Readers must see what is written, even if the file then loses its name.
        if (writes) pin_if_open(core, ino, turn.places[0]);
        if ((flags & O_TRUNC) != 0) {
          TRY(change_inode(core, ino, turn, [&](const Place& place) {
            return core.source->set_attr(place, {.size = 0});
          }));
        }
        const Lock lock(core.mutex);
        return adopt_file(core, core.node(ino), flags, std::move(file));
      });
  // Or the kernel would seek to the end that it remembers.
  if (writes) core.front.tell([&](FrontCache& front) { front.drop_attributes(ino); });
  return opened;
}

std::unique_ptr<OpenFile> adopt_file(Core& core, Node& node, int flags,
                                     std::shared_ptr<SourceFile> file) {
  return std::make_unique<AheadFile>(core, node, Handle{flags, std::move(file)});
}

}  // namespace bigdir::proxy
