import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from runbus.rules import scratch
from runbus.rules.scratch import scratch_folder, sweep

_HOLD = """
from runbus.rules.scratch import scratch_folder
with scratch_folder({!r}) as folder:
    open(folder + "/file", "w").close()
    print(folder, flush=True)
    input()
"""


@contextmanager
def held_by_a_process(parent):
    """Yield the scratch folder of a live process, and then kill it."""
    command = [sys.executable, "-c", _HOLD.format(str(parent))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Path(process.stdout.readline().strip())
        finally:
            process.kill()


def test_a_killed_processes_folder_is_swept_and_nothing_else(tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "file").touch()
    with held_by_a_process(tmp_path) as theirs, scratch_folder(str(tmp_path)) as ours:
        (link := Path(f"{theirs}-link")).symlink_to(other)
        sweep(str(tmp_path))
        assert (theirs / "file").exists() and os.path.isdir(ours)
    assert theirs.exists()
    with scratch_folder(str(tmp_path)):
        pass
    assert set(tmp_path.iterdir()) == {other, link} and (other / "file").exists()


def test_a_folder_that_is_swept_before_it_is_locked_is_made_again(tmp_path, monkeypatch):
    make, made = scratch.tempfile.mkdtemp, []

    def swept_once(**options):
        made.append(make(**options))
        if len(made) == 1:
            sweep(str(tmp_path))
        return made[-1]

    monkeypatch.setattr(scratch.tempfile, "mkdtemp", swept_once)
    with scratch_folder(str(tmp_path)) as folder:
        assert folder == made[1] and os.path.isdir(folder)


def test_a_controller_sweeps_when_it_starts(hub, tmp_path):
    hub.kill()
    hub.env["TMPDIR"] = str(tmp_path)
    with held_by_a_process(tmp_path) as temporary, held_by_a_process(hub.state) as of_a_backup:
        pass
    assert temporary.exists() and of_a_backup.exists()
    hub.start()
    assert not temporary.exists() and not of_a_backup.exists()
