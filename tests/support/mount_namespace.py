"""For tests that mount, beside others that do."""

import ctypes
import os
import subprocess
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000


def enter_mount_namespace() -> None:
    """Mounts then vanish with the test, however it ends. It makes the process root, in name."""
    user, group = os.getuid(), os.getgid()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNS | (_CLONE_NEWUSER if user != 0 else 0)) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    if user != 0:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    # Our copies of other tests' mounts would keep their servers from closing.
    subprocess.run(["umount", "-ail", "--types", "fuse.bigdir"], stderr=subprocess.DEVNULL)
