// One workload with no kernel in between.

#include "base/machine.h"
#include "in_process/job.h"

namespace bigdir::bench {
namespace {

Status run_job(int argc, char** argv) {
  const std::map<std::string_view, Status (*)(const Job&)> workloads{
      {"volume-create", volume_create},
      {"volume-list", volume_list},
      {"volume-first", volume_first},
      {"volume-stat", volume_stat},
      {"volume-directories", volume_directories},
      {"volume-write", volume_write},
      {"memory-create", memory_create},
      {"linked-list-create", linked_list_create},
      {"ordered-page-cache", ordered_page_cache},
      {"hashed-page-cache", hashed_page_cache},
      {"lmdb-create", lmdb_create},
      {"lmdb-list", lmdb_list},
      {"sqlite-create", sqlite_create},
      {"sqlite-list", sqlite_list}};
  if (argc < 3 || !workloads.contains(argv[1]))
    return Error(EINVAL, "usage: in_process WORKLOAD PATH [SETTING=NUMBER...]");
  Job job{argv[2]};
  for (int i = 3; i < argc; ++i) {
    const std::string_view setting = argv[i];
    const size_t equals = setting.find('=');
    job.settings[std::string(setting.substr(0, equals))] =
        TRY(parse_size(setting.substr(equals + 1)));
  }
  TRY(workloads.at(argv[1])(job));
  print_figure("peak_mib", static_cast<double>(TRY(resident_memory()).peak_bytes) / kMiB);
  return {};
}

}  // namespace
}  // namespace bigdir::bench

int main(int argc, char** argv) {
  return bigdir::bench::exit_code(bigdir::bench::run_job(argc, argv));
}
