"""Where a joined agent's token is kept, and which file belongs to the caller."""

import json
import os
from binascii import crc32
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Optional

from ...client.home import check_private, make_private
from ...node.disk import entries, exists, make_folder, publish, read
from ...rules.names import check_name
from ...rules.refusal import Refusal, quote
from .session import RuntimeSession

_MOST_LISTED = 12


class SavedIdentity(NamedTuple):
    """An identity file's content. `hub` is a URL or a socket; `pending` is a join not yet answered."""

    hub: str = ""
    name: str = ""
    run: Optional[str] = None
    label: Optional[str] = None
    workspace: str = ""
    token: str = ""
    pending: Optional[dict[str, Any]] = None

    def __repr__(self) -> str:
        return f"SavedIdentity({self.name!r})"


def folder() -> str:
    """Return the identities' folder. Only HOME decides it, since Codex hides most variables from servers."""
    return os.path.expanduser("~/.local/state/runbus-agent")


def own_folder() -> str:
    """Create that folder if need be, with a .gitignore in case the home is a repository, and return it."""
    make_private(folder())
    if not exists(f"{folder()}/.gitignore"):
        publish(folder(), f"{folder()}/.gitignore", b"*\n")
    return folder()


def repository(path: str) -> Optional[str]:
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == os.path.dirname(path):
            return None
        path = os.path.dirname(path)
    return path


def workspace() -> str:
    return repository(os.getcwd()) or os.getcwd()


@contextmanager
def explained(path: str) -> Generator[None, None, None]:
    try:
        yield
    except OSError as error:
        raise Refusal(
            "identity-file",
            f"{error.filename or path} cannot be used ({error.strerror}).",
            f"In a sandbox, use the runbus MCP tools, or allow writes to {os.path.dirname(path)}",
        ) from None


def load_identity(path: str) -> SavedIdentity:
    """Read an identity file. A missing or empty one gives an identity with no `token`."""
    with explained(path):
        try:
            saved = json.loads(read(path).strip() or b"{}")
            fields = {name: saved[name] for name in SavedIdentity._fields if name in saved.keys()}  # noqa: SIM118
            found = SavedIdentity(**fields)
            if {type(found.hub), type(found.name), type(found.token)} != {str}:
                raise ValueError
        except FileNotFoundError:
            return SavedIdentity()
        except (ValueError, AttributeError):
            raise Refusal(
                "damaged", f"{path} is not an identity file.", "Move it away and join again."
            ) from None
    return found


def save_identity(path: str, identity: SavedIdentity) -> None:
    publish(os.path.dirname(path), path, json.dumps(identity._asdict(), indent=1).encode() + b"\n")


def prepare(path: str) -> None:
    """Create the folder for an identity file. Refuse one in a repository, since the file holds a token."""
    parent = os.path.dirname(path)
    if parent == os.path.realpath(folder()):
        own_folder()
    elif root := repository(parent):
        raise Refusal(
            "unsafe-folder",
            f"{path} is inside the repository {root}, and it would hold a token.",
            "Set RUNBUS_AGENT_FILE to a path outside it, or unset it.",
        )
    make_folder(parent)


def locate(
    session: Optional[RuntimeSession], chosen: Optional[str] = None, label: Optional[str] = None
) -> str:
    """Return the caller's identity file, which need not exist. `chosen` is from --as; `label` from a join."""
    named = os.environ.get("RUNBUS_AGENT_FILE")
    if named and not chosen:
        return os.path.realpath(os.path.expanduser(named))
    with explained(f"{folder()}/"):
        if exists(folder()):
            check_private(folder())
        if chosen:
            return _chosen(chosen, named)
        if session:
            paths = [_path(mark) for mark in session.marks]
            found = next(filter(exists, paths), None)
            if found:
                with suppress(OSError):  # a sandbox may read and not write
                    attach(session, found)
            return found or paths[0]
        here = f"workspace-{crc32(os.fsencode(workspace())):08x}-"
        if label:
            return _path(here + check_name(label, "a label"))
        return _only(_known(here)) or _path(here)


def attach(session: RuntimeSession, path: str) -> None:
    """Link each of the session's marks to this file. Another identity in the way gets a new file name."""
    for mark in session.marks:
        link = f"{folder()}/{mark}.json"
        if os.path.realpath(link) != path:
            if exists(link) and not os.path.islink(link):
                os.link(link, f"{folder()}/{mark}-{os.urandom(4).hex()}.json")
            staged = f"{folder()}/.{os.urandom(8).hex()}"
            os.symlink(os.path.relpath(path, os.path.realpath(folder())), staged)
            os.rename(staged, link)


def not_joined() -> Refusal:
    with explained(f"{folder()}/"):
        near = {path: each for path, each in _known().items() if each.workspace == workspace()}
    earlier = f" If you were one of these, add `--as NAME`: {_listed(near)}." if near else ""
    return Refusal(
        "no-identity",
        "This session has not joined the bus.",
        f"Run `runbus-agent join`, or call the MCP tool `join`.{earlier}",
    )


def _chosen(who: str, named: Optional[str]) -> str:
    known = _known()
    if named:
        path = os.path.realpath(os.path.expanduser(named))
        known[path] = load_identity(path)
    by_name = {path: each for path, each in known.items() if each.name == who}
    by_label = {
        path: each for path, each in known.items() if (each.label, each.workspace) == (who, workspace())
    }
    found = _only(by_name or by_label)
    if not found:
        others = f"This account has: {_listed(known)}." if known else "Run `runbus-agent join`."
        raise Refusal("no-identity", f"No identity has the name {quote(who)}, or that label here.", others)
    return found


def _only(fitting: dict[str, SavedIdentity]) -> Optional[str]:
    if len(fitting) > 1:
        raise Refusal(
            "ambiguous-identity",
            f"Several identities fit: {_listed(fitting)}.",
            "Add `--as NAME` to the command, or set RUNBUS_AGENT=NAME.",
        )
    return next(iter(fitting), None)


def _known(prefix: str = "") -> dict[str, SavedIdentity]:
    found: dict[str, SavedIdentity] = {}
    for name in entries(folder(), missing_ok=True):
        if name.startswith(prefix) and name.endswith(".json"):
            path = os.path.realpath(f"{folder()}/{name}")
            with suppress(Refusal):  # one damaged file must not hide the others
                found[path] = load_identity(path)
    return {path: each for path, each in found.items() if each.token}


def _listed(identities: dict[str, SavedIdentity]) -> str:
    newest = sorted(identities, key=os.path.getmtime, reverse=True)[:_MOST_LISTED]
    return ", ".join(
        f"{each.name} ({each.label or 'no label'}, {f'run {each.run}' if each.run else 'left'})"
        for each in map(identities.__getitem__, newest)
    )


def _path(mark: str) -> str:
    return os.path.realpath(f"{folder()}/{mark}.json")
