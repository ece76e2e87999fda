"""The git of agents in real containers: it all works, and nothing that they write acts outside."""

import json
import os
from pathlib import Path

from runbus.rules.requests import NewLaunch
from runbus.rules.work.code import saved_ref
from support.landers import Lander
from support.repos import Clone, controller_copy
from support.waiting import until


class Contained:
    """An agent that only sleeps. Call it with a script to run in its container."""

    def __init__(self, hub, run, podman, label, **options):
        command, image = ["sleep", "600"], podman.image
        launch = NewLaunch(command=command, label=label, headless=True, container=image, **options)
        self.name, self._podman = hub.client.launch(run, launch).name, podman
        self.folder = Path(hub.becomes(self.name, "ready").workspace)
        (self.container,) = (each for each in podman.containers() if self.name in each)
        (self.spool,) = hub.state.glob(f"local/*/local/spools/{self.name}")
        self._path = f"PATH={self.spool.parents[1]}/launches/{self.name}/own/bin:/usr/bin"

    def __call__(self, script):
        options = ("--workdir", self.folder, "--env", self._path)
        script = f"git config --global user.name A; git config --global user.email a@example.org; {script}"
        return self._podman("exec", *options, self.container, "sh", "-ec", script).strip()

    def forge(self, commit):
        """Send a commit without the tool, which would see that it lacks it. Return the verdict's file."""
        item = {"key": commit, "to": ["bob"], "type": "note", "body": {"text": "Mine."}, "commit": commit}
        (staged := self.spool / "tmp/forged").write_text(json.dumps(item))
        staged.rename(self.spool / "outbox/forged.json")
        return until(
            lambda: [*self.spool.glob("rejected/refusal-forged*"), *self.spool.glob("sent/forged*")]
        )[0]


def test_a_contained_checkout_exchanges_lands_and_saves_but_reaches_nothing_else(podman, hub, tmp_path):
    clone, marker = Clone.new(tmp_path / "project"), tmp_path / "marker"
    clone.write({".env": "copied"})
    check = f'test -z "$NAMED" || {{ touch {marker}; git ls-files; cat .env made.log; test ! -e fail; }}'
    setup = 'echo "set up for $NAMED" > made.log'
    run = hub.client.create_run("work", repo=clone.path, check=check, setup=setup, copy=[".env"]).name
    bob, copy = Lander(hub, run, "bob"), controller_copy(hub, run)
    bob.repo.git("checkout", "-q", "-b", "private")
    private = bob.repo.commit({"private.txt": "bob's alone"})
    bob.repo.git("checkout", "-q", "-")
    ada = Contained(hub, run, podman, "ada", env={"NAMED": "ada"})

    mailed = bob.repo.commit({"bob.txt": "bob"})
    assert bob("send", "--to", "ada", "Look.", "--commit", "HEAD").ok
    until(lambda: os.listdir(ada.spool / "inbox"))
    landed = bob.repo.commit({"landed.txt": "bob"})
    assert bob("land").ok["commit"] == landed
    until(lambda: ada("git rev-parse runbus/main") == landed)
    (ada.folder / "large").write_bytes(os.urandom(300_000))  # too large to travel inside an answer
    said = ada(
        f"""git gc -q; git for-each-ref; git rev-parse runbus/main; cat .env made.log
        git cat-file -e {private} || test -e {bob.cwd} || echo out-of-reach
        touch fail; git add -A; git commit -qm Mine; runbus-agent send --to bob Mine. --commit HEAD
        runbus-agent land 2>&1 || true"""
    )
    assert f"{mailed} commit\trefs/runbus/mail/" in said and f"\n{landed}\ncopiedset up for ada" in said
    assert "out-of-reach" in said and "private" not in said
    assert "landed.txt" in said and said.count("set up for ada") == 2  # the failed check's output
    ada("git rm -q fail; git commit -qm Mended; runbus-agent land; git merge -q --ff-only runbus/main")
    assert {"large", "landed.txt"} <= set(copy.git("ls-tree", "--name-only", "main").split())

    store = bob.repo.git("rev-parse", "--path-format=absolute", "--git-common-dir")
    ada(
        f"""echo {store}/objects >> ../.git/objects/info/alternates; echo unsaved > draft.txt
        printf '#!/bin/sh\\ntouch {marker}\\n' > ../hook; chmod +x ../hook; echo '* filter=x' > .gitattributes
        for key in core.fsmonitor filter.x.clean; do git config $key {ada.folder.parent}/hook; done
        mkdir -p ../.{ada.name}.saving; ln -sf {marker} ../.{ada.name}.saving/lock"""
    )
    assert "unknown-ref" in ada.forge(private).read_text()
    ada("cd ../.git/objects/info; head -n 1 alternates > first; mv first alternates")
    hub.client.stop_agent(ada.name)
    until(lambda: not os.listdir(ada.folder.parents[2]))
    assert copy.git("show", f"{saved_ref(ada.name)}:draft.txt") == "unsaved"
    assert not marker.exists() and podman.containers() == []


def test_a_named_workspace_has_commits_but_cannot_lead_to_another_repository(podman, hub, tmp_path):
    clone = Clone.new(tmp_path / "project")
    run = hub.client.create_run("work", repo=clone.path, check="test -e ada.txt").name
    bob, own = Lander(hub, run, "bob"), clone.clone(tmp_path / "own")
    ada = Contained(hub, run, podman, "ada", workspace=str(own.path))
    mailed = bob.repo.commit({"large": os.urandom(300_000)})
    assert bob("send", "--to", "ada", "Look.", "--commit", "HEAD").ok
    until(lambda: os.listdir(ada.spool / "inbox"))
    ada(f"git merge -q {mailed}; touch ada.txt; git add -A; git commit -qm Mine; runbus-agent land")
    assert hub.client.run(run).repository.head == own.head

    private = clone.commit({"private.txt": "the operator's alone"})
    ada(f"rm -rf .git; echo gitdir: {clone.path}/.git > .git")
    assert ada.forge(private).parent.name == "rejected"
    hub.client.stop_agent(ada.name)
    assert podman.containers() == []
