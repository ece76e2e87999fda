"""Every surface works through the API alone."""

import ast
import re

from support.programs import ROOT

# `serve`, and the commands that need the controller stopped.
MAY_LOAD_THE_SERVER = {"cli/daemon.py", "cli/service.py", "cli/offline.py"}


def loads_the_server(path):
    """Even inside a function."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
            if any(re.match(r"(runbus\.)?(store|actors|transport|sqlite3|peewee)\b", name) for name in names):
                return True
    return False


def test_only_serving_and_the_offline_commands_reach_past_the_api():
    paths = [path for folder in ("cli", "client", "examples") for path in (ROOT / folder).rglob("*.py")]
    found = {str(path.relative_to(ROOT)) for path in paths if loads_the_server(path)}
    assert "cli/offline.py" in found and found <= MAY_LOAD_THE_SERVER


def test_the_operators_command_takes_nothing_from_the_agents_tool_but_its_drafting():
    """test_layout.py bars the other direction."""
    text = "".join(path.read_text() for path in (ROOT / "cli").glob("*.py"))
    assert set(re.findall(r"^\s*(?:from|import) (?:\.|runbus\.cli\.)(agent\b\S*)", text, re.MULTILINE)) == {
        "agent.compose"
    }
