"""The verb of docs/adding-a-verb.md works on every surface, and takes effect once if its answer is lost."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from runbus.rules.joining import NewInvite
from support.hub import Hub, run_command
from support.joined import Shell
from support.programs import PACKAGES, ROOT, need
from support.sshd import LOOPBACK, Relay, Sshd
from support.waiting import until

_FROM_FOLDER = """
import sys
sys.modules["runbus"] = package = type(sys)("runbus")
package.__path__, sys.argv = [sys.argv[1]], sys.argv[2:]
from {} import {} as main
sys.exit(main())
"""
# While the file `gate` exists, a pin stops between its insert and its commit, and writes to the file.
_GATE = """
import pathlib, time
_add, _gate = add, pathlib.Path({!r})
def add(*arguments, **named):
    pin = _add(*arguments, **named)
    if _gate.exists():
        _gate.write_text("reached")
    while _gate.exists():
        time.sleep(0.01)
    return pin
"""


def with_the_verb(folder):
    """Copy the source to `folder`, and apply the page's blocks. Return the files that they change."""
    for part in (*PACKAGES, "tests/support"):
        shutil.copytree(ROOT / part, folder / part)
    for name in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / name, folder / name)
    page = (ROOT / "docs/adding-a-verb.md").read_text()
    blocks = re.findall(r"```\w+\n(?:#|--) ([\w/.]+)(.*?)\n(.*?)```", page, re.DOTALL)
    for name, where, code in blocks:
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        assert path.exists() == bool(where), name
        if where == ", in _MODULES":
            code = path.read_text().replace("\n}\n", f"\n{code}}}\n", 1)
        elif where:
            code = f"{path.read_text()}\n\n{code}"
        path.write_text(code)
    return [name for name, _, _ in blocks]


def program(folder, module, function="main"):
    """Return the start of a command line that runs a program with the copy as `runbus`."""
    return [sys.executable, "-c", _FROM_FOLDER.format(module, function), folder]


def test_the_pages_verb_touches_no_surface_and_passes_the_pages_test(tmp_path):
    *sources, test = with_the_verb(tmp_path)
    assert len(sources) == 4 and all(each.startswith(("rules/", "store/")) for each in sources)
    command = [*program(tmp_path, "pytest"), "pytest", "-q", f"--basetemp={tmp_path}/t", test]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


@pytest.fixture(scope="module")
def pinboard(tmp_path_factory):
    """A controller that has the verb, with its `source` and its `gate`."""
    hub = Hub(tmp_path_factory.mktemp("pins"))
    hub.source, hub.gate = hub.folder / "source", hub.folder / "gate"
    with_the_verb(hub.source)
    with open(hub.source / "store/runs/pins.py", "a") as store:
        store.write(_GATE.format(str(hub.gate)))
    hub.prefix = program(hub.source, "runbus.cli.main")
    with hub:
        hub.client.create_run("work")
        yield hub


def test_the_verb_has_its_openapi_entry_its_guide_lines_and_its_help(pinboard):
    document = pinboard.http("GET", "/schema/openapi.json")[1]
    write, read = (document["paths"]["/v1/runs/{run}/pins"][method] for method in ("post", "get"))
    assert {each["name"] for each in write["parameters"]} == {"run", "Idempotency-Key"}
    assert {each["name"] for each in read["parameters"]} == {"run", "author", "after", "limit"}
    assert write["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].endswith("/Pin")
    assert document["components"]["schemas"]["PinRequest"]["required"] == ["text"]
    guide = pinboard.client.prompt()
    assert "\npins [--by NAME]\n" in guide and ", pin, pins." in guide
    assert "Pin a line" in run_command([*pinboard.prefix, "runbus", "--help"], pinboard.env).out

    post = partial(pinboard.http, "POST", "/v1/runs/work/pins")
    assert post('{"text": "t"}', token=pinboard.token("watcher"))[1]["error"]["code"] == "forbidden"
    assert post('{"txet": "t"}', token=pinboard.token("ada", "send"))[1]["error"]["code"] == "unknown-field"


@pytest.fixture(scope="module", params=["joined", "launched"])
def caller(request, pinboard, tmp_path_factory):
    """An agent's command, and the relay that is its only way to the hub."""
    hub, folder = pinboard, tmp_path_factory.mktemp(request.param)
    if request.param == "joined":
        with Relay(int(hub.url.rpartition(":")[2])) as relay:
            shell, tool = Shell(folder), [*program(hub.source, "runbus.cli.agent.main"), "runbus-agent"]

            def agent(*words):
                return run_command([*tool, *words, "--json"], shell.env, cwd=shell.workspace)

            invite = hub.client.invite(NewInvite("work")).invite
            assert agent("join", "--hub", f"http://{LOOPBACK}:{relay.port}", "--invite", invite).ok
            yield agent, relay
    else:
        with Sshd(folder / "sshd") as sshd, Relay(sshd.port) as relay:
            hub.add_node("far", sshd, target=relay.target, python=str(need("python3.9")))
            yield hub.puppet("work", "far"), relay


@pytest.mark.parametrize(
    ("committed", "crash"),
    [(False, True), (True, False), (True, True)],
    ids=["a crash before the commit", "a cut link after the commit", "a crash after the commit"],
)
def test_a_write_whose_answer_is_lost_takes_effect_once(pinboard, caller, committed, crash):
    hub, (agent, relay) = pinboard, caller

    def count():
        with hub.database() as db:
            return db.execute("SELECT count(*) FROM pin").fetchone()[0]

    before = count()
    hub.gate.touch()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(agent, "pin", "mine")
        until(hub.gate.read_text)
        relay.refusing = True
        relay.freeze()
        if not committed:
            hub.kill()
        hub.gate.unlink()
        until(lambda: count() == before + committed)
        if crash:
            hub.kill()
        relay.cut()
        assert first.result().status == 3 and "Repeat this call unchanged" in first.result().out
    relay.refusing = False
    if crash:
        hub.start()
    until(lambda: agent("pins").status == 0, 90)

    again = agent("pin", "mine")
    assert again.ok["text"] == "mine" and "repeats a call" in again.err and count() == before + 1
    # Once it is answered, the same words are a new write.
    assert agent("pin", "mine").ok["id"] != again.ok["id"] and count() == before + 2
