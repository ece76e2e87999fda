"""What a runner does at intervals."""

import errno

from runbus.node.launch import polling
from support.waiting import until


def test_a_write_that_a_full_disk_refuses_is_made_once_there_is_room(monkeypatch):
    monkeypatch.setattr(polling, "_SECONDS", 0.001)
    tries = []

    def write():
        tries.append(len(tries) >= 3)
        if not tries[-1]:
            raise OSError(errno.ENOSPC, "No space left on device")

    with polling.once_possible(write):
        until(lambda: any(tries))
    assert tries == [False, False, False, True]
