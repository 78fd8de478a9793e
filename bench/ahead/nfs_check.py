"""Checks that programs give the same answers through bigdir over NFS as on the share alone.

usage: nfs_check.py BIGDIR NFS_CLIENT SCRATCH
"""

import difflib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import rigs
import trees

VERSIONS = (3, 4)
SIDES = ("nfs", "bigdir-over-nfs")

# Each runs in a new copy of a tree. $OTHER is the same directory through a second client.
SCRIPTS = {
    "walks": """
        tar c --sort=name --mtime=@0 . | cksum; grep -rc abc . | sort
        find . -type f -printf '%p %s %m %n\\n' | sort""",
    "a file that is open twice": """
        echo text >file; exec 3<file 4<file; cat file - <&3; exec 3<&-; rm file; cat <&4""",
    "changes": """
        cp -r top copy; rm -r top; echo one >a; echo two >>a; ln a b; ln -s a link; cat link
        echo three >c; mv c a; truncate -s 6 b; chmod 600 b; cat a b; stat -c '%n %s %a' a b
        cat missing || mkdir a || rmdir copy || ls; find copy -type f | sort | xargs cat | cksum""",
    "git": """
        git init -qb main; git add .; git -c user.name=a -c user.email=a@localhost commit -qm one
        rm -r top/*; git checkout -q .; git fsck; git status -s; git rev-parse HEAD^{tree}""",
    "SQLite": """
        for mode in delete wal; do
          sqlite3 $mode "pragma journal_mode=$mode; create table t(a); insert into t values(1)"
          sqlite3 $mode 'select * from t; pragma integrity_check'
        done""",
    # The client below keeps attributes for a second, and bigdir bytes for another.
    "another machine's changes": """
        echo old | tee grown >replaced; cat grown replaced
        (cd "$OTHER"; echo more >>grown; echo newer >new; mv new replaced)
        sleep 2.5; cat grown replaced""",
}


def output_of(script: str, directory: Path, other: Path) -> list[str]:
    variables = os.environ | {"LC_ALL": "C", "OTHER": str(other)}
    ran = subprocess.run(
        ["bash", "-ec", f"exec 2>&1; {script}"],
        cwd=directory,
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if ran.returncode != 0:
        sys.exit(f"in {directory}, this failed:{script}\n{ran.stdout}")
    return ran.stdout.splitlines()


def outputs_in(root: Path, other: Path) -> list[str]:
    lines = []
    for number, (title, script) in enumerate(SCRIPTS.items()):
        name = str(number)
        lines += [f"{title}: {line}" for line in output_of(script, root / name, other / name)]
    return lines


def main(bigdir: Path, client: Path, scratch: Path) -> int:
    export, mountpoint = scratch / "export", scratch / "mnt"
    for version, side, number in itertools.product(VERSIONS, SIDES, range(len(SCRIPTS))):
        trees.put_files(export / f"{side}{version}/{number}/top", 2)
    mountpoint.mkdir()
    is_equal = True
    with rigs.ganesha(export, scratch / "ganesha"):
        for version in VERSIONS:
            with (
                rigs.nfs(client, version, scratch / "share") as share,
                rigs.nfs(client, version, scratch / "other") as other,
                rigs.running(bigdir, "mount", "-f", share, mountpoint),
                rigs.mounted(mountpoint),
            ):
                alone, ours = (f"{side}{version}" for side in SIDES)
                expected = outputs_in(share / alone, other / alone)
                got = outputs_in(mountpoint / ours, other / ours)
            for line in difflib.unified_diff(expected, got, alone, ours, lineterm=""):
                print(line)
            is_equal &= got == expected
    return 0 if is_equal else 1


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
