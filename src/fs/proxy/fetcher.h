#pragma once

#include "fs/proxy/prefetcher.h"

namespace bigdir::proxy {

class ProxyState;

// Brings answers from the source into the cache, for guesses and for listings, which nobody waits
// for in person. A guess claims nothing: its answer is dropped if a change overlapped with it.
// Whatever is not said to need the core's lock runs on a crew's thread, without it.
class Fetcher {
 public:
  explicit Fetcher(ProxyState& proxy) : proxy_(proxy) {}

  // These need the lock.
  void launch(PrefetchTask task);
  // Has the scan filled up to its goal, in the background.
  void start_filling(Ino directory, const std::shared_ptr<DirScan>& scan);

  // Its closing is left to a crew, so the result may be dropped anywhere.
  Result<std::shared_ptr<SourceDirectory>> open_directory(const Location& location);
  // Asks the source about each name of an inode. ESTALE if one of them has come to lead elsewhere.
  Status confirm_names(Ino ino);

 private:
  // A request for which nothing is claimed.
  struct Fetch {
    Ino directory;
    std::string name;
    Location location;
    FetchStart since;
  };

  void run(const PrefetchTask& task);
  Result<SourceAttr> prefetch_attributes(const PrefetchTask& task);
  void prefetch_target(const PrefetchTask& task, const SourceAttr& link);
  void prefetch_xattrs(const PrefetchTask& task, const SourceAttr& file);
  void prefetch_contents(const PrefetchTask& task, const Attr& file);
  void prefetch_listing(Ino ino, Ordinal fill_limit);
  void fill(Ino ino, const std::shared_ptr<DirScan>& scan);
  void take_readdirplus(Ino ino, SourceDirectory& stream, const std::vector<std::string>& names);

  // These need the lock. Without a name, an attempt is for the directory itself.
  std::optional<Fetch> begin(Ino directory, std::string_view name);
  // The directory, if the attempt's answer may be believed.
  CachedInode* accept(const Fetch& fetch);
  CachedInode* store_name(const Fetch& fetch, const Result<SourceAttr>& found);
  std::vector<std::string> readdirplus_names(const CachedInode& directory, const DirScan& scan,
                                             Ordinal from);

  ProxyState& proxy_;
};

}  // namespace bigdir::proxy
