import asyncio
import os
import shutil
import stat

import psutil
import pytest

from runbus.actors.link import Route
from runbus.node.launch import shim
from runbus.rules.refusal import Refusal
from runbus.transport.ssh.bundle import bundle
from support.hub import run_command
from support.programs import need
from support.sshd import Relay

HELPERS = ".local/state/runbus-node/helper"


def after(start_up):
    return f'ForceCommand {start_up}; eval "$SSH_ORIGINAL_COMMAND"'


async def everything(screen):
    return b"".join([chunk async for chunk in chunks(screen)])


async def chunks(screen):
    while chunk := await screen.read():
        yield chunk


def old_python(desk):
    """A PATH whose python3 says that it is 3.6."""
    folder = desk.folder / "bin"
    folder.mkdir()
    (folder / "sh").symlink_to("/bin/sh")
    pretend = "import sys; sys.version_info = (3, 6, 8); exec(sys.argv[-1])"
    (folder / "python3").write_text(f"#!/bin/sh\nexec {need('python3.9')} -c '{pretend}' \"$@\"\n")
    (folder / "python3").chmod(0o755)
    return folder


async def test_the_helper_is_installed_privately_and_sent_only_once(desk):
    server = desk.sshd()
    relay = desk.enter_context(Relay(server.port))
    await desk.dial(desk.route(server, target=relay.target))
    first = relay.passed["up"]
    await desk.dial(desk.route(server, target=relay.target))
    assert relay.passed["up"] - first < len(bundle().data) < first
    assert stat.S_IMODE((server.home / HELPERS).parent.stat().st_mode) == 0o700
    files = list((server.home / HELPERS / bundle().digest).rglob("*.py"))
    assert files and not any(path.stat().st_mode & 0o111 for path in files), "a noexec home must do"


async def test_installs_at_once_leave_one_whole_copy(desk):
    await asyncio.gather(*(desk.dial(Route(None)) for _ in range(6)))
    assert [path.name for path in (desk.home / HELPERS).iterdir()] == [bundle().digest]


async def test_bytecode_that_a_full_disk_cut_short_stops_neither_the_helper_nor_a_tool(desk, monkeypatch):
    await desk.dial(Route(None))
    package = desk.home / HELPERS / bundle().digest / "runbus"
    monkeypatch.setattr(shim, "PACKAGE", str(package))

    def cut_short():
        cached = list(package.glob("rules/__pycache__/refusal.*.pyc"))
        assert cached
        for path in cached:
            os.truncate(path, 100)

    cut_short()
    await desk.dial(Route(None))
    tool = [*shim.python_command("cli.agent.main"), "--help"]
    assert run_command(tool, {}).status == 0  # which also writes the cache again
    cut_short()
    assert run_command(tool, {}).status == 0


async def test_a_version_is_removed_once_no_launch_and_no_other_hub_needs_it(desk):
    helpers = desk.home / HELPERS
    unused, launched, other_hubs, unrecorded = (letter * 32 for letter in "abcd")
    home = helpers.parent / "other-hub/node"
    launch = home / "launches/ada"

    def put(path, text=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    async def left():
        await desk.dial(Route(None))
        return {path.name for path in helpers.iterdir()} - {bundle().digest, "notes"}

    for version in (unused, launched, other_hubs):
        put(helpers / version / "runbus/node/versions.py")
    put(helpers / unrecorded / "runbus/node/helper.py")
    put(helpers / "notes/mine")
    for folder in (home / "staging", launch, home / "spools/ada/tmp"):
        folder.mkdir(parents=True)
    assert await left() == {unused, launched, other_hubs, unrecorded}, "a launch is starting"
    put(launch / "bin/runbus-agent", f"exec python {helpers / launched}")
    put(home / "helper", other_hubs)
    put(launch / "jobs/2.asked")
    assert unused in await left(), "a resume waits in a queue"
    put(launch / "attempts/2.json")
    put(silent := helpers.parent / "older-hub/node/staging/marker")
    assert await left() == {launched, other_hubs, unrecorded}
    shutil.rmtree(silent.parents[1])
    put(launch / "stopped")
    assert await left() == {launched, other_hubs}, "the stop has not ended"
    (home / "spools/ada/tmp").rmdir()
    assert await left() == {other_hubs} and (helpers / "notes/mine").exists()


@pytest.mark.parametrize("prefix", ["~/", ""])
async def test_the_node_folder_is_text_and_starts_from_the_nodes_home(desk, prefix):
    server, name = desk.sshd(), 'it\'s $(a) "dir"'
    await desk.dial(desk.route(server, node_dir=prefix + name))
    assert (server.home / name / "helper" / bundle().digest).is_dir()


async def test_a_shared_folder_is_refused_and_left_alone(desk):
    shared = desk.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    refusal = await desk.refusal(Route(None, node_dir=str(shared)))
    assert refusal.code == "node-unreachable" and "--node-dir" in refusal.message
    assert stat.S_IMODE(shared.stat().st_mode) == 0o1777


async def test_a_noisy_start_up_file_is_skipped(desk):
    server = desk.sshd(after("""seq 20000; seq 500000 >&2; printf '{"id":1}\\n\\377 no newline'"""))
    assert (await desk.dial(desk.route(server))).facts.host


@pytest.mark.parametrize(
    ("start_up", "cause"),
    [("yes", "printed over"), ("echo no quota >&2; exit", "no quota"), ("echo locked; exit", "locked")],
)
async def test_a_login_that_runs_no_helper_says_why(desk, start_up, cause):
    refusal = await desk.refusal(desk.route(desk.sshd(after(start_up))))
    assert refusal.code == "node-unreachable" and cause in refusal.message and len(refusal.message) < 3000


@pytest.mark.parametrize("shell", ["sh", "tcsh", "fish"])
async def test_any_login_shell_starts_the_helper_and_keeps_arguments_whole(desk, shell):
    server = desk.sshd(f'ForceCommand exec {need(shell)} -c "$SSH_ORIGINAL_COMMAND"')
    link = await desk.dial(desk.route(server))
    words = ["it's", "a\\\\b\\", "!!", "$HOME `id`", "%s", "two\nlines", "", "é1"]
    screen = await link.open_screen(["printf", "<%s>", *words], "xterm", 80, 24)
    shown = (await everything(screen)).decode().replace("\r\n", "\n")
    assert shown.endswith("".join(f"<{word}>" for word in words))


async def test_an_old_python3_is_passed_over_for_python_3_9(desk):
    folder = old_python(desk)
    route = desk.route(desk.sshd(after(f"PATH={folder}")))
    assert (await desk.refusal(route)).code == "no-python"
    (folder / "python3.9").symlink_to(need("python3.9"))
    assert (await desk.dial(route)).facts.python.startswith("3.9.")


async def test_a_named_python_is_the_only_one_tried(desk):
    server = desk.sshd()
    route = desk.route(server, python="~/my python")
    refusal = await desk.refusal(route)
    assert refusal.code == "no-python" and "my python" in refusal.message
    (server.home / "my python").symlink_to(need("python3.9"))
    assert (await desk.dial(route)).facts.python.startswith("3.9.")


async def test_the_local_helper_inherits_no_secret(desk, monkeypatch):
    for name in ("RUNBUS_TOKEN", "SSH_AUTH_SOCK", "LC_TIME"):
        monkeypatch.setenv(name, "C")
    before = set(psutil.Process().children())
    link = await desk.dial(Route(None))
    (helper,) = set(psutil.Process().children()) - before
    assert helper.environ().keys() & {"RUNBUS_TOKEN", "SSH_AUTH_SOCK", "LC_TIME"} == {"LC_TIME"}
    assert (helper.cwd(), os.getsid(helper.pid)) == (str(desk.home), helper.pid)
    assert (link.pins, link.fingerprint) == ({}, None)


@pytest.mark.parametrize("local", [True, False])
async def test_a_screen_takes_keys_follows_resizes_and_ends_with_its_link(desk, local):
    link = await desk.dial(Route(None) if local else desk.route(desk.sshd()))
    script = 'echo "$TERM $(stty size </dev/tty)."; read word; echo "$word $(stty size)."; read never'
    screen = await link.open_screen(["sh", "-c", script], "vt100", 80, 24)

    async def expect(text):
        shown = b""
        while text not in shown:
            shown += (chunk := await screen.read())
            assert chunk, shown

    await expect(b"vt100 24 80.")
    screen.resize(100, 30)
    screen.write(b"hello\n")
    await expect(b"hello 30 100.")
    rest = asyncio.create_task(everything(screen))
    link.close()
    with pytest.raises(Refusal) as lost:
        await rest
    assert lost.value.code == "link-lost"
