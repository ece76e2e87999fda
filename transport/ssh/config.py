"""Reads a host's SSH configuration through `ssh -G`. These calls block."""

import getpass
import hashlib
import os
import pwd
import re
import socket
import string
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...rules.refusal import Refusal
from .pipe import excerpt
from .target import Target

RESOLVE_SECONDS = 60  # for `Match exec` and name look-ups
FIX = "Fix it, or name another SSH configuration with --ssh-config."

_SYSTEM_FILE = "/etc/ssh/ssh_config"
# An unknown keyword is ignored, unless it begins with no letter, as after a byte-order mark.
_IGNORE_UNKNOWN = "IgnoreUnknown=" + ",".join(f"{letter}*" for letter in string.ascii_lowercase)
# A command's tokens could be an error, and Debian's BatchMode lengthens ServerAliveInterval.
_UNUSED = ("-o", "RemoteCommand=none", "-o", "BatchMode=no")
# ssh expands `~` in these before it prints them.
_EXPANDED = ("userknownhostsfile", "identityagent")


@dataclass(frozen=True)
class Config:
    """One host's settings. `chosen` has those that differ from ssh's defaults, `files` the files read."""

    alias: str
    host: str
    port: int
    user: str
    chosen: dict[str, list[str]]
    files: Sequence[str] = ()

    def get(self, keyword: str, default: str = "") -> str:
        return self.chosen.get(keyword.lower(), [default])[0]

    def all(self, keyword: str) -> list[str]:
        return self.chosen.get(keyword.lower(), [])

    def paths(self, keyword: str, default: list[str]) -> list[str]:
        """Return the keyword's paths, or `default`, with `~`, `%` tokens and `${NAME}` expanded."""
        if keyword.endswith("KnownHostsFile") and self.get(keyword):
            # They come on one line, unquoted, and a path may hold a space.
            return [os.path.expanduser(path) for path in re.split(" (?=[/~])", self.get(keyword))]
        paths = self.all(keyword) or default
        return [os.path.expanduser(os.path.expandvars(self.expand(path))) for path in paths]

    def expand(self, text: str) -> str:
        """Replace the `%` tokens that ssh leaves in what it prints."""
        local, jump = socket.gethostname(), self.get("ProxyJump")
        tokens = {
            "%": "%",
            "C": hashlib.sha1(os.fsencode(f"{local}{self.host}{self.port}{self.user}{jump}")).hexdigest(),
            "d": os.path.expanduser("~"),
            "h": self.host,
            "i": str(os.getuid()),
            "j": jump,
            "k": self.get("HostKeyAlias", self.alias),
            "L": local.partition(".")[0],
            "l": local,
            "n": self.alias,
            "p": str(self.port),
            "r": self.user,
            "u": getpass.getuser(),
        }
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def cite(self, keyword: str) -> str:
        """Return the keyword with each file and line that may have set it. ssh does not say which counted."""
        lines: dict[str, str] = {}
        for file in self.files:
            with suppress(OSError):
                for number, line in enumerate(os.fsdecode(Path(file).read_bytes()).split("\n"), 1):
                    if re.match(rf"\s*{keyword}[\s=]", line, re.IGNORECASE):
                        lines[f"{file} line {number}"] = line
        exact = [place for place, line in lines.items() if self.get(keyword) in line]
        return f"{keyword} ({' or '.join(exact or lines)})"


def resolve(file: str | None, target: Target, *, tunnelled: bool) -> Config:
    """Return the target's settings from `file` or the usual files, without its proxy if it is `tunnelled`."""
    own = os.path.expanduser("~/.ssh/config")
    present = [each for each in ([file] if file else [own, _SYSTEM_FILE]) if os.path.exists(each)]
    if not present or file == os.devnull:
        return Config(
            target.host, target.host.lower(), target.port or 22, target.user or getpass.getuser(), {}
        )
    # ssh looks under the account's home, whatever HOME says.
    theirs, ours = _account_folder(), os.path.dirname(own)
    flags = ["-F", present[0]] if file or theirs != ours else []
    flags += ["-l", target.user] if target.user else []
    flags += ["-p", str(target.port)] if target.port else []
    flags += ["-o", "ProxyCommand=false"] if tunnelled else []
    found, files = _run_ssh_g(flags, target.host)
    usual, _ = _run_ssh_g(["-F", os.devnull], "localhost")
    chosen = {keyword: values for keyword, values in found.items() if values != usual.get(keyword)}
    for keyword in chosen.keys() & _EXPANDED:
        chosen[keyword] = [re.sub(f"(?<!\\S){re.escape(theirs)}/", "~/.ssh/", chosen[keyword][0])]
    return Config(target.host, found["hostname"][0], int(found["port"][0]), found["user"][0], chosen, files)


def _account_folder() -> str:
    try:
        return os.path.join(pwd.getpwuid(os.getuid()).pw_dir, ".ssh")
    except KeyError:  # ssh refuses such an account, and says so
        return "~/.ssh"


def _run_ssh_g(flags: list[str], host: str) -> tuple[dict[str, list[str]], list[str]]:
    """Return the settings that `ssh -G` prints, and the files that it read. It connects to nothing."""
    command = ["ssh", "-GTv", "-o", _IGNORE_UNKNOWN, *_UNUSED, *flags, "--", host]
    # A file, since a program that `Match exec` leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as log:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                timeout=RESOLVE_SECONDS,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"OpenSSH's `ssh` reads the SSH configuration, and cannot be run: {error.strerror}."
            raise Refusal("invalid", cause, "Install it on the controller.") from None
        except subprocess.TimeoutExpired:
            cause = f"`ssh -G {host}` did not end in {RESOLVE_SECONDS} s."
            raise Refusal("node-unreachable", cause, "Check the `Match exec` commands.") from None
        log.seek(0)
        log_lines = os.fsdecode(log.read()).splitlines()
    if done.returncode:
        errors = " ".join(line for line in log_lines if not re.match(r"debug\d: |OpenSSH_", line))
        raise Refusal("invalid", f"The SSH configuration cannot be used: {excerpt(errors).rstrip('.')}.", FIX)
    settings: dict[str, list[str]] = {}
    for line in os.fsdecode(done.stdout).split("\n"):
        keyword, _, value = line.partition(" ")
        settings.setdefault(keyword, []).append(value)
    read = (line.partition("Reading configuration data ")[2] for line in log_lines)
    return settings, list(dict.fromkeys(filter(None, read)))
