"""The environment that an agent starts with: its user's, less what describes another session or terminal."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ...rules.link.launches import LaunchRecord, Start
from ...rules.refusal import Refusal
from ...rules.shapes import encode, parse
from ..disk import exists, read
from ..layout import LaunchFolder
from . import login_shell, output, templates

# A runtime that inherits these takes itself for part of the session that set them. Users' settings pass.
_SESSIONS = """
    RUNBUS_* AI_AGENT
    CLAUDECODE CLAUDE_PID CLAUDE_EFFORT CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_PLUGIN_ROOT
    CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SESSION_ATTENDED CLAUDE_CODE_CHILD_* CLAUDE_CODE_MESSAGING_*
    CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_SSE_PORT CLAUDE_CODE_STARTER_*
    CLAUDE_CODE_PERSONS_COREDUMP_FILTER
    CODEX_THREAD_ID CODEX_SESSION_ID CODEX_VERSION CODEX_CI CODEX_SANDBOX* CODEX_MANAGED_*
    CODEX_PERMISSION_PROFILE CODEX_TOOL_CALL_ID CODEX_APPLY_PATCH_*
    OPENCODE OPENCODE_PID
    GEMINI_CLI GEMINI_CLI_IN_SHELL GEMINI_CLI_NO_RELAUNCH GEMINI_CLI_IDE_*
"""
_TERMINALS = """
    TERM TERM_PROGRAM* TERM_SESSION_ID LC_TERMINAL* COLUMNS LINES SSH_TTY GPG_TTY SHLVL OLDPWD _
    TMUX TMUX_PANE STY WINDOW WINDOWID ZELLIJ* ITERM_* KITTY_* WEZTERM_* VTE_VERSION
"""
# Ordinary settings that a runtime overwrites for its own commands. They are dropped if the key is set.
_OVERWRITTEN = {
    "CLAUDECODE": "GIT_EDITOR COREPACK_ENABLE_AUTO_PIN NoDefaultCurrentDirectoryInExePath",
    "CODEX_THREAD_ID": "NO_COLOR COLORTERM PAGER GIT_PAGER GH_PAGER",
    "OPENCODE": "AGENT npm_config_user_agent OPENCODE_SERVER_*",
    "GEMINI_CLI": """PAGER GIT_PAGER GIT_CONFIG_* GIT_ASKPASS GIT_TERMINAL_PROMPT SSH_ASKPASS DISPLAY
        GH_PROMPT_DISABLED GCM_INTERACTIVE DBUS_SESSION_BUS_ADDRESS""",
}
_SET_BY_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")
_SET_BY_SLURM = "SLURM_* SLURMD_* *_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK HOSTNAME TMPDIR"
_PATHS_OF_A_HOST = ("TMPDIR", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK")


def users_own(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that describe a runtime's session or a terminal."""
    overwritten = (names for runtime, names in _OVERWRITTEN.items() if runtime in variables)
    patterns = " ".join([_SESSIONS, _TERMINALS, *overwritten]).split()
    return {
        name: value
        for name, value in variables.items()
        if not any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def inherited() -> dict[str, str]:
    """Return the environment that this process passes on to the programs that it starts."""
    return users_own(os.environ)


def moved_to_job(variables: Mapping[str, str]) -> dict[str, str]:
    """Fit the login host's variables to this process's job: its id and GPUs, and only paths that exist."""
    of_job = (name for each in _SET_BY_SLURM.split() for name in os.environ if fnmatchcase(name, each))
    every = {**variables, **{name: os.environ[name] for name in of_job}}
    return {name: it for name, it in every.items() if name not in _PATHS_OF_A_HOST or os.path.exists(it)}


def files_to_save(launch: LaunchFolder, op: Start) -> dict[str, bytes]:
    """Return the files that keep a start's variables for a resume, with new values over the saved.

    A spawned agent begins with those that its template named at the spawn, and gains none that it names
    later. A container could read the shell's, so it has none.
    """
    first = templates.values_for(launch.spool.home, op.record)
    named = {name: value for name, value in first.env.items() if name in op.record.env}
    files = {launch.env: encode({**named, **_saved(launch.env), **op.env})}
    if not op.record.container and (op.local_env is not None or first.local_env is not None):
        saved = _saved(launch.local_env) or users_own(first.local_env or {})
        files[launch.local_env] = encode({**saved, **users_own(op.local_env or {})})
    return files


def of_agent(launch: LaunchFolder, record: LaunchRecord, defaults: dict[str, str]) -> dict[str, str]:
    """Return the agent's environment: the user's variables, then `defaults`, then those of `--env`.

    In a container, the image's take the place of the user's. So call it there, and never in the helper.
    """
    given = _saved(launch.env)
    if missing := [name for name in record.env if name not in given]:
        raise Refusal(
            "missing-env",
            f"The node holds no value for {', '.join(missing)}.",
            f"Give each with `runbus agent resume {record.agent} --env NAME=VALUE`.",
        )
    terminal = {name: os.environ[name] for name in _SET_BY_TMUX if name in os.environ}
    if record.container:
        users = inherited()
    else:
        users = _of_launching_shell(launch) if record.from_shell else _of_login_shell(launch)
    if record.from_shell and record.sbatch is not None:  # that shell knew nothing of this job
        users = moved_to_job(users)
    return {**users, "PATH": record.path, **terminal, **defaults, **given}


def _of_launching_shell(launch: LaunchFolder) -> dict[str, str]:
    if not exists(launch.local_env):
        raise Refusal(
            "missing-env",
            "The launching shell's environment never reached the node.",
            f"Run `runbus agent resume {launch.spool.agent}` in that shell.",
        )
    return _saved(launch.local_env)


def _of_login_shell(launch: LaunchFolder) -> dict[str, str]:
    """Ask a login shell for its variables. They are never stored, so a resume sees an edited profile."""
    if answer := login_shell.ask(inherited()):
        return users_own(answer.variables)
    output.append(
        launch, b"runbus: The login shell gave no answer, so its profile's variables are missing.\n"
    )
    return inherited()


def _saved(path: str) -> dict[str, str]:
    # Not through `load`, whose refusals quote what they were given.
    return parse(read(path)) if exists(path) else {}
