#include "base/blocking.h"
#include "fs/proxy/fetcher.h"
#include "fs/proxy/pins.h"
#include "fs/proxy/proxy_filesystem.h"
#include "fs/proxy/stream_ahead.h"

namespace bigdir::proxy {
namespace {

constexpr Duration kFirstLockPause = std::chrono::milliseconds(1);
constexpr Duration kLongestLockPause = std::chrono::milliseconds(50);
// Bounds the time of one request, since the source may have to read and write all of it.
constexpr uint64_t kMaxBytesCopiedAtOnce = 64 * kMiB;

// Opens exactly this inode, or fails with kStale. `by_name` also checks that it still has its name.
Result<std::shared_ptr<SourceFile>> open_on_source(ProxyState& proxy, Ino ino,
                                                   const Request& request, int flags,
                                                   bool by_name) {
  const Location& location = request.locations[0];
  bool may_reuse_bytes = false;
  {
    const Lock lock(proxy.mutex);
    const FileState& state = proxy.inode(ino).ensure_file_state();
    may_reuse_bytes = (flags & O_ACCMODE) == O_RDONLY &&
                      (state.contents || proxy.cache.now() < state.pages_reusable_until);
  }
  std::shared_ptr<SourceFile> file =
      TRY(location.file && !(by_name && location.has_path()) ? location.file->reopen(flags)
                                                             : proxy.source->open(location, flags));
  const SourceAttr found = TRY(file->stat(may_reuse_bytes));
  const Lock lock(proxy.mutex);
  CachedInode& inode = proxy.inode(ino);
  if (!Cache::is_same_file(inode, found)) return Error(Error::kStale);
  proxy.cache.store_attributes(inode, found, request.since);
  return file;
}

PagePolicy choose_page_policy(ProxyState& proxy, CachedInode& inode, const Handle& handle)
    REQUIRES(proxy.mutex) {
  // The kernel would cache appended bytes at its own idea of the size, and split them at pages.
  if (handle.writes() && (handle.flags & O_APPEND) != 0) return PagePolicy::kBypass;
  return proxy.cache.keeps_pages(inode, handle) ? PagePolicy::kKeep : PagePolicy::kDrop;
}

// A file that is open for writing cannot be executed, and RELEASE arrives only after close(2) has
// returned. So each close of an executable downgrades the source's descriptor to read-only, until
// it is next used or pinned. We must own the file, to be sure that it can be reopened for writing.
void downgrade_after_close(ProxyState& proxy, Ino ino, Handle& handle, SourceFile& file) {
  const auto may_downgrade = [&] {
    proxy.mutex.assume_held();
    const CachedInode& inode = proxy.inode(ino);
    return handle.file.get() == &file && !handle.flocked && inode.file_state->lockers.empty() &&
           inode.attr.id.stable_number && inode.attr.uid == geteuid() &&
           (inode.attr.mode & S_IRWXU) == S_IRWXU;
  };
  if (const Lock lock(proxy.mutex); !may_downgrade()) return;
  Result<std::shared_ptr<SourceFile>> reader = file.reopen(O_RDONLY);
  const Lock lock(proxy.mutex);
  if (!reader.ok() || !may_downgrade()) return;
  handle.take(*reader);
  handle.downgraded = true;
  pin_later(proxy, proxy.inode(ino));
}

class ProxyFile final : public OpenFile {
 public:
  ProxyFile(ProxyState& proxy, CachedInode& inode, Handle handle, FetchStart opened)
      : proxy_(proxy), ino_(inode.ino()), handle_(std::make_shared<Handle>(std::move(handle))) {
    proxy.mutex.assume_held();
    proxy.cache.inodes.retain(inode);
    FileState& state = inode.ensure_file_state();
    state.handles.push_back(handle_.get());
    state.writers += handle_->writes();
    page_policy_ = choose_page_policy(proxy, inode, *handle_);
    if (!handle_->file) pin_later(proxy, inode);
    if (handle_->writes() || (handle_->flags & O_DIRECT) != 0) return;
    if (inode.attr.size <= proxy.prefetcher.max_contents_bytes()) {
      if (!handle_->contents) whole_file_ = {opened, inode.version, inode.attr.size};
    } else if (proxy.options.read_ahead) {
      stream_ = std::make_shared<StreamAhead>(proxy.request_pool);
    }
  }

  ~ProxyFile() override {
    if (stream_) stream_->stop();
    const Lock lock(proxy_.mutex);
    CachedInode& inode = proxy_.inode(ino_);
    FileState& state = *inode.file_state;
    std::erase(state.handles, handle_.get());
    if (handle_->writes()) {
      --state.writers;
      proxy_.cache.written(inode);
    }
    // An open file description's locks end with it, without a flush.
    std::vector<std::shared_ptr<SourceFile>> lockers;
    absl::erase_if(state.lockers, [&](const auto& entry) {
      const bool ends = entry.second.opened_through == handle_.get();
      if (ends) lockers.push_back(entry.second.file);
      return ends;
    });
    if (handle_->file) {
      // Unlock explicitly: a source may release locks only some time after a close.
      proxy_.run_detached(inode, [file = std::move(handle_->file), flocked = handle_->flocked,
                                  lockers = std::move(lockers)] {
        if (flocked) (void)file->lock_file(LockType::kNone);
        for (const auto& locker : lockers) (void)locker->lock_range({});
      });
    }
    proxy_.cache.inodes.release(inode, 1);
    proxy_.cache.inodes.shrink();
  }

  PagePolicy page_policy() const override { return page_policy_; }

  Result<size_t> read(uint64_t offset, std::span<char> into) override {
    if (const Contents* const contents = TRY(contents_to_read())) {
      const std::string& bytes = contents->bytes;
      return bytes.copy(into.data(), into.size(), std::min<uint64_t>(offset, bytes.size()));
    }
    if (whole_file_ && offset == 0)
      return TRY(read_and_cache(into.size())).copy(into.data(), into.size());
    if (stream_) {
      const Lock lock(proxy_.mutex);
      stream_->on_read(handle_->file, offset, into.size(), proxy_.inode(ino_).attr.size);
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
        Operand::kAppend);
  }

  Result<uint64_t> copy_range(OpenFile& to, const CopyRange& range) override {
    auto& target = static_cast<ProxyFile&>(to);
    if (const Contents* const contents = TRY(contents_to_read())) {
      const std::string_view bytes = contents->bytes;
      if (range.from_offset >= bytes.size()) return uint64_t{0};
      return TRY(target.write(range.to_offset, bytes.substr(range.from_offset, range.length)));
    }
    const CopyRange part{range.from_offset, range.to_offset,
                         std::min(range.length, kMaxBytesCopiedAtOnce)};
    return target.change([from = proxy_.close_on_pool(TRY(source_file())), part](SourceFile& file) {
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
    return use([=](SourceFile& file) { return file.sync(data_only); }, Timeout::kExtendable);
  }

  Status flush(LockOwner owner) override {
    if (!may_have_written() && !has_locker(owner)) return {};
    return use(
        [&proxy = proxy_, ino = ino_, handle = handle_, owner](SourceFile& file) {
          const Status flushed = file.writable() ? file.flush() : Status();
          std::shared_ptr<SourceFile> locker;
          {
            const Lock lock(proxy.mutex);
            if (auto entry = proxy.inode(ino).file_state->lockers.extract(owner))
              locker = entry.mapped().file;
          }
          if (locker) (void)locker->lock_range({});
          if (file.writable()) downgrade_after_close(proxy, ino, *handle, file);
          return flushed;
        },
        Timeout::kExtendable);
  }

  Result<RangeLock> test_lock(LockOwner owner, const RangeLock& wanted) override {
    return use([locker = locker_of(owner), wanted](SourceFile& /*file*/) -> Result<RangeLock> {
      return TRY(locker())->test_lock(wanted);
    });
  }

  Status lock_range(LockOwner owner, const RangeLock& lock, KeepWaiting keep_waiting) override {
    if (lock.type == LockType::kNone && !has_locker(owner)) return {};
    TRY(acquire(keep_waiting, [locker = locker_of(owner), lock](SourceFile& /*file*/) -> Status {
      return TRY(locker())->lock_range(lock);
    }));
    bool is_first = true;
    {
      const Lock guard(proxy_.mutex);
      for (auto& [holder, locker] : proxy_.inode(ino_).file_state->lockers) {
        is_first &= locker.held.empty();
        if (holder == owner) locker.held.apply(lock);
      }
    }
    if (lock.type != LockType::kNone) drop_cached_bytes(is_first);
    return {};
  }

  Status lock_file(LockType type, KeepWaiting keep_waiting) override {
    {
      const Lock lock(proxy_.mutex);
      if (type == LockType::kNone && !handle_->flocked) return {};
      handle_->flocked = true;
    }
    TRY(acquire(keep_waiting, [type](SourceFile& file) { return file.lock_file(type); }));
    if (type != LockType::kNone) drop_cached_bytes(true);
    return {};
  }

 private:
  using LockerSource = std::function<Result<std::shared_ptr<SourceFile>>()>;

  // What a small file was like when it was opened.
  struct WholeFile {
    FetchStart opened;
    uint32_t version;
    uint64_t bytes;
  };

  // Reads all of a small file, or `length` bytes if that is more.
  Result<std::string> read_and_cache(size_t length) {
    return use([&proxy = proxy_, ino = ino_, whole = *whole_file_,
                length](SourceFile& file) -> Result<std::string> {
      std::string bytes = TRY(file.read(0, std::max<uint64_t>(length, whole.bytes + 1)));
      const Lock lock(proxy.mutex);
      CachedInode& inode = proxy.inode(ino);
      if (bytes.size() == whole.bytes && inode.version == whole.version && !inode.has_writers()) {
        proxy.cache.store_contents(inode, bytes, whole.opened);
      }
      return bytes;
    });
  }

  // Null if the read must go to the source.
  Result<const Contents*> contents_to_read() {
    const Contents* const contents = handle_->contents.get();
    if (contents == nullptr) return contents;
    {
      const Lock lock(proxy_.mutex);
      if (contents->version == proxy_.inode(ino_).version && proxy_.cache.now() < contents->expires)
        return contents;
    }
    const Result<std::shared_ptr<SourceFile>> file = source_file();
    if (file.ok()) return nullptr;
    // If its path no longer reaches it, the file keeps the contents that it was opened with.
    if (file.is(Error::kStale) || file.code() == EACCES) return contents;
    return file.error();
  }

  // Runs `work` on the source's file, as ProxyState::execute does.
  template <class Work>
  std::invoke_result_t<Work, SourceFile&> use(Work work, Timeout timeout = Timeout::kFixed,
                                              Operand::Kind operand = Operand::kBytes) {
    return proxy_.execute(
        {{operand, ino_}},
        [file = TRY(source_file()), work = std::move(work)](Request& /*request*/) {
          return work(*file);
        },
        timeout);
  }

  template <class Work>
  std::invoke_result_t<Work, SourceFile&> change(Work work,
                                                 Operand::Kind operand = Operand::kBytes) {
    if (!handle_->writes()) return Error(EBADF);
    return use(
        [&proxy = proxy_, ino = ino_, work = std::move(work)](SourceFile& file) {
          auto result = work(file);
          const Lock lock(proxy.mutex);
          CachedInode& inode = proxy.inode(ino);
          proxy.cache.written(inode);
          // The write may have cleared these bits, and the kernel expects only a new size and
          // times.
          if ((inode.attr.mode & (S_ISUID | S_ISGID)) != 0) {
            proxy.changes.raise({Change::Kind::kAttributes, ino});
          }
          return result;
        },
        Timeout::kExtendable, operand);
  }

  Result<std::shared_ptr<SourceFile>> source_file() {
    {
      const Lock lock(proxy_.mutex);
      if (!handle_->lacks_file()) return handle_->file;
    }
    const int flags = handle_->flags;
    std::shared_ptr<SourceFile> file = TRY(proxy_.execute(
        {{Operand::kInode, ino_}}, [&proxy = proxy_, ino = ino_, flags](Request& request) {
          return open_on_source(proxy, ino, request, flags, false);
        }));
    const Lock lock(proxy_.mutex);
    if (handle_->lacks_file()) handle_->take(file);
    if (file) proxy_.run_detached(proxy_.inode(ino_), [surplus = std::move(file)] {});
    return handle_->file;
  }

  bool may_have_written() {
    const Lock lock(proxy_.mutex);
    return handle_->writes() && !handle_->downgraded;
  }

  bool has_locker(LockOwner owner) {
    const Lock lock(proxy_.mutex);
    return proxy_.inode(ino_).file_state->lockers.contains(owner);
  }

  // Locks on the source belong to an open file description, so each owner needs its own. The
  // returned function runs on a pool's thread.
  LockerSource locker_of(LockOwner owner) const {
    return [&proxy = proxy_, ino = ino_, handle = handle_,
            owner]() -> Result<std::shared_ptr<SourceFile>> {
      std::shared_ptr<SourceFile> own;
      {
        const Lock lock(proxy.mutex);
        const auto& lockers = proxy.inode(ino).file_state->lockers;
        if (const auto known = lockers.find(owner); known != lockers.end())
          return known->second.file;
        own = handle->file;
      }
      if (!own) return Error(EBADF);
      const auto uses_own = [&](const auto& entry) { return entry.second.file == own; };
      if (proxy.options.read_only || (handle->flags & O_ACCMODE) == O_RDWR) {
        const Lock lock(proxy.mutex);
        auto& lockers = proxy.inode(ino).file_state->lockers;
        if (handle->file == own && std::ranges::none_of(lockers, uses_own)) {
          return lockers.try_emplace(owner, Locker{own, handle.get()}).first->second.file;
        }
      }
      // Read-write, since the owner may later lock through another handle.
      auto file = proxy.options.read_only ? Error(EROFS) : own->reopen(O_RDWR);
      if (!file.ok()) file = own->reopen(handle->flags & O_ACCMODE);

      const Lock lock(proxy.mutex);
      auto& lockers = proxy.inode(ino).file_state->lockers;
      if (!handle->file) return Error(EBADF);
      // The file's mode may forbid another open. One owner can still use the handle's own.
      if (!file.ok() && std::ranges::any_of(lockers, uses_own)) return Error(ENOLCK);
      return lockers.try_emplace(owner, Locker{file.ok() ? *file : own, handle.get()})
          .first->second.file;
    };
  }

  // Polls, since a blocking lock call on the source could not be interrupted.
  Status acquire(KeepWaiting keep_waiting, const std::function<Status(SourceFile&)>& attempt) {
    const BlockingScope blocking;
    Status status = use(attempt, Timeout::kExtendable);
    for (Duration pause = kFirstLockPause; status.code() == EAGAIN && keep_waiting();
         pause = std::min(2 * pause, kLongestLockPause)) {
      proxy_.environment.sleep(pause);
      status = use(attempt, Timeout::kExtendable);
    }
    return status;
  }

  // Whoever takes a lock expects to see what its last holder wrote. But dropping pages writes back
  // the mapped ones, through which programs such as SQLite share memory, locking it at every step.
  // So unless `at_once`, that waits for the check of attributes before the next read.
  void drop_cached_bytes(bool at_once) {
    {
      const Lock lock(proxy_.mutex);
      CachedInode& inode = proxy_.inode(ino_);
      proxy_.cache.written(inode);
      inode.file_state->locks_taken += !at_once;
    }
    proxy_.changes.raise({at_once ? Change::Kind::kContents : Change::Kind::kAttributes, ino_});
  }

  ProxyState& proxy_;
  const Ino ino_;
  // Its flags and contents are constant. The inode table reaches the rest, under the proxy's lock.
  const std::shared_ptr<Handle> handle_;
  PagePolicy page_policy_;
  std::optional<WholeFile> whole_file_;
  std::shared_ptr<StreamAhead> stream_;
};

// Null if the contents are not cached.
Result<std::unique_ptr<OpenFile>> open_from_cache(ProxyState& proxy, CachedInode& inode, int flags)
    REQUIRES(proxy.mutex) {
  proxy.prefetcher.on_open(inode);
  FileState& state = inode.ensure_file_state();
  state.opened_tick = proxy.cache.begin_fetch().tick;
  // Wait for a prefetch in progress: it is the request that this caller would make.
  proxy.cache.inodes.retain(inode);
  const Status waited = proxy.await([&] { return !state.loading; });
  std::shared_ptr<const Contents> contents =
      state.writers == 0 ? proxy.cache.fresh_contents(inode) : nullptr;
  proxy.counters.contents.count(contents != nullptr);
  proxy.counters.prefetches_used += std::exchange(state.prefetched, false) && contents;
  std::unique_ptr<OpenFile> file;
  if (contents) {
    file =
        std::make_unique<ProxyFile>(proxy, inode, Handle{flags, nullptr, contents}, FetchStart());
  }
  proxy.cache.inodes.release(inode, 1);
  if (!file && !waited.ok()) return waited.error();
  return file;
}

Result<std::unique_ptr<OpenFile>> open_for_caller(ProxyState& proxy, Ino ino, Request& request,
                                                  int flags) {
  const bool truncates = (flags & O_TRUNC) != 0;
  auto opened = open_on_source(proxy, ino, request, flags, true);
  if (truncates) {
    const Lock lock(proxy.mutex);
    proxy.cache.modified(proxy.inode(ino));
  }
  std::shared_ptr<SourceFile> file = TRY(std::move(opened));
  request.locations[0].file = file;
  Handle handle{flags & ~O_TRUNC, std::move(file)};
  // Readers must see what is written, even if the file then loses its name.
  if (handle.writes() || truncates) pin_if_open(proxy, ino, request.locations[0]);
  const Lock lock(proxy.mutex);
  CachedInode& inode = proxy.inode(ino);
  if (!handle.writes() && (flags & O_DIRECT) == 0) {
    handle.contents = proxy.cache.revalidate_contents(inode, request.since);
  }
  return std::make_unique<ProxyFile>(proxy, inode, std::move(handle), request.since);
}

}  // namespace

Result<std::unique_ptr<OpenFile>> ProxyFilesystem::open(const Caller& /*caller*/, Ino ino,
                                                        int flags) {
  ProxyState& proxy = *proxy_;
  flags &= ~(O_CREAT | O_EXCL);
  const bool writes = (flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY;
  if (writes && proxy.options.read_only) return Error(EROFS);
  bool has_aliases = false;
  std::unique_ptr<OpenFile> file;
  {
    const Lock lock(proxy.mutex);
    CachedInode& inode = *TRY(proxy.find(ino));
    if (!S_ISREG(inode.attr.mode)) return Error(inode.dir_state ? EISDIR : EINVAL);
    has_aliases = inode.names.size() > 1;
    if (!writes && (flags & O_DIRECT) == 0) file = TRY(open_from_cache(proxy, inode, flags));
  }
  if (!file) {
    const auto work = [=, &proxy](Request& request) -> Result<std::unique_ptr<OpenFile>> {
      // The kernel does not say which of the inode's names the caller used.
      if (writes && has_aliases) TRY(confirm_names(proxy, ino));
      return open_for_caller(proxy, ino, request, flags);
    };
    file = TRY(proxy.execute({{Operand::kInode, ino}}, work,
                             (flags & O_TRUNC) != 0 ? Timeout::kExtendable : Timeout::kFixed));
  }
  bool has_changed = false;
  {
    const Lock lock(proxy.mutex);
    has_changed = std::exchange(proxy.inode(ino).changed_elsewhere, false);
  }
  // Otherwise reads and SEEK_END would use the size that the kernel has cached.
  if (writes || has_changed) proxy.changes.raise({Change::Kind::kAttributes, ino});
  return file;
}

std::unique_ptr<OpenFile> adopt_file(ProxyState& proxy, CachedInode& inode, int flags,
                                     std::shared_ptr<SourceFile> file) {
  return std::make_unique<ProxyFile>(proxy, inode, Handle{flags & ~O_TRUNC, std::move(file)},
                                     FetchStart());
}

}  // namespace bigdir::proxy
