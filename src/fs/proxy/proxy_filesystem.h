#pragma once

#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {

// A caching proxy for an existing directory. docs/internals/proxy.md describes its parts.
class ProxyFilesystem final : public Filesystem {
 public:
  // `hook` and `environment` must outlive every request, including any that is stuck.
  static Result<std::unique_ptr<ProxyFilesystem>> connect(const std::string& directory,
                                                          const ProxyOptions& options,
                                                          SourceHook& hook,
                                                          Environment& environment);
  ~ProxyFilesystem() override;

  ProxyState& state() { return *proxy_; }

  Traits traits() const override;

  Result<Attr> lookup(const Caller& caller, Ino dir, std::string_view name) override;
  Result<Attr> lookup_number(Ino ino) override;
  void forget(Ino ino, uint64_t lookup_count) override;
  Result<Attr> get_attr(Ino ino) override;
  Result<Attr> set_attr(const Caller& caller, Ino ino, const AttrChange& change) override;

  Result<Attr> make(const Caller& caller, const Destination& to, const NewInode& what) override;
  Result<CreatedFile> create(const Caller& caller, const Destination& to, const NewInode& what,
                             int flags) override;
  Result<Attr> link(const Caller& caller, Ino ino, const Destination& to) override;
  Status unlink(const Caller& caller, Ino dir, std::string_view name) override;
  Status rmdir(const Caller& caller, Ino dir, std::string_view name) override;
  Status rename(const Caller& caller, const Rename& rename) override;
  Result<std::string> read_link(Ino ino) override;
  Result<std::unique_ptr<Listing>> open_dir(const Caller& caller, Ino dir) override;

  Result<size_t> read(Ino ino, uint64_t offset, std::span<char> into) override;
  Result<size_t> write(const Caller& caller, Ino ino, uint64_t offset, std::string_view bytes,
                       WriteMode mode = WriteMode::kPlain) override;
  Result<uint64_t> copy_range(const Caller& caller, Ino from, Ino to,
                              const CopyRange& range) override;
  Status fallocate(const Caller& caller, Ino ino, int mode, uint64_t offset,
                   uint64_t length) override;
  Result<uint64_t> seek(Ino ino, uint64_t offset, Seek what) override;
  Status sync(Ino ino) override;

  Result<std::string> get_xattr(const Caller& caller, Ino ino, std::string_view name) override;
  Result<std::vector<std::string>> list_xattrs(const Caller& caller, Ino ino) override;
  Status set_xattr(const Caller& caller, Ino ino, std::string_view name, std::string_view value,
                   XattrMode mode) override;
  Status remove_xattr(const Caller& caller, Ino ino, std::string_view name) override;

  Result<Usage> usage() override;
  void report(Stats& stats) override;
  Status close() override;

  Result<std::unique_ptr<OpenFile>> open(const Caller& caller, Ino ino, int flags) override;
  Status access(const Caller& caller, Ino ino, int mask) override;
  void subscribe(ChangeSubscriber* subscriber) override;
  void drop_cached(std::string_view path) override;

 private:
  explicit ProxyFilesystem(std::unique_ptr<ProxyState> proxy) : proxy_(std::move(proxy)) {}

  Status check_writable() const { return proxy_->options.read_only ? Error(EROFS) : Status(); }
  Status check_xattrs() const { return proxy_->options.xattrs ? Status() : Error(EOPNOTSUPP); }
  Status remove_name(Ino dir, std::string_view name, bool directory);
  Result<CreatedFile> create_unnamed(Ino dir, uint32_t mode, uint32_t umask, int flags);

  std::unique_ptr<ProxyState> proxy_;
};

// These two are for a request whose first operand is the inode.
Result<Attr> fetch_attributes(ProxyState& proxy, Ino ino, Request& request);
// Applies `change` to that inode, never to another that took its name, and updates the cache.
Status change_inode(ProxyState& proxy, Ino ino, Request& request,
                    absl::FunctionRef<Status(const Location&)> change);

// Wraps a file that was just opened on the source. Destroy the result without the lock.
std::unique_ptr<OpenFile> adopt_file(ProxyState& proxy, CachedInode& inode, int flags,
                                     std::shared_ptr<SourceFile> file) REQUIRES(proxy.mutex);

}  // namespace bigdir::proxy
