#include <fmt/core.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

// Other people's programs, each for about a second, or for BIGDIR_STRESS_SECONDS.
class Stress : public MountTest {
 protected:
  void run(const std::string& script) {
    const char* seconds = std::getenv("BIGDIR_STRESS_SECONDS");
    mount("--create -o xattr,memory=32M data.bigdir");
    sh(fmt::format("seconds={}; {}", seconds != nullptr ? seconds : "1", script));
    unmount();
    sh("bigdir check data.bigdir");
  }
};

TEST_F(Stress, StressNgFindsNoFault) {
  run(R"(stress-ng --temp-path mnt --verify --timeout $seconds --access 1 --chdir 1 --chdir-dirs 64 \
      --chmod 1 --chown 1 --copy-file 1 --copy-file-bytes 128M --dentry 1 --dir 1 --dir-dirs 256 \
      --dirdeep 1 --dirdeep-inodes 500 --dirmany 1 --fallocate 1 --fallocate-bytes 4M --fcntl 1 \
      --filename 1 --flock 1 --fpunch 1 --fsize 1 --hdd 1 --hdd-bytes 4M --iomix 1 \
      --iomix-bytes 4M --link 1 --lockf 1 --lockofd 1 --mknod 1 --msync 1 --msync-bytes 1M \
      --rename 1 --seek 1 --symlink 1 --sync-file 1 --sync-file-bytes 4M --touch 1 --utime 1 \
      --xattr 1)");
}

TEST_F(Stress, FioReadsBackWhatItWrote) {
  run(R"(fio --directory=mnt --size=8M --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
      --loops=$seconds --rw=randwrite \
      --name=unaligned --bsrange=512-70k --fsync=100 \
      --name=mapped --ioengine=mmap --bs=4k \
      --name=direct --direct=1 --bs=16k --nrfiles=8 \
      --name=sequential --rw=write --bs=1M > fio.log)");
}

TEST_F(Stress, DbenchRunsClean) {
  run(R"(dbench --directory=mnt --timelimit=$seconds --xattr 4 > dbench.log
      grep -q ^Throughput dbench.log
      if grep -i -e error -e failed dbench.log | grep -v 'barrier semaphore'; then exit 1; fi)");
}

}  // namespace
}  // namespace bigdir::test
