"""Reads and checks config.toml, and applies the flags that override it."""

import os
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from ...rules.federation import Terms
from ...rules.limits import Limits
from ...rules.link.loopback import is_loopback
from ...rules.refusal import Refusal, quote
from ...rules.shapes import load
from ...rules.work.snapshots import Schedule


@dataclass(frozen=True)
class ServerSettings:
    """The [server] table. `behind_proxy` declares that a proxy terminates TLS in front of the listener."""

    host: str = "127.0.0.1"
    port: int | None = None
    public_url: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_proxy: bool = False


@dataclass(frozen=True)
class ArchiveSettings:
    """The [archive] table. With a `folder`, closed runs are archived there as room runs short."""

    folder: str | None = None


@dataclass(frozen=True)
class Settings:
    server: ServerSettings = field(default_factory=ServerSettings)
    limits: Limits = field(default_factory=Limits)
    federation: Terms = field(default_factory=Terms)
    archive: ArchiveSettings = field(default_factory=ArchiveSettings)
    snapshots: Schedule = field(default_factory=Schedule)


def read_settings(state: Path, **flags: str | int | None) -> Settings:
    path = state / "config.toml"
    try:
        settings = load(
            Settings, tomllib.loads(path.read_text("utf-8-sig")) if os.path.lexists(path) else {}, strict=True
        )
        for name, value in vars(settings.limits).items():
            if value < 1:
                raise Refusal("invalid", f"limits.{name} is {value}.", "A limit is at least 1.")
        terms = settings.federation
        if not (0 < terms.retry_seconds <= 365 * 86400 and 0 < terms.share <= 1 and terms.rate > 0):
            raise Refusal(
                "invalid",
                "Under [federation], retry_seconds (up to a year), share (up to 1) and rate are above 0.",
            )
        archive = ArchiveSettings(_folder(state, "archive", settings.archive.folder))
        settings = replace(settings, archive=archive, snapshots=_schedule(state, settings.snapshots))
    except UnicodeDecodeError:
        raise Refusal("bad-settings", f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError, Refusal) as error:
        raise Refusal("bad-settings", f"In {path}: {error}") from None
    server = replace(settings.server, **{name: value for name, value in flags.items() if value is not None})
    _check(server, path)
    cert, key, authorities = (
        each and str(state / os.path.expanduser(each))
        for each in (server.tls_cert, server.tls_key, terms.ca_file)
    )
    return replace(
        settings,
        server=replace(server, tls_cert=cert, tls_key=key, public_url=_origin(server.public_url)),
        federation=replace(terms, ca_file=authorities),
    )


def _folder(state: Path, table: str, given: str | None) -> str | None:
    folder = given and os.path.expanduser(given)
    if folder is not None and not (os.path.isabs(folder) and folder.isprintable()):
        raise Refusal("invalid", f"{table}.folder is {quote(folder)}.", "Give an absolute path.")
    if folder and Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(state)):
        cause = f"{table}.folder is in the state folder, and would be lost with it."
        raise Refusal("invalid", cause, "Name a folder elsewhere, best on another disk.")
    return folder


def _schedule(state: Path, given: Schedule) -> Schedule:
    if not (0 < given.every_hours <= 365 * 24 and 0 < given.keep <= 1000):
        cause = "Under [snapshots], every_hours (up to a year) and keep (up to 1,000) are above 0."
        raise Refusal("invalid", cause)
    if given.folder is None and given != Schedule():
        raise Refusal("invalid", "[snapshots] has no folder, so none would be taken.", "Give it one.")
    return replace(given, folder=_folder(state, "snapshots", given.folder))


def _check(server: ServerSettings, path: Path) -> None:
    if not 0 <= (server.port or 0) <= 65535:
        raise Refusal("bad-settings", f"In {path}: server.port is {server.port}.", "Use 0 to 65535.")
    if server.tls_key and not server.tls_cert:
        raise Refusal("bad-settings", f"In {path}: server.tls_key needs server.tls_cert.")
    if not (is_loopback(server.host) or server.tls_cert or server.behind_proxy):
        raise Refusal(
            "bad-settings",
            f"Listening on {quote(server.host)} would carry tokens over plain HTTP.",
            f"Under [server] in {path}, set tls_cert and tls_key, or behind_proxy if a proxy ends TLS.",
        )


def _origin(url: str | None) -> str | None:
    if url is None:
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and not {" ", "@", "?", "#"} & set(url)
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise Refusal("bad-settings", f"{quote(url)} cannot be the public URL.", "Use https://HOST[:PORT].")
