"""The commands that open the state folder themselves."""

import os
from io import BytesIO

import pytest

from runbus.rules import envelope
from runbus.rules.limits import Limits
from runbus.server import offline
from runbus.store.db import statedir
from runbus.store.retention import importing
from support.hub import refused


@pytest.mark.parametrize("command", ["export", "import"])
def test_no_controller_starts_while_an_export_or_an_import_is_at_work(tmp_path, command):
    def midway(*_):
        codes.add(refused(statedir.lock(state).__enter__).code)

    state, file, codes = tmp_path / "state", tmp_path / "in.jsonl", set()
    lines = (
        envelope.line("old", "a", seq, "2030-01-01T00:00:00Z", "note", '{"text":"t"}')
        for seq in range(1, 5000)
    )
    file.write_text("".join(lines))
    offline.import_run(state, file, Limits(), progress=midway if command == "import" else None)
    if command == "export":
        offline.export_run(state, "old", tmp_path / "out", midway)
    assert codes == {"already-running"}


def test_another_accounts_file_is_not_imported(tmp_path, monkeypatch):
    (file := tmp_path / "in.jsonl").write_text(
        envelope.line("r", "a", 1, "2030-01-01T00:00:00Z", "note", '{"text":"t"}')
    )
    assert importing.check(file, BytesIO(), Limits(), False, None)
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)  # giving it away would take root
    assert refused(importing.check, file, BytesIO(), Limits(), False, None).code == "unsafe-file"
