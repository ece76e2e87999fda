"""`setup` on settings as people save them, with no runtime on PATH. test_agent_runtimes has the real ones."""

import json
import stat
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runbus.cli.agent.setup.json_text import JsonText
from support.hub import BIN
from support.joined import TOOL, Shell

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.jsonc",
}
THEIRS = {"hooks": [{"type": "command", "command": "echo 'é // , ]'"}]}
PLAIN = json.dumps({"model": "m", "hooks": {"SessionStart": [THEIRS]}}, indent=4, ensure_ascii=False) + "\n"
SAVED = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "one line": json.dumps(json.loads(PLAIN)),
    "empty": "",
}
COMMENTED = '// mine\n{\n\t"model": "m" // why, [\n\t/* } */\n}'


@pytest.fixture
def user(tmp_path):
    return Shell(tmp_path, PATH=str(BIN))


def save(user, name, content):
    path = user.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def files(user):
    found = (path for path in user.home.rglob("*") if path.is_file() and ".local" not in path.parts)
    return {path: path.read_bytes() for path in found}


def is_within(small, large):
    rest = iter(large)
    return all(each in rest for each in small)


@pytest.mark.parametrize(
    ("runtime", "text"),
    [
        *(("claude", text) for text in SAVED.values()),
        *((runtime, SAVED["windows"]) for runtime in ("codex", "gemini", "opencode")),
        ("gemini", COMMENTED),
        ("opencode", COMMENTED.replace('"m"', '"m",')),
        ("opencode", "// only this"),
    ],
    ids=lambda value: value if value in FILES else "",
)
def test_setup_only_adds_and_undo_gives_back_every_byte(runtime, text, user):
    path = save(user, FILES[runtime], text)
    before = files(user)
    planned = user("setup", runtime, "--dry-run").ok["changes"]
    assert files(user) == before
    assert user("setup", runtime).ok["changes"] == planned != []

    after = path.read_bytes().decode()
    assert is_within(text, after) and TOOL in json.dumps(
        JsonText(after, comments=True, trailing_commas=True).get([])
    )
    assert "\r" not in text or "\n" not in after.replace("\r\n", "")
    assert user("setup", runtime).ok["changes"] == []
    assert user("setup", runtime, "--undo").ok["changes"] and files(user) == before
    assert user("setup", runtime, "--undo").ok["changes"] == []


def test_undo_keeps_what_the_user_changed_since(user):
    hooks, config = save(user, FILES["codex"], PLAIN), save(user, ".codex/config.toml", '# mine\nmodel = "m"')
    user.env["RUNBUS_STATE_DIR"] = "/srv/bus"
    assert user("setup", "codex").status == 0
    server = tomllib.loads(config.read_text())["mcp_servers"]["runbus"]
    assert server == {"command": TOOL, "args": ["mcp"], "env": {"RUNBUS_STATE_DIR": "/srv/bus"}}

    changed = json.loads(hooks.read_text())
    changed["hooks"]["UserPromptSubmit"][0]["hooks"] += THEIRS["hooks"]
    hooks.write_text(json.dumps(changed))
    config.write_text(config.read_text() + "# later\n[tui]\nx = 1\n")
    assert user("setup", "codex", "--undo").status == 0
    assert json.loads(hooks.read_text())["hooks"] == {"SessionStart": [THEIRS], "UserPromptSubmit": [THEIRS]}
    assert config.read_text() == '# mine\nmodel = "m"\n# later\n[tui]\nx = 1\n'


@pytest.mark.parametrize(
    "text",
    ["mcp_servers = {}\n", '# mcp_servers = {\r\n"mcp_servers"={ mine = { command = "x" } } # why\r\n'],
    ids=["empty", "with a server"],
)
def test_an_inline_table_of_servers_gets_the_entry_and_loses_it_again(text, user):
    config = save(user, ".codex/config.toml", text)
    user.env["RUNBUS_STATE_DIR"] = "/srv/bus"
    assert user("setup", "codex").ok["changes"]
    ours = {"command": TOOL, "args": ["mcp"], "env": {"RUNBUS_STATE_DIR": "/srv/bus"}}
    theirs = tomllib.loads(text)["mcp_servers"]
    assert tomllib.loads(config.read_text()) == {"mcp_servers": {**theirs, "runbus": ours}}

    config.write_bytes(config.read_bytes() + b"# later\n")
    assert user("setup", "codex", "--undo").ok["changes"]
    assert config.read_bytes().decode() == text + "# later\n"


def test_a_link_stays_a_link_and_entries_of_an_older_installation_are_replaced(user):
    old = {"hooks": [{"type": "command", "command": "/old/runbus-agent notice --format gemini"}]}
    settings = {"hooks": {"BeforeAgent": [old]}, "mcpServers": {"runbus": {"command": "/old/runbus-agent"}}}
    real, link = save(user, "dotfiles/gemini.json", json.dumps(settings)), user.home / FILES["gemini"]
    real.chmod(0o640)
    link.parent.mkdir()
    link.symlink_to(real)
    assert user("setup", "gemini").status == 0
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert "/old/" not in real.read_text() and real.read_text().count(TOOL) == 4


@pytest.mark.parametrize(
    ("runtime", "name", "content", "cause"),
    [
        ("claude", FILES["claude"], COMMENTED, "line 1 column 1"),
        ("claude", FILES["claude"], PLAIN.encode("utf-16"), "not UTF-8"),
        ("claude", FILES["claude"], "[]", "the file must be a JSON object"),
        (
            "claude",
            FILES["claude"],
            '{"hooks": {"SessionStart": {}}}',
            "hooks.SessionStart must be a JSON list",
        ),
        ("claude", FILES["claude"], '{"hooks": {}, "hooks": {}}', '"hooks" appears twice'),
        ("claude", ".claude.json", '{"mcpServers": {"runbus": {"url": "u"}}}', "another MCP server"),
        ("codex", ".codex/config.toml", "model = \n", "line 1"),
        ("codex", ".codex/config.toml", '"mcp\\u005fservers" = {}', "Put in it: runbus = { command ="),
        ("opencode", ".config/opencode/plugins/runbus.js", "mine", "not written by runbus"),
    ],
)
def test_a_file_that_cannot_be_merged_is_named_and_nothing_changes(runtime, name, content, cause, user):
    path = save(user, name, content)
    before, error = files(user), user("setup", runtime).json["error"]["message"]
    assert str(path) in error and cause in error and files(user) == before


def test_a_failing_runtime_command_or_a_read_only_file_leaves_everything_as_it_was(user):
    path = save(user, FILES["claude"], PLAIN)
    save(user, "bin/claude", "#!/bin/sh\necho '{}' > ~/.claude.json; echo broken; exit 1").chmod(0o700)
    user.env["PATH"] += f":{user.home}/bin"
    before = files(user)
    assert "failed: broken" in user("setup", "claude").json["error"]["message"] and files(user) == before
    path.chmod(0o444)
    assert "read-only" in user("setup", "claude").json["error"]["message"] and files(user) == before


GAPS = st.lists(st.sampled_from([" ", "\n", "\r\n", '// a,"}\n', "/* ,]\n */"]), max_size=2).map("".join)


@given(st.data(), st.integers(0, 3), st.booleans())
def test_an_edit_keeps_every_comment_and_every_other_entry(data, count, trailing_comma):
    tokens = [word for at in range(count) for word in (f'"k{at}"', ":", '["//"]', ",")]
    text = "".join(
        word + data.draw(GAPS) for word in ["{", *(tokens if trailing_comma else tokens[:-1]), "}"]
    )
    edited = JsonText(text, comments=True, trailing_commas=True)
    edited.add(["new", "list", -1], 1)
    expected = {f"k{at}": ["//"] for at in range(count)} | {"new": {"list": [1]}}
    assert edited.get([]) == expected and is_within(text, edited.text)
    for name in data.draw(st.permutations(list(expected))):
        edited.remove([name])
        del expected[name]
        assert JsonText(edited.text, comments=True, trailing_commas=trailing_comma).get([]) == expected
