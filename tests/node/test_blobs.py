import os
from hashlib import sha256
from pathlib import Path

from runbus.node import blobs
from runbus.node.fence import Fence
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.link.wire import DropFiles, PlaceFile


def test_a_nodes_blobs_are_bounded_and_no_reader_loses_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "MOST_BLOBS", 4)
    monkeypatch.setattr(blobs, "MOST_UNLINKED_BYTES", 25)
    served, spool = blobs.Blobs(Fence(str(tmp_path))), Spool.of(str(tmp_path), "ada")
    os.makedirs(spool.path)
    (folder := tmp_path / "blobs").mkdir()

    def pushed(number, size=10):
        content = bytes([number]) * size
        (folder / (name := sha256(content).hexdigest())).write_bytes(content)
        return PlaceFile("ada", f"bob-{number}", "file", size, name)

    awaited = pushed(1)
    for number in range(10, 14):
        assert served.place(pushed(number))
        served.drop(DropFiles("ada", f"bob-{number}"))
    large = pushed(2, 100)
    assert served.place(large)
    assert sum(each.stat().st_size for each in folder.glob("*.lent") if each.stat().st_nlink == 1) <= 25
    served.drop(DropFiles("ada", large.message))
    assert served.place(large)
    served.drop(DropFiles("ada", large.message))
    assert served.place(awaited)
    assert not list(folder.glob(f"{large.sha256}*"))

    for number in range(20, 30):
        assert served.place(pushed(number))
    assert len(os.listdir(folder)) <= 5  # the one in use is spared, even if the clock does not tell it apart
    assert Path(LaunchFolder(spool).arriving_for("bob-20"), "file").read_bytes() == bytes([20]) * 10
