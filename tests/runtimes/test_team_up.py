"""`up` with a real runtime."""

import json

from support.hub import BIN, run_command
from support.programs import need


def test_up_ends_by_naming_a_trust_dialog_and_its_command(site, tmp_path):
    need("tmux")
    runtime = site.runtime("claude", trusted=False)
    entry = {"command": runtime.command, "workspace": str(runtime.workspace), "env": [*runtime.env]}
    lines = [f"{key} = {json.dumps(value)}" for key, value in entry.items()]
    (file := tmp_path / "runbus.toml").write_text("\n".join([f'run = "{site.run}"', "[agents.lead]", *lines]))
    done = run_command([BIN / "runbus", "up", file, "--confirm"], site.hub.env | runtime.env)
    assert done.status == 0, done.err
    assert done.out.count("trust the workspace") == 1, done.out
    needs = done.out.partition("This needs you:")[2]
    assert (
        "trust the workspace" in needs and f"runbus agent terminal {site.client.agent('lead').name}" in needs
    )
