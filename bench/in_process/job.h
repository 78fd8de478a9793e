#pragma once

#include <map>

#include "base/size.h"
#include "workload.h"

namespace bigdir::bench {

struct Job {
  std::string path;
  std::map<std::string, uint64_t> settings;

  uint64_t get(const std::string& name, uint64_t otherwise = 0) const {
    const auto found = settings.find(name);
    return found == settings.end() ? otherwise : found->second;
  }
  uint64_t files() const { return get("files"); }
};

// bigdir's own code.
Status volume_create(const Job& job);
Status volume_list(const Job& job);
Status volume_first(const Job& job);
Status volume_stat(const Job& job);
Status volume_directories(const Job& job);
Status volume_write(const Job& job);
Status memory_create(const Job& job);
Status ordered_page_cache(const Job& job);

// What its mechanisms replace.
Status linked_list_create(const Job& job);
Status hashed_page_cache(const Job& job);

// Databases, with a record of attributes under each name.
Status lmdb_create(const Job& job);
Status lmdb_list(const Job& job);
Status sqlite_create(const Job& job);
Status sqlite_list(const Job& job);

inline Status check_count(uint64_t count, const Job& job) {
  if (count == job.files()) return {};
  return Error(EIO, fmt::format("found {} files, not {}", count, job.files()));
}

}  // namespace bigdir::bench
