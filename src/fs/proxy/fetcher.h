#pragma once

#include "fs/proxy/guesser.h"

namespace bigdir::proxy {

class Core;

// Brings answers from the source into the cache, for guesses and for listings, which nobody waits
// for in person. A guess claims nothing: its answer is dropped if a change overlapped with it.
// Whatever is not said to need the core's lock runs on a crew's thread, without it.
class Fetcher {
 public:
  explicit Fetcher(Core& core) : core_(core) {}

  // These need the lock.
  void launch(Guess guess);
  // Has the scan filled up to its goal, in the background.
  void start_filling(Ino directory, const std::shared_ptr<Scan>& scan);

  // Its closing is left to a crew, so the result may be dropped anywhere.
  Result<std::shared_ptr<SourceDirectory>> open_directory(const Place& place);
  // Asks the source about each name of an inode. ESTALE if one of them has come to lead elsewhere.
  Status confirm_names(Ino ino);

 private:
  // A request for which nothing is claimed.
  struct Attempt {
    Ino directory;
    std::string name;
    Place place;
    Moment since;
  };

  void run(const Guess& guess);
  Result<SourceAttr> guess_attributes(const Guess& guess);
  void guess_target(const Guess& guess, const SourceAttr& link);
  void guess_xattrs(const Guess& guess, const SourceAttr& file);
  void guess_contents(const Guess& guess, const Attr& file);
  void guess_listing(Ino ino, Ordinal goal);
  void fill(Ino ino, const std::shared_ptr<Scan>& scan);
  void glean(Ino ino, SourceDirectory& stream, const std::vector<std::string>& names);

  // These need the lock. Without a name, an attempt is for the directory itself.
  std::optional<Attempt> begin(Ino directory, std::string_view name);
  // The directory, if the attempt's answer may be believed.
  Node* accept(const Attempt& attempt);
  Node* learn(const Attempt& attempt, const Result<SourceAttr>& found);
  std::vector<std::string> names_to_glean(const Node& directory, const Scan& scan, Ordinal from);

  Core& core_;
};

}  // namespace bigdir::proxy
