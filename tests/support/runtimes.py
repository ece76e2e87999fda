"""The real agent runtimes that tests/runtimes/install put in .tools/, set up to use the scripted model."""

import json
import os
from pathlib import Path

from .offline import is_offline
from .programs import ROOT, missing, need

_INSTALLED = ROOT / ".tools" / "runtimes"
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
    "opencode": "opencode-linux-*/bin/opencode",
    "gemini": ".bin/gemini",
}


class Runtime:
    """One user's installation: run `command` in `workspace` with exactly `env`.

    Claude Code and Codex use their default models and tool modes. A shell command needs approval.
    Without `trusted`, the workspace is new to the runtime.
    """

    def __init__(self, name, folder, model, *, trusted=True):
        assert is_offline()
        self.name = name
        self.home, self.workspace = Path(folder, "home"), Path(folder, "work")
        self.home.mkdir(parents=True)
        self.workspace.mkdir()
        self.command = [_program(name)]
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{os.path.dirname(need('node'))}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
        }
        getattr(self, f"_{name}")(model.url, trusted)

    def _write(self, name, content):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def _claude(self, url, trusted):
        self.env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_AUTH_TOKEN": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "ENABLE_TOOL_SEARCH": "true",  # the default, which another base URL would turn off
        }
        projects = {str(self.workspace): {"hasTrustDialogAccepted": True}} if trusted else {}
        self._write(".claude.json", {"hasCompletedOnboarding": True, "projects": projects})
        self.command += ["--permission-mode", "default"]

    def _codex(self, url, trusted):
        self.env["MOCK_KEY"] = "dummy"
        lines = [
            'model_provider = "mock"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            "[model_providers.mock]",
            'name = "mock"',
            f'base_url = "{url}/v1"',
            'wire_api = "responses"',
            'env_key = "MOCK_KEY"',
        ]
        trust = [f'[projects."{self.workspace}"]', 'trust_level = "trusted"'] if trusted else []
        self._write(".codex/config.toml", "\n".join([*lines, *trust, ""]))

    def _opencode(self, url, trusted):
        switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in switches}
        options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
        self.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(
            {
                "model": "mock/m",
                "small_model": "mock/m",
                "autoupdate": False,
                "share": "disabled",
                "enabled_providers": ["mock"],
                "permission": {"bash": "ask"},
                "provider": {"mock": {"npm": "@ai-sdk/anthropic", "models": {"m": {}}, "options": options}},
            }
        )

    def _gemini(self, url, trusted):
        self.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}
        if trusted:
            self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        self._write(".gemini/settings.json", settings)
        self.command += ["-m", "gemini-2.5-flash"]


def _program(name):
    pins = _INSTALLED / "pins.txt"
    found = sorted((_INSTALLED / "node_modules").glob(_PROGRAMS[name]), key=lambda path: len(str(path)))
    if not (found and pins.exists() and pins.read_text() == (ROOT / "tests/runtimes/pins.txt").read_text()):
        missing(f"{name} is not installed at its pinned version: run tests/runtimes/install")
    return str(found[0])
