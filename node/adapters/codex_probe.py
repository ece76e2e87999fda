"""What a short-lived Codex app-server says of the settings that a launch would have."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple

from ...rules.shapes import encode
from .probes import short_lived

HELLO = {"clientInfo": {"name": "runbus", "version": "1"}}
_PROBE_SECONDS = 20


class Settings(NamedTuple):
    """Either is empty if Codex did not tell."""

    config: dict[str, Any]
    hooks: list[dict[str, Any]]


def read_settings(app_server: list[str], folder: str, env: dict[str, str]) -> Settings:
    requests = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}},
        {"id": 3, "method": "config/read", "params": {"cwd": folder}},
    ]
    results: dict[object, Any] = {}
    with short_lived(app_server, folder, env, _PROBE_SECONDS, subprocess.DEVNULL) as probe:
        assert probe.stdin and probe.stdout
        with suppress(OSError, ValueError):
            probe.stdin.write(b"".join(encode(each) + b"\n" for each in requests))
            for reply in map(json.loads, probe.stdout):
                results[reply.get("id")] = reply.get("result")
                if 2 in results and 3 in results:
                    break
    found = Settings({}, [])
    with suppress(LookupError, TypeError):
        found.hooks.extend(results[2]["data"][0]["hooks"])
    with suppress(LookupError, TypeError):
        found.config.update(results[3]["config"])
    return found


def read_profile(name: str, app_server: list[str], scratch: str, env: dict[str, str]) -> dict[str, Any]:
    """The config of a `--profile`. An app-server takes no such flag, so it gets that file as its only one."""
    home = env.get("CODEX_HOME") or f"{env.get('HOME') or os.path.expanduser('~')}/.codex"
    with tempfile.TemporaryDirectory(dir=scratch) as alone:
        os.symlink(f"{home}/{name}.config.toml", f"{alone}/config.toml")
        return read_settings(app_server, alone, {**env, "CODEX_HOME": alone}).config
