"""Real runtimes on two SSH nodes hand a commit over and land it, and the operator pulls the result."""

import re

import pytest

from support.model import Call, Shell
from support.repos import Clone

pytestmark = pytest.mark.timeout(400)

COMMIT = "git -c user.name=Agent -c user.email=agent@example.org commit -q"


def test_claude_sends_a_commit_and_sandboxed_codex_reviews_and_lands_it(site, model, tmp_path):
    clone, seen = Clone.new(tmp_path / "project"), {}
    base, check = clone.head, "grep -q two app.py && test -f REVIEW"
    site.run = site.client.create_run("code", wake=True, repo=clone.path, check=check).name

    def script(turn):
        if "write-the-change" in turn.fresh:
            change = f"echo \"print('two')\" > app.py && {COMMIT} -am 'Print two'"
            return Shell(f"{change} && echo remotes=[$(git remote)] written-$((1+1))")
        if "written-2" in turn.fresh:
            seen["author"] = turn.fresh
            return Call("runbus", "send", {"to": "reviewer", "text": "review-this", "commit": "HEAD"})
        if "review-this" in turn.fresh:
            seen["mail"], commit = turn.fresh, re.search(r"\b[0-9a-f]{40}\b", turn.fresh)[0]
            steps = (
                f"git --no-pager diff runbus/main {commit}",
                f"git merge -q --ff-only {commit}",
                f"echo fine > REVIEW && git add REVIEW && {COMMIT} -m Review",
                "echo remotes=[$(git remote)] reviewed-$((1+1))",
            )
            return Shell(" && ".join(steps), sandboxed=True)
        if "reviewed-2" in turn.fresh:
            seen["review"] = turn.fresh
            return Call("runbus", "land", {})
        if "has not landed yet" in turn.fresh:
            return Call("runbus", "land", {})
        if "Landed " in turn.fresh:
            seen["landed"] = turn.fresh
        return None

    model.script = script
    options = {"allow_bus_tools": True, "workspace": None, "state": "starting"}
    # The temporary folder, which holds this test's nodes, is otherwise writable.
    closed = (f"--config=sandbox_workspace_write.exclude_{it}=true" for it in ("slash_tmp", "tmpdir_env_var"))
    sandbox = "--sandbox", "workspace-write", *closed
    author = site.launch("claude", "--allowedTools", "Bash", node="n1", label="author", **options)
    reviewer = site.launch("codex", *sandbox, node="n2", label="reviewer", **options)
    for agent in (author, reviewer):
        agent.until(lambda agent=agent: agent.record.detail and "trust" in agent.screen().lower())
        agent.press(*(["Down"] if "\u276f No" in agent.screen() else []), "Enter")
        agent.becomes(state="ready", presence="idle", direct=True)

    author.direct("write-the-change")
    author.until(lambda: "author" in seen)
    reviewer.until(lambda: "landed" in seen)

    assert "Print two" in seen["mail"] and "+print('two')" in seen["review"]
    assert "remotes=[]" in seen["author"] and "remotes=[]" in seen["review"]
    assert "The check passed." in seen["landed"]
    assert site.hub.runbus("run", "pull", site.run, "--repo", str(clone.path), "--json").ok
    assert clone.git("log", "--no-merges", "--format=%s", "runbus/code/main") == "Review\nPrint two\nBegin"
    assert clone.git("log", "-1", "--format=%s", "runbus/code/agents/author") == "Print two"
    assert clone.git("show", "runbus/code/main:app.py") == "print('two')"
    assert (clone.head, clone.git("status", "--porcelain")) == (base, "")
