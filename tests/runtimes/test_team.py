"""A Claude Code lead takes a job to landed with Codex and OpenCode workers, and no operator after `up`."""

import json
import re
import shutil

import pytest

from runbus.client import landings
from runbus.rules.link.checkouts import folder_of
from runbus.rules.operations.tasks import TASK_LIST
from support.model import Call, Shell
from support.programs import need
from support.repos import Clone
from support.site import PATIENCE, Gate, Launched
from support.waiting import until

pytestmark = pytest.mark.timeout(900)

NODES = {"codex": "n1", "opencode": "n2"}
# Each part's prerequisites, and the worker that it is for. The last three go to whoever is woken.
PARTS = {
    1: ([], "codex"),
    2: ([], "opencode"),
    3: ([1, 2], "codex"),
    4: ([3], None),
    5: ([4], None),
    6: ([4], None),
}
COMMIT = "git -c user.name=Agent -c user.email=agent@example.org commit -q --allow-empty"


def task(action, **arguments):
    return Call("runbus", "task", {"action": action, **arguments})


class Script:
    """The model of all three agents. It knows each by its first prompt, and stalls at `gates`."""

    def __init__(self):
        self.gates, self.stalled, self.held, self.recalled = {3: Gate(), 4: Gate()}, set(), {}, {}
        self.notices = dict.fromkeys(NODES, 0)
        spawns = ({"template": it, "label": it, "prompt": f"role-{it}"} for it in NODES)
        self.plan = [Call("runbus", "agent", {"action": "spawn", **each}) for each in spawns]
        for part, (after, worker) in PARTS.items():
            meant = {"for": worker} if worker else {}
            self.plan.append(task("add", title=f"part-{part}", after=[f"t{it}" for it in after], **meant))

    def __call__(self, turn):
        if not (role := re.search(r"role-(lead|codex|opencode)", turn.whole)):
            return None
        if "what-do-you-recall" in turn.fresh:
            self.recalled[role[1]] = turn.whole
            return "Everything."
        if role[1] == "lead":
            return self.plan.pop(0) if self.plan else "lead-has-planned"
        return self.work(role[1], turn.fresh, len(re.findall(r"Task t\d is ready", turn.whole)))

    def work(self, worker, fresh, notices):
        """Notices are counted, since OpenCode may put one that came during an answer before that answer."""
        if claimed := re.search(r"Task t(\d): claimed by", fresh):
            self.held[worker] = int(claimed[1])
        if not (part := self.held.get(worker)):
            is_woken, self.notices[worker] = notices > self.notices[worker], notices
            return task("claim") if is_woken else "Waiting."
        if f"Task t{part}: done" in fresh:
            del self.held[worker]
            return f"{worker}-has-finished-{part}"
        if part in self.gates and part not in self.stalled:
            self.stalled.add(part)
            self.gates[part].hold()
        if "made-2" in fresh:
            return task("done", id=f"t{part}")
        steps = ["git merge -q --ff-only runbus/main", *(f"test -f part-{it}" for it in PARTS[part][0])]
        steps += [
            f"echo {worker} > part-{part}",
            "git add .",
            f"{COMMIT} -m part-{part}",
            "echo made-$((1+1))",
        ]
        return Shell(" && ".join(steps), sandboxed=True)


def write_team(site, clone):
    """Write the team file of a user who has all three runtimes. Return the runtimes, and the variables."""
    runtimes = {name: site.runtime(name) for name in ("claude", *NODES)}
    claude, codex, opencode = runtimes.values()
    env = codex.env | opencode.env | claude.env
    env["OPENCODE_CONFIG_CONTENT"] = env["OPENCODE_CONFIG_CONTENT"].replace('"ask"', '"allow"')
    # The user has trusted the repository on Codex's node before. The lead's workspace is trusted too.
    (node_home,) = site.hub.folder.glob("node-{0}/*/{0}".format(NODES["codex"]))
    with (shutil.copytree(codex.home / ".codex", claude.home / ".codex") / "config.toml").open("a") as config:
        config.write(f'[projects."{node_home / folder_of(clone.head)}"]\ntrust_level = "trusted"\n')
    codex.command += ["--sandbox", "workspace-write"]
    text = f"""
        run = "team"
        repo = "."
        check = "test -f app.py"
        [agents.lead]
        command = {json.dumps(claude.command)}
        env = {json.dumps([*env])}
        node = "n1"
        workspace = "{claude.workspace}"
        prompt = "role-lead: write the six parts."
        may_launch = {{ codex = 1, opencode = 1 }}
    """
    for name, node in NODES.items():
        text += f"""
            [templates.{name}]
            command = {json.dumps(runtimes[name].command)}
            env = {json.dumps([*env])}
            nodes = ["{node}"]
            takes_tasks = true
        """
    clone.commit({"runbus.toml": text}, "Add the team")
    return runtimes | {"lead": claude}, env


def test_a_lead_and_its_workers_land_six_tasks_through_a_death_and_a_restart(site, model, tmp_path):
    need("tmux")
    hub, client, clone = site.hub, site.client, Clone.new(tmp_path / "project")
    for node in NODES.values():
        site.add_node(node)
    runtimes, env = write_team(site, clone)
    site.run, model.script = "team", (script := Script())

    def runbus(*arguments):
        return hub.runbus(*arguments, "--json", env=env, cwd=clone.path).ok

    def tasks():
        return client.call(TASK_LIST, run="team")

    def agents():
        found = (each for each in client.agents("team") if each.kind == "launched")
        return {each.label: Launched(site, each.name, runtimes[each.label]) for each in found}

    def reach(condition):
        try:
            until(condition, PATIENCE)
        except AssertionError:
            screens = "\n".join(
                f"{it}: {each.record.detail}\n{each.screen()}" for it, each in agents().items()
            )
            heard = "\n".join(turn.fresh[-500:] for turn in model.turns[-8:])
            raise AssertionError(f"{tasks()}\n{screens}\n{heard}") from None

    runbus("up", "--confirm")
    reach(lambda: 3 in script.stalled)
    team = agents()
    (victim := team["codex"].runtime_process()).kill()
    team["codex"].until(lambda: team["codex"].runtime_process() != victim)
    script.gates[3].open()
    reach(lambda: 4 in script.stalled)
    hub.restart()
    reach(lambda: all(each.record.reachable for each in team.values()))
    script.gates[4].open()
    reach(lambda: [each.state for each in tasks()] == ["done"] * 6 and not script.held)

    labels = {each.name: label for label, each in team.items()}
    owners = [labels[each.owner] for each in tasks()]
    assert owners[:3] == ["codex", "opencode", "codex"]
    assert {label: each.record.node for label, each in team.items()} == {"lead": "n1", **NODES}
    assert [(each.state, each.checked) for each in landings.of_run(client, "team")] == [("landed", True)] * 6
    runbus("run", "pull", "team")
    assert [clone.git("show", f"runbus/team/main:part-{part}") for part in PARTS] == owners

    for each in team.values():
        each.becomes(presence="idle")
    processes = [each.runtime_process() for each in team.values()]
    runbus("down", "--confirm")
    assert all(each.record.parked for each in team.values())
    until(lambda: not any(each.is_running() for each in processes))
    runbus("up", "--confirm")
    assert {each.name for each in agents().values()} == set(labels)
    said = {
        "lead": "lead-has-planned",
        "codex": "codex-has-finished-1",
        "opencode": "opencode-has-finished-2",
    }
    for label, each in team.items():
        each.becomes(state="ready", direct=True)
        each.direct("what-do-you-recall")
        each.until(lambda label=label: label in script.recalled)
        assert said[label] in script.recalled[label]
