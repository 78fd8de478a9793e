#include "ops/bulk/every_place.h"

namespace bigdir::test {

void EveryPlace::SetUp() {
  MountTest::SetUp();
  if (IsSkipped() || HasFailure()) return;
  sh("bigdir create v.bigdir");
  if (GetParam() == "Mounted") mount("-o xattr v.bigdir");
  ::setenv("P", GetParam() == "Mounted" ? "mnt" : "v.bigdir:", 1);
}

INSTANTIATE_TEST_SUITE_P(, EveryPlace, testing::Values("Unmounted", "Mounted"),
                         [](const auto& instance) { return instance.param; });

void make_odd_tree(const std::string& path) {
  sh("mkdir " + path + "; cd " + path + R"sh(
    mkdir -p a/b/c empty locked
    echo small >a/small; : >a/nothing; echo hidden >.hidden; echo kept >locked/file
    seq 100000 >a/b/large
    truncate -s 3M sparse only-hole; echo middle | dd of=sparse bs=1M seek=1 conv=notrunc status=none
    ln a/small a/b/c/second; ln a/b/large large-too
    ln -s a/small link; ln -s /nowhere dangling; mkfifo fifo
    touch 'two words' $'new\nline' $'latin\xe9' $'nfd-e\xcc\x81' $'nfc-\xc3\xa9' "$(printf %0255d 7)"
    setfattr -n user.note -v 0x00ff0a a/small; setfattr -n user.note -v dir a/b
    setfacl -m u:1234:r-- a/b/large; setfacl -d -m g:55:rwx a
    if ((EUID == 0)); then chown 3000000:456 a/nothing; chown -h 7:8 link; mknod null c 1 3; fi
    chmod 4755 a/nothing; chmod 1777 empty; chmod 555 locked
    touch -d '2001-02-03 04:05:06.123456789' a/small a/b; touch -h -d 1999-01-01 link)sh");
}

std::string describe_tree(const std::string& path) {
  return sh("cd " + path + R"sh(; export LC_ALL=C
    find . -mindepth 1 -printf '%p %M %U:%G %T@ %l ' \( -type d -printf '\n' -o -printf '%n %s\n' \) | sort
    find . -type f -exec md5sum {} + | sort
    find . -type f -size +1M -printf '%p %b\n' | awk '{ print $1, $2 < 64 }' | sort
    find . -mindepth 1 -print0 | sort -z | xargs -0 getfattr -h -d -m '^(user|system)' -e hex)sh");
}

}  // namespace bigdir::test
