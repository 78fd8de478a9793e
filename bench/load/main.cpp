// One phase of a workload, through system calls, in any directory.

#include <dirent.h>
#include <fcntl.h>
#include <gdbm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "base/unique_fd.h"
#include "workload.h"

namespace bigdir::bench {
namespace {

struct Job {
  uint64_t files = 0;
  std::string bytes;    // As long as each file, block or record.
  uint64_t sample = 0;  // How many files the random phases visit.
};

Status expect(bool succeeded, std::string_view what) {
  return succeeded ? Status() : Error::from_errno(what);
}

// A kernel filesystem needs the first call, and a FUSE server hears only of the second.
Status sync_everything() {
  const UniqueFd dir(::open(".", O_RDONLY));
  return expect(::syncfs(dir.get()) == 0 && ::fsync(dir.get()) == 0, "sync");
}

Status put_file(const char* name, std::string_view bytes) {
  const UniqueFd file(::open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  return expect(file.valid() && (bytes.empty() || ::write(file.get(), bytes.data(), bytes.size()) ==
                                                      std::ssize(bytes)),
                name);
}

Result<uint64_t> create_files(Job& job) {
  TRY(create_all(0, job.files, [&](uint64_t number) {
    fill(job.bytes, number);
    return put_file(FileName(number).c_str(), job.bytes);
  }));
  TRY(sync_everything());
  return job.files;
}

// Eight processes, which share the directory and make an eighth of the files each.
Result<uint64_t> create_in_parallel(Job& job) {
  constexpr uint64_t kProcesses = 8;
  const auto create_share = [&](uint64_t first) -> Status {
    for (uint64_t number = first; number < job.files; number += kProcesses) {
      fill(job.bytes, number);
      TRY(put_file(FileName(number).c_str(), job.bytes));
    }
    return {};
  };
  for (uint64_t first = 0; first < kProcesses; ++first) {
    const pid_t child = ::fork();
    TRY(expect(child >= 0, "fork"));
    if (child == 0) ::_exit(exit_code(create_share(first)));
  }
  for (int status = 0; ::wait(&status) > 0;) {
    if (status != 0) return Error(EIO, "a creating process failed");
  }
  TRY(sync_everything());
  return job.files;
}

template <bool kWithStat>
Result<uint64_t> list_files(Job& job) {
  const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir("."), ::closedir);
  TRY(expect(dir != nullptr, "opendir"));
  uint64_t count = 0;
  struct stat status{};
  while (const dirent* entry = ::readdir(dir.get())) {
    if (entry->d_name[0] == '.') continue;
    ++count;
    if (kWithStat)
      TRY(expect(::fstatat(::dirfd(dir.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0,
                 "stat"));
  }
  if (count != job.files)
    return Error(EIO, fmt::format("listed {} files, not {}", count, job.files));
  return count;
}

template <class Visit>
Result<uint64_t> visit_sample(const Job& job, Visit visit) {
  for (uint64_t step = 0; step < job.sample; ++step) {
    const FileName name(scattered(step, job.files));
    TRY(expect(visit(name.c_str()), name.view()));
  }
  return job.sample;
}

Result<uint64_t> stat_files(Job& job) {
  struct stat status{};
  return visit_sample(job, [&](const char* name) { return ::stat(name, &status) == 0; });
}

Result<uint64_t> read_files(Job& job) {
  std::string buffer = job.bytes + '\0';
  return visit_sample(job, [&](const char* name) {
    const UniqueFd file(::open(name, O_RDONLY));
    return ::read(file.get(), buffer.data(), buffer.size()) == std::ssize(job.bytes);
  });
}

Result<uint64_t> unlink_files(Job& job) {
  TRY(visit_sample(job, [](const char* name) { return ::unlink(name) == 0; }));
  TRY(sync_everything());
  return job.sample;
}

// One large file, of `files` blocks.
Result<uint64_t> write_blocks(Job& job) {
  fill(job.bytes, 1);
  const UniqueFd file(::open("large", O_WRONLY | O_CREAT | O_TRUNC, 0644));
  for (uint64_t block = 0; block < job.files; ++block) {
    TRY(expect(::write(file.get(), job.bytes.data(), job.bytes.size()) == std::ssize(job.bytes),
               "write"));
  }
  TRY(sync_everything());
  return job.files;
}

Result<uint64_t> read_blocks(Job& job) {
  const UniqueFd file(::open("large", O_RDONLY));
  for (uint64_t block = 0; block < job.files; ++block) {
    TRY(expect(::read(file.get(), job.bytes.data(), job.bytes.size()) == std::ssize(job.bytes),
               "read"));
  }
  return job.files;
}

// Overwrites `sample` of its pages, chosen at random.
Result<uint64_t> overwrite_pages(Job& job) {
  std::string page(4096, '\0');
  const uint64_t pages = job.files * job.bytes.size() / page.size();
  std::mt19937_64 random(job.files);
  const UniqueFd file(::open("large", O_WRONLY));
  for (uint64_t number = 0; number < job.sample; ++number) {
    fill(page, number);
    const auto offset = static_cast<off_t>(random() % pages * page.size());
    TRY(expect(::pwrite(file.get(), page.data(), page.size(), offset) == std::ssize(page),
               "write"));
  }
  TRY(sync_everything());
  return job.sample;
}

// Returns the longest that it took to make and remove a small file, in seconds.
Result<double> stand_by(const std::atomic<bool>& stop) {
  double worst = 0;
  for (; !stop; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const Stopwatch watch;
    TRY(put_file("bystander", "x"));
    TRY(expect(::unlink("bystander") == 0, "unlink"));
    worst = std::max(worst, watch.seconds());
  }
  return worst;
}

// Returns the longest that one record took, in seconds.
Result<double> store_records(GDBM_FILE database, Job& job) {
  double worst = 0;
  for (uint64_t number = 0; number < job.files; ++number) {
    std::string key(FileName(number).view());
    fill(job.bytes, number);
    const Stopwatch watch;
    TRY(expect(
        ::gdbm_store(database, {key.data(), static_cast<int>(key.size())},
                     {job.bytes.data(), static_cast<int>(job.bytes.size())}, GDBM_INSERT) == 0,
        "gdbm_store"));
    worst = std::max(worst, watch.seconds());
  }
  return worst;
}

// Many small writes all over one growing file, while a bystander minds its own.
Result<uint64_t> build_gdbm(Job& job) {
  GDBM_FILE database =
      ::gdbm_open("large.gdbm", 0, GDBM_NEWDB | GDBM_NOMMAP | GDBM_NOLOCK, 0644, nullptr);
  TRY(expect(database != nullptr, "gdbm_open"));
  std::atomic<bool> stop = false;
  Result<double> bystander = 0.0;
  std::thread thread([&] { bystander = stand_by(stop); });
  const Result<double> writer = store_records(database, job);
  stop = true;
  thread.join();
  TRY(expect(::gdbm_sync(database) == 0 && ::gdbm_close(database) == 0, "gdbm_close"));
  print_figure("worst_ms", 1000 * TRY(writer));
  print_figure("bystander_ms", 1000 * TRY(bystander));
  return job.files;
}

Status run_phase(int argc, char** argv) {
  const std::map<std::string_view, Result<uint64_t> (*)(Job&)> phases{
      {"create", create_files},    {"create-parallel", create_in_parallel},
      {"list", list_files<false>}, {"list-stat", list_files<true>},
      {"stat", stat_files},        {"read", read_files},
      {"unlink", unlink_files},    {"write-large", write_blocks},
      {"read-large", read_blocks}, {"overwrite-large", overwrite_pages},
      {"gdbm", build_gdbm}};
  if (argc != 6 || !phases.contains(argv[2]))
    return Error(EINVAL, "usage: load DIRECTORY PHASE FILES BYTES SAMPLE");
  TRY(expect(::chdir(argv[1]) == 0, argv[1]));
  Job job{std::stoull(argv[3]), std::string(std::stoull(argv[4]), '\0'), std::stoull(argv[5])};
  const Stopwatch watch;
  const uint64_t count = TRY(phases.at(argv[2])(job));
  print_figure("per_second", watch.rate(count));
  return {};
}

}  // namespace
}  // namespace bigdir::bench

int main(int argc, char** argv) {
  return bigdir::bench::exit_code(bigdir::bench::run_phase(argc, argv));
}
