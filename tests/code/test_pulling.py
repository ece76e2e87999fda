"""An operator's pull, diff and push."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from runbus.cli.commands.work import repositories as commands
from runbus.rules.work.code import ref_part
from support.far_node import far  # noqa: F401
from support.repos import Clone, controller_copy
from support.waiting import until


def checkout_of(api, agent):
    path = Path(api.runbus("agent", "show", agent.name).ok["workspace"])
    until(path.exists)
    return Clone(path)


def untouched(clone):
    index = (clone.path / ".git/index").read_bytes()
    return index, clone.git("for-each-ref", "refs/heads"), (clone.path / "app.py").read_text(), clone.head


@pytest.mark.parametrize("name", ["a..b", "a...b", "a.", "a.lock", "a.lock.lock", "v1.2", "HEAD"])
def test_every_name_makes_a_valid_ref(name):
    subprocess.run(["git", "check-ref-format", f"refs/remotes/{ref_part(name)}/main"], check=True)
    assert ref_part(name).replace("%2E", ".") == name


def test_a_pull_brings_live_work_and_changes_nothing_of_the_operators(api, clone, tmp_path):
    clone.commit({"large": os.urandom(200_000)})
    top = f"runbus/{api.use_repository(clone).name}"
    theirs = checkout_of(api, api.launched("fix..er.lock"))
    commit = theirs.commit({"app.py": "print('fixed')\n"})
    theirs.write({"draft.txt": "unfinished\n"})
    clone.commit({"mine": "newer"})
    clone.write({"app.py": "my own edit\n"})
    before, label = untouched(clone), "fix%2E.er%2Elock"

    pulled = api.runbus("run", "pull", api.run, cwd=clone.path).ok
    assert 0 < pulled["fetched_bytes"] < 5000
    assert pulled["missed"] == {}
    assert clone.git("rev-parse", f"{top}/agents/{label}") == commit
    assert clone.git("show", f"{top}/saved/{label}:draft.txt") == "unfinished"
    assert untouched(clone) == before
    observer = api.hub.operator("observer", "observe")
    assert observer.pull(api.run, clone.path).fetched_bytes == 0

    commit = theirs.commit({})
    assert f"{top}/main" in api.hub.runbus("run", "pull", api.run, "--repo", clone.path).out
    assert clone.git("rev-parse", f"{top}/agents/{label}", f"{top}/saved/{label}").split() == [commit] * 2
    observer.pull(api.run, (empty := Clone.new(tmp_path / "empty", {})).path)
    empty.git("fsck", "--strict")
    assert empty.git("rev-parse", f"{top}/agents/{label}") == commit
    said = api.hub.runbus("run", "pull", api.run, cwd=Clone.new(tmp_path / "other", {"a": "b"}).path).err
    assert "shares no commit" in said and "git merge" not in said


@pytest.mark.slow
def test_a_pull_names_the_agent_whose_node_does_not_answer(hub, far, clone):  # noqa: F811
    hub.client.create_run("work", repo=clone.path)
    agent = hub.puppet("work", far.name, "fixer")
    theirs = Clone(hub.runbus("agent", "show", agent.name, "--json").ok["workspace"])
    commit = theirs.commit({"app.py": "reached\n"})
    assert hub.client.pull("work", clone.path).missed == {}
    far.unplug()
    theirs.commit({"app.py": "stranded\n"})
    said = hub.runbus("run", "pull", "work", "--repo", clone.path)
    assert (said.status, "fixer may have newer work" in said.err) == (0, True)
    assert clone.git("rev-parse", "runbus/work/agents/fixer") == commit


def test_a_diff_starts_at_the_merge_base_and_applies(api, clone, tmp_path):
    api.use_repository(clone)
    theirs, target = checkout_of(api, api.launched("fixer")), clone.clone(tmp_path / "target")
    files = {"app.py": b"caf\xe9\r\n\x1b[2J", "image": bytes(range(256)), "README.md": None}
    theirs.commit(files)
    theirs.write({"draft.txt": "unfinished\n"})
    clone.commit({"landed.txt": "by another\n"})
    controller_copy(api.hub, api.run).git("fetch", clone.path, "main:main")

    landed, unlanded = api.runbus("run", "diff", api.run).ok
    assert "landed.txt" in landed["patch"]
    assert "landed.txt" not in unlanded["patch"]
    assert b"draft.txt" not in api.operator.diff(api.run, "fixer", committed=True)
    command = [sys.executable, "-m", "runbus.cli", "run", "diff", api.run, "--agent", "fixer"]
    patch = subprocess.run(command, env=api.hub.env, capture_output=True, check=True).stdout
    (tmp_path / "patch").write_bytes(patch)
    target.git("apply", "--whitespace=nowarn", tmp_path / "patch")
    theirs.git("add", "-A")
    target.git("add", "-A")
    assert target.git("write-tree") == theirs.git("write-tree")
    assert api.runbus("run", "diff", api.run, "--agent", "nobody").code == "unknown-agent"


def test_a_terminal_gets_no_control_character_of_a_patch(capsys):
    commands._show_patch(b"+caf\xe9 \x1b]0;title\x07\r\n")
    assert capsys.readouterr().out.removesuffix("\n").isprintable()


def test_a_run_without_a_repository_says_so(api, clone):
    for command in (["pull", api.run], ["diff", api.run], ["copy", api.run]):
        assert api.runbus("run", *command, cwd=clone.path).code == "no-repository"


def test_a_push_moves_the_branch_only_forward(api, clone, tmp_path):
    def push(source, *flags):
        return api.runbus("run", "push", api.run, *flags, cwd=source.path)

    base, copy = api.use_repository(clone).repository.base, controller_copy(api.hub, api.run)
    other, first = clone.clone(tmp_path / "other"), clone.commit({"app.py": "mine\n"})
    assert push(clone).ok["commit"] == api.operator.run(api.run).repository.head == first
    assert push(clone, base).ok["state"] == "contained"
    second = other.commit({"new.py": "theirs\n"})
    merged = push(other).ok["commit"]
    assert copy.git("rev-parse", "main", "main^1", "main^2").split() == [merged, first, second]
    other.commit({"app.py": "clashes\n"})
    assert push(other).code == "conflict"
    assert "app.py" in push(other).json["error"]["message"]
    assert copy.git("rev-parse", "main") == merged

    api.use_repository(clone, check="false")
    newer = clone.commit({"app.py": "unchecked\n"})
    assert push(clone).code == "check-needed"
    landed = push(clone, "--no-check").ok
    assert (landed["commit"], landed["checked"]) == (newer, False)
