"""Real runtimes open a file that they received and attach one of their own, with no prompt."""

import json
import re
from dataclasses import replace

import pytest

from support.hub import note
from support.model import Call, Shell
from support.site import RUNTIMES, answer

pytestmark = pytest.mark.timeout(400)


def opening(name, path):
    """Return the call with which a runtime reads a file."""
    if name == "codex":
        return Shell(f"cat {path}", sandboxed=True)
    tool, argument = {"claude": ("Read", "file_path"), "opencode": ("read", "filePath")}.get(
        name, ("read_file", "file_path")
    )
    return Call(None, tool, {argument: path})


@pytest.mark.parametrize("name", RUNTIMES)
def test_an_agent_opens_a_received_file_and_attaches_its_own(site, model, name, tmp_path):
    runtime, mail = site.runtime(name), []
    (runtime.workspace / "result.txt").write_text("the-result")
    (log := tmp_path / "CLAUDE.md").write_text("the-content")

    def script(turn):
        if found := re.search(r'<runbus [^\n]*message="([^"]+)"[^\n]*>\n[^\n]+\n([^\n]+)', turn.fresh):
            mail.extend([found[1], json.loads(found[2])["attachments"][0]["path"]])
            return opening(name, mail[1])
        if "the-content" in turn.fresh:
            return answer(mail[0], "by-tool", attach=["result.txt", mail[1]])
        if name == "codex" and "Attached" in turn.fresh and len(mail) == 2:
            mail.append("again")
            return Shell(f"runbus-agent reply {mail[0]} --attach result.txt by-command", sandboxed=True)
        return None

    model.script = script
    flags = ["--sandbox", "workspace-write"] * (name == "codex")
    agent = site.launch(runtime, *flags, allow_bus_tools=True)
    agent.becomes(presence="idle", direct=True)
    draft = replace(note("Look.", agent.name), attachments=site.client.attach(str(log)))
    site.client.confirm(draft, site.client.preview(draft, site.run))

    expected = {"by-tool": ["the-result", "the-content"], **({"by-command": ["the-result"]} if flags else {})}
    agent.until(lambda: set(expected) <= set(site.hub.texts(site.run)))
    for reply in (each for each in site.client.inbox(site.run) if each.agent == agent.name):
        files = site.client.download(reply, str(tmp_path / reply.id))
        assert [(tmp_path / each.path).read_text() for each in files] == expected.pop(reply.body["text"])
    assert not expected and mail[1].endswith("/_CLAUDE.md")
    assert [each.name for each in runtime.workspace.iterdir()] == ["result.txt"]
