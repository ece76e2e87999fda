"""Asks a short-lived Codex app-server for the settings that a launch would have."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple

from ....rules.shapes import encode
from ..probes import short_lived

HELLO = {"clientInfo": {"name": "runbus", "version": "1"}}
_PROBE_SECONDS = 20


class CodexSettings(NamedTuple):
    """The settings that Codex reported. Each field is empty if it did not report that.

    `config` is merged from `flags` and the other `layers`. Those include any that do not apply yet, as in a
    workspace that awaits the user's trust.
    """

    config: dict[str, Any]
    hooks: list[dict[str, Any]]
    flags: dict[str, Any]
    layers: list[dict[str, Any]]


def read_settings(app_server: list[str], folder: str, env: dict[str, str]) -> CodexSettings:
    requests = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}},
        {"id": 3, "method": "config/read", "params": {"cwd": folder, "includeLayers": True}},
        {"id": 4, "method": "configRequirements/read"},
    ]
    results: dict[object, Any] = {}
    with short_lived(app_server, folder, env, _PROBE_SECONDS, subprocess.DEVNULL) as probe:
        assert probe.stdin and probe.stdout
        with suppress(OSError, ValueError):
            probe.stdin.write(b"".join(encode(each) + b"\n" for each in requests))
            for reply in map(json.loads, probe.stdout):
                results[reply.get("id")] = reply.get("result")
                if results.keys() >= {2, 3, 4}:
                    break
    found = CodexSettings({}, [], {}, [])
    with suppress(LookupError, TypeError):
        found.hooks.extend(results[2]["data"][0]["hooks"])
    with suppress(LookupError, TypeError):
        found.config.update(results[3]["config"])
        for layer in results[3]["layers"]:
            if layer["name"]["type"] == "sessionFlags":
                found.flags.update(layer["config"])
            else:
                found.layers.append(layer["config"])
    with suppress(LookupError, TypeError):
        found.layers.append({"default_permissions": results[4]["requirements"]["defaultPermissions"]})
    return found


def read_profile(name: str, app_server: list[str], scratch: str, env: dict[str, str]) -> dict[str, Any]:
    """Return the config of a `--profile`. An app-server lacks that flag, so it is given that file alone."""
    home = env.get("CODEX_HOME") or f"{env.get('HOME') or os.path.expanduser('~')}/.codex"
    with tempfile.TemporaryDirectory(dir=scratch) as alone:
        os.symlink(f"{home}/{name}.config.toml", f"{alone}/config.toml")
        # Its provider may be defined in the file that is left out.
        app_server = [*app_server, "-c", 'model_provider="openai"']
        return read_settings(app_server, alone, {**env, "CODEX_HOME": alone}).config
