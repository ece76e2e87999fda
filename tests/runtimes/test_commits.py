"""Real Codex sends a commit from its sandbox, in which its own workspace's git folder is read-only."""

import pytest

from support.hub import note
from support.model import Shell

pytestmark = pytest.mark.timeout(400)


def test_sandboxed_codex_sends_a_commit_from_its_own_workspace(site, model, clone):
    site.run = site.client.create_run("commits", repo=str(clone.path)).name
    runtime = site.runtime("codex")
    tip = clone.clone(runtime.workspace).commit({"new": "content"}, "Add a file")
    send = Shell("runbus-agent send --to operator Review --commit HEAD", sandboxed=True)
    model.script = lambda turn: send if "Send it." in turn.fresh else None
    agent = site.launch(runtime, "--sandbox", "workspace-write", allow_bus_tools=True)
    agent.becomes(presence="idle", direct=True)
    draft = note("Send it.", agent.name)
    site.client.confirm(draft, site.client.preview(draft, site.run))
    agent.until(lambda: "Review" in site.hub.texts(site.run))
    assert [each.commit for each in site.client.inbox(site.run) if each.agent == agent.name] == [tip]
