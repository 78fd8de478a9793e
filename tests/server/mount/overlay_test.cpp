// A mount as the upper layer of overlayfs.

#include <unistd.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

TEST_P(EveryStore, OverlayfsKeepsItsChangesInAMount) {
  REQUIRE_ROOT();
  const std::string overlay =
      "mount -t overlay overlay -o lowerdir=lower,upperdir=mnt/upper,workdir=mnt/work merged\n";
  const std::string show =
      "(cd merged && grep -r . | sort && find -type d | sort && "
      "getfattr -n user.note edited) && umount merged";
  mount_with();
  const std::string before = sh(R"(
      mkdir -p lower/{emptied,replaced} merged mnt/{upper,work}
      for name in edited deleted renamed emptied/old replaced/old; do echo lower >lower/$name; done
      setfattr -n user.note -v kept lower/edited
      )" + overlay + R"(
      echo upper >>merged/edited
      rm merged/deleted merged/emptied/old
      mv merged/renamed merged/emptied/moved
      rm -r merged/replaced && mkdir merged/replaced && echo upper >merged/replaced/new
      )" + show);
  EXPECT_EQ(before,
            "edited:lower\nedited:upper\nemptied/moved:lower\nreplaced/new:upper\n"
            ".\n./emptied\n./replaced\n# file: edited\nuser.note=\"kept\"\n\n");
  remount();
  EXPECT_EQ(sh("cd mnt/upper && find -type c | sort"), "./deleted\n./emptied/old\n./renamed\n");
  EXPECT_EQ(sh("getfattr --only-values -n trusted.overlay.opaque mnt/upper/replaced"), "y");
  EXPECT_EQ(sh(overlay + show), before);
}

}  // namespace
}  // namespace bigdir::test
