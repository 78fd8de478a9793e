import pickle
import tempfile
import unittest
from pathlib import Path

import bigdir


def contents(location: Path) -> dict[str, bytes]:
    with bigdir.Dataset(location) as dataset:
        return dict(dataset)


class ClonesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.parent, self.clone = self.scratch / "v", self.scratch / "c"
        with bigdir.Volume(self.parent, create=True) as volume:
            volume.write_bytes("f", b"base")
            volume.create_snapshot("base")
            volume.write_bytes("f", b"parent")

    def test_a_conflict_applies_nothing_until_a_side_is_preferred(self) -> None:
        bigdir.clone(self.parent, self.clone, snapshot="base")
        self.assertEqual(contents(self.clone), {"f": b"base"})
        with bigdir.Volume(self.clone, writable=True) as volume:
            volume.write_many([("f", b"clone"), ("new", b"")])
        with self.assertRaises(bigdir.MergeConflict) as caught:
            bigdir.merge(self.clone, self.parent)
        self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).conflicts, ["/f"])
        self.assertEqual(contents(self.parent), {"f": b"parent"})
        self.assertRaises(ValueError, bigdir.merge, self.clone, self.parent, prefer="ours")
        self.assertEqual(bigdir.merge(self.clone, self.parent, prefer="clone", delete=True), 2)
        self.assertEqual(contents(self.parent), {"f": b"clone", "new": b""})
        self.assertFalse(self.clone.exists())

    def test_branches_are_merged_as_they_close(self) -> None:
        first, second, third = (bigdir.Volume(self.parent, branch=True) for _ in range(3))
        first.write_bytes("1", b"first")
        third.write_bytes("1", b"the third")
        second.create_snapshot("own")
        second.write_bytes("2", b"second")
        self.assertEqual([change.path for change in second.diff("own")], ["/2"])
        second.remove_snapshot("own")
        first.close()
        second.close()
        self.assertRaisesRegex(FileExistsError, "kept in", third.close)
        self.assertEqual(contents(self.parent), {"f": b"parent", "1": b"first", "2": b"second"})
        [kept] = self.scratch.glob("v.branch-*")
        bigdir.release_clone(self.parent, kept)
        self.assertFalse(kept.exists())
