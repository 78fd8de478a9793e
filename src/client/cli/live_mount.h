#pragma once

#include <string>

#include "server/control/client.h"

namespace bigdir::cli {

// A path inside a running mount, for verbs that have its server do the work.
class LiveMount {
 public:
  // The last names of `path` need not exist.
  static Result<LiveMount> find(const std::string& path);

  // From the root of the filesystem, for which it is empty.
  const std::string& inner_path() const { return inner_path_; }
  // As ControlClient::call. Errors name the path that was given.
  Status call(const Words& command, ControlClient::OutputSink sink) const;

 private:
  LiveMount(std::string path, std::string inner_path, ControlClient server)
      : path_(std::move(path)), inner_path_(std::move(inner_path)), server_(std::move(server)) {}

  std::string path_;
  std::string inner_path_;
  ControlClient server_;
};

}  // namespace bigdir::cli
