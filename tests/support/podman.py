"""A Podman of the test's own, with a small image made from this machine's programs.

It exists only inside the `offline` namespaces, where its settings are mounted over the machine's. So every
`podman` there uses it, whatever its environment. Containers share the test's network: loopback alone.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from .offline import is_offline
from .programs import ROOT, missing, need
from .waiting import until

IMAGE = "localhost/agent:test"
IMAGE_WITHOUT_PYTHON = "localhost/shell:test"
USER = 4321  # of `add_account`

_KEPT = ROOT / ".tools" / "podman"
_OWN = Path("/tmp/podman")
_PYTHON = Path("/usr/bin/python3")
_PROGRAMS = ("sh", "bash", "git", "tmux", "tput", "env", "cat", "chmod", "cp", "grep", "head", "id", "ln")
_PROGRAMS += ("ls", "mkdir", "mv", "rm", "sleep", "touch", "uname")
_UNUSED = ("test", "config-*", "distutils", "ensurepip", "lib2to3", "pydoc_data", "unittest", "asyncio")
# Claude Code is ten times the size of the image, so it is mounted and not copied for each container.
_CLAUDE = "runtimes/node_modules/@anthropic-ai/claude-code-linux-*/claude"
_CONTAINERS_CONF = """
[containers]
netns = "host"
default_ulimits = []
volumes = {volumes}
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{own}/tmp"
image_copy_tmp_dir = "/tmp"
[network]
network_backend = "cni"
network_config_dir = "{own}/networks"
"""
_STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{root}"
runroot = "{own}/run"
[storage.options]
additionalimagestores = {stores}
"""


class Podman:
    """Call it with `podman`'s arguments for its output. `image` has python3, git, sh, tmux and `claude`."""

    image, image_without_python = IMAGE, IMAGE_WITHOUT_PYTHON

    def __call__(self, *arguments):
        done = subprocess.run(["podman", *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self):
        """Return the names of all containers, running or not."""
        return self("ps", "--all", "--format", "{{.Names}}").split()

    def add_account(self, home):
        """Give the test an unprivileged account, with a rootless Podman that has `image`.

        It owns the folder that holds `home`. Return the command prefix that runs a program as it.
        """
        need("newuidmap")
        accounts = {"passwd": f"x:{USER}:{USER}::{home}:/bin/sh", "group": f"x:{USER}:"}
        for name, line in (accounts | dict.fromkeys(("subuid", "subgid"), "100000:65536")).items():
            (_OWN / name).write_text(f"tester:{line}\n" + ("root:x:0:0::/:\n" if name == "passwd" else ""))
            subprocess.run(["mount", "--bind", _OWN / name, f"/etc/{name}"], check=True)
        (settings := home / ".config/containers").mkdir(parents=True)
        (settings / "storage.conf").write_text('[storage]\ndriver = "vfs"')
        (settings / "containers.conf").write_text(_CONTAINERS_CONF.format(own=settings, volumes=[]))
        self("save", "--output", archive := home / "image.tar", IMAGE)
        subprocess.run(["chown", "-R", f"{USER}:{USER}", home.parent], check=True)
        Path("/tmp").chmod(0o1777)
        prefix = [need("setpriv"), f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        prefix += ["env", "-C", "/", f"HOME={home}"]
        subprocess.run([*prefix, "podman", "load", "--input", archive], check=True)
        return prefix


@pytest.fixture
def podman(offline):
    assert is_offline()
    for program in ("podman", "runc", *_PROGRAMS):
        need(program)
    if os.getuid() or not _PYTHON.exists():
        missing(f"the tests' Podman needs root and {_PYTHON}")
    (_OWN / "etc").mkdir(parents=True)
    subprocess.run(["mount", "--bind", _OWN / "etc", "/etc/containers"], check=True)
    for folder in ("/run", "/var/lib", "/dev/shm"):  # Podman and runc also write here
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
    claude = sorted((ROOT / ".tools").glob(_CLAUDE), key=lambda path: len(str(path)))
    volumes = [f"{path.resolve()}:/usr/local/bin/claude:ro" for path in claude[:1]]
    (_OWN / "etc/containers.conf").write_text(_CONTAINERS_CONF.format(own=_OWN, volumes=json.dumps(volumes)))
    (_OWN / "etc/policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    (_OWN / "etc/registries.conf").touch()
    own = Podman()
    _use_storage(_OWN / "storage", _images(own))
    yield own
    # Their control groups would otherwise stay. A removal fails if it meets a container as that exits.
    until(lambda: subprocess.run(["podman", "rm", "--all", "--force", "--time=0"]).returncode == 0)


def _use_storage(root, *stores):
    settings = _STORAGE_CONF.format(own=_OWN, root=root, stores=json.dumps(list(map(str, stores))))
    (_OWN / "etc/storage.conf").write_text(settings)


def _images(podman):
    """Return a store that holds the images. It is built once, and again when this file changes."""
    store = _KEPT.resolve() / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
    _KEPT.mkdir(parents=True, exist_ok=True)
    with open(_KEPT / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (store / "whole").exists():
            shutil.rmtree(store, ignore_errors=True)
            _use_storage(store)
            _import(podman, IMAGE_WITHOUT_PYTHON, ["sh"])
            _import(podman, IMAGE, _PROGRAMS, python=_PYTHON.resolve())
            (store / "whole").touch()
            for state in ("tmp", "run"):
                shutil.rmtree(_OWN / state)
    return store


def _import(podman, name, programs, python=None):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        for each in ("usr/bin", "usr/lib/git-core", "usr/local/bin", "etc/skel", "tmp"):
            (root / each).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        for each in ("bin", "lib"):
            (root / each).symlink_to(f"usr/{each}")
        (root / "etc/skel/.seed").touch()
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        binaries = [shutil.copy(need(each), root / "usr/bin") for each in programs]
        if python:
            library = root / "usr/lib" / python.name
            shutil.copytree(f"/usr/lib/{python.name}", library, ignore=shutil.ignore_patterns(*_UNUSED))
            binaries += [shutil.copy(python, root / "usr/bin/python3"), *library.glob("lib-dynload/*.so")]
            for data in ("usr/lib/locale/C.utf8", "usr/lib/terminfo"):  # for tmux
                shutil.copytree(f"/{data}", root / data)
            (root / "usr/share/git-core/templates").mkdir(parents=True)
            for each in ("upload-pack", "receive-pack"):
                (root / f"usr/bin/git-{each}").symlink_to("git")
        linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
        libraries = set(re.findall(r"(/\S+) \(0x", linked))
        libc = next(Path(each).parent for each in libraries if "/libc.so" in each)
        libraries |= {libc / f"lib{each}" for each in ("dl.so.2", "pthread.so.0", "rt.so.1", "gcc_s.so.1")}
        for each in map(Path, libraries):
            (root / each.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(each, root / each.relative_to("/"))
        with tarfile.open(f"{folder}/image.tar", "w") as archive:
            archive.add(root, ".")
        podman("import", "--change", "ENV PATH=/usr/local/bin:/usr/bin", f"{folder}/image.tar", name)
