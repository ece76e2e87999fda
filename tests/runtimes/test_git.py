"""Real runtimes in checkouts: one question about trust for a repository, and plain git from a sandbox."""

from pathlib import Path

import pytest

from support.model import Shell
from support.repos import Clone

_WORK = (
    "echo one > mine && git add mine && git commit -qm one && git switch -qc side runbus/main"
    " && git cherry-pick @{-1} && git switch -q - && git branch -D side && git rebase -f runbus/main"
    " && echo two >> mine && git stash && git stash pop && git commit -qam two"
)
_PLANT = "common=$(git rev-parse --git-common-dir); mkdir $common/hooks; git config alias.planted status"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_runtime_is_trusted_once_and_commits_in_its_checkout(site, name, tmp_path):
    site.run = site.client.create_run("code", wake=True, repo=str(Clone.new(tmp_path / "project").path)).name
    runtime = site.runtime(name, trusted=False)
    # The temporary folder, which holds this test's node, is otherwise writable.
    closed = [
        f"--config=sandbox_workspace_write.exclude_{each}=true" for each in ("slash_tmp", "tmpdir_env_var")
    ]
    flags = ["--sandbox", "workspace-write", *closed] if name == "codex" else ["--allowedTools=Bash"]

    first = site.launch(runtime, *flags, state="starting", workspace=None)
    first.until(lambda: "trust" in (first.record.detail or ""))
    first.press(*(["Down"] if "\u276f No" in first.screen() else []), "Enter")
    first.becomes(state="ready")

    command = f"({_WORK}) 2>&1; echo status=$?" + (f"; {_PLANT}" if name == "codex" else "")
    site.model.script = lambda turn: Shell(command, sandboxed=True) if "Do the work" in turn.fresh else None
    second = site.launch(runtime, *flags, workspace=None, task="Do the work")
    said = second.until(lambda: next((each for each in site.model.turns if "status=" in each.fresh), None))

    checkout = Clone(second.record.workspace)
    assert "status=0" in said.fresh and "packed-refs" not in said.fresh, said.fresh
    assert checkout.git("log", "--format=%s", "runbus/main..") == "two\none"
    assert "`runbus/main` is the run's branch" in said.whole
    store = Path(checkout.git("rev-parse", "--git-common-dir"))
    assert not (store / "hooks").exists() and "planted" not in (store / "config").read_text()
