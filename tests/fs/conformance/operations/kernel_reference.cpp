#include "fs/conformance/operations/kernel_reference.h"

#include <linux/posix_acl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/files.h"

namespace bigdir::test {
namespace {

void leave_out_unsupported(Workload& workload, Executor& kernel) {
  const auto works = [&](Operation probe) {
    probe.path = "probe";
    return kernel.run(probe).ok();
  };
  CHECK(works({.verb = Verb::kMake, .mode = S_IFREG | S_IRWXU}));
  const std::string acl = acl_value({{ACL_USER_OBJ, 7}, {ACL_GROUP_OBJ, 0}, {ACL_OTHER, 0}});
  workload.xattrs &= works({.verb = Verb::kSetXattr, .other = "user.a"}) &&
                     works({.verb = Verb::kSetXattr, .other = kAccessAcl, .bytes = acl});
  workload.zero_range &=
      works({.verb = Verb::kFallocate, .length = 1, .mode = FALLOC_FL_ZERO_RANGE});
  workload.owners &= works({.verb = Verb::kChown, .uid = 1, .gid = 2});
  workload.whiteouts &= works({.verb = Verb::kRename, .other = "moved", .whiteout = true}) &&
                        kernel.run({.verb = Verb::kUnlink, .path = "moved"}).ok();
  CHECK(works({.verb = Verb::kUnlink}));
}

}  // namespace

std::string disagreement_with_kernel(Workload workload, Executor& actual) {
  std::string directory = std::filesystem::temp_directory_path() / "bigdir-reference-XXXXXX";
  CHECK(mkdtemp(directory.data()) != nullptr);
  SyscallExecutor kernel(directory);
  leave_out_unsupported(workload, kernel);

  std::vector<Operation> operations = random_operations(workload);
  operations.insert(operations.begin(), {{.verb = Verb::kChown, .uid = geteuid(), .gid = getegid()},
                                         {.verb = Verb::kChmod, .mode = S_IRWXU}});
  std::string disagreement = first_disagreement(operations, kernel, actual);
  std::filesystem::remove_all(directory);
  return disagreement;
}

}  // namespace bigdir::test
