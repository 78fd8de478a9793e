// Import and export.

#include <fmt/core.h>

#include "base/with_name.h"
#include "ops/archive/host_output.h"
#include "ops/archive/host_place.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/filters.h"
#include "ops/bulk/relay.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

using Producer = absl::FunctionRef<Status(ops::MemberSink&)>;

// Keeps the first problem, and counts the others. Any thread may call.
class FirstProblem final : public ops::Problems {
 public:
  void report(std::string_view path, const Error& error) override {
    const Lock lock(mutex_);
    if (count_++ == 0) first_ = path.empty() ? error : error.within(path);
  }

  Status outcome() const {
    const Lock lock(mutex_);
    if (count_ < 2) return first_;
    return Error(first_.code(),
                 fmt::format("{} (and {} more)", first_.error().message(), count_ - 1));
  }

 private:
  mutable Mutex mutex_;
  Status first_ GUARDED_BY(mutex_);
  uint64_t count_ GUARDED_BY(mutex_) = 0;
};

ops::HostId file_of(const Source& source) {
  return source.in_bucket() ? ops::HostId() : ops::HostId::at(source.location);
}

// One import, whose threads take turns at the importer.
class HostImport {
 public:
  HostImport(Session& session, std::string_view path, const ImportOptions& options)
      : place_(ops::local_place(session.paths, std::string(path), LastLink::kFollow)),
        rules_{session.process->caller().umask,
               options.update,
               options.delete_extra,
               {options.exclude}} {}

  Status of_directory(UniqueFd directory, ops::HostId volume_file) {
    ops::HostFilter filter{{volume_file}, rules_.excluded};
    if (rules_.updates) filter.find_unchanged = std::bind_front(&HostImport::find_unchanged, this);
    return run([&](ops::MemberSink& sink) {
      return ops::read_host_tree(std::move(directory), filter, sink, problems_);
    });
  }

  Status of_archive(int fd) {
    return run([&](ops::MemberSink& sink) {
      ops::ArchiveRead reading{.umask = rules_.umask};
      ops::ExcludingSink included(sink, rules_.excluded);
      return ops::read_archive(fd, reading, included, problems_);
    });
  }

  Status of_file(const std::filesystem::path& source, const std::string& name) {
    if (rules_.deletes) return Error(EINVAL, "deleting takes a tree, not one file");
    if (rules_.excluded.match(name, /*is_directory=*/false)) return {};
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(source, error);
    if (error) return Error(error.value());
    return run([&](ops::MemberSink& sink) {
      ops::TopNamer namer(sink, name);
      return ops::host_place(real.parent_path(), real.filename(), ops::Sent::kAll)
          ->walk({.wanted = ops::Wanted::kContents}, namer, problems_);
    });
  }

 private:
  Status run(Producer produce) {
    import_ = TRY(place_->begin_import(rules_, problems_));
    const Status sent = ops::relay(produce, [&](std::string_view batch) -> Status {
      TRY(check_interrupt());
      const Lock lock(mutex_);
      return import_->take(batch);
    });
    const bool is_whole = sent.ok() && problems_.outcome().ok();
    const Status finished = import_->finish(is_whole ? ops::Stream::kWhole : ops::Stream::kPartial);
    TRY(sent);
    TRY(finished);
    return problems_.outcome();
  }

  Result<std::vector<bool>> find_unchanged(std::span<const ops::Member> members) {
    return ops::find_unchanged(members, [&](std::string_view batch) {
      const Lock lock(mutex_);
      return import_->find_unchanged(batch);
    });
  }

  const std::unique_ptr<ops::Place> place_;
  const ops::ImportRules rules_;
  FirstProblem problems_;
  Mutex mutex_;
  std::unique_ptr<ops::Import> import_;
};

}  // namespace

void Volume::import_from(const std::filesystem::path& source, std::string_view path,
                         const ImportOptions& options) {
  Shared& shared = *Shared::of(*this);
  const Status imported = shared.attempt([&](Session& session) -> Status {
    if (source.native().find('\0') != std::string::npos) return Error(EINVAL);
    UniqueFd input(::open(source.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    struct stat status{};
    if (!input.valid() || ::fstat(input.get(), &status) != 0) return Error(errno);
    const ops::HostId volume_file = file_of(shared.source());
    if (ops::HostId::of(status) == volume_file) {
      return Error(EINVAL, "it cannot be imported into itself");
    }
    HostImport transfer(session, path, options);
    if (S_ISDIR(status.st_mode)) return transfer.of_directory(std::move(input), volume_file);
    const std::string name = source.filename();
    if (S_ISREG(status.st_mode) && !(options.unpack && ops::is_archive(name, input.get()))) {
      return transfer.of_file(source, name);
    }
    if (!options.unpack) return Error(EINVAL, "only a regular file can be left packed");
    return transfer.of_archive(input.get());
  });
  Shared::value_of(imported, source.native());
}

void Volume::export_to(const std::filesystem::path& destination, std::string_view path,
                       const std::vector<std::string>& exclude) const {
  Shared& shared = *Shared::of(*this);
  const Status exported = shared.attempt([&](Session& session) -> Status {
    if (destination.native().find('\0') != std::string::npos) return Error(EINVAL);
    const Located top = TRY(session.paths.find(path, LastLink::kFollow));
    const std::string_view name = top.attr->is_directory() ? "." : split_last_name(path).second;
    const auto place = ops::local_place(session.paths, std::string(path), LastLink::kFollow);
    FirstProblem problems;
    const auto copy = [&](ops::Wanted wanted, ops::MemberSink& writer) {
      return ops::relay(
          [&](ops::MemberSink& sink) {
            return place->walk({.wanted = wanted, .excluded = {exclude}}, sink, problems);
          },
          [&](std::string_view batch) -> Status {
            TRY(check_interrupt());
            return with_name(destination.native(), replay(batch, writer, problems));
          });
    };
    const ops::HostOutput output{destination, std::string(name), problems,
                                 [&] { return !problems.outcome().ok(); }, copy};
    TRY(output.to_path(destination, file_of(shared.source())));
    return problems.outcome();
  });
  Shared::value_of(exported, path);
}

}  // namespace v2
}  // namespace bigdir
