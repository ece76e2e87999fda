"""The options of a launch that choose its engine: a Slurm job or a container."""

import re
import shlex
from typing import Any, Literal, Optional

from .frozen import frozen
from .refusal import Refusal, quote

ContainerEngine = Literal["podman", "docker"]
OPTIONS = ("sbatch", "container", "container_args", "container_engine")

_MAX_CHARACTERS = 4096


@frozen
class EngineTrial:
    """An engine for `doctor` to try on a node. The options are those of a launch."""

    node: str = "local"
    headless: bool = False
    sbatch: Optional[str] = None
    container: Optional[str] = None
    container_args: Optional[str] = None
    container_engine: Optional[ContainerEngine] = None


def options_of(source: object) -> dict[str, Any]:
    """Return these options of a launch, a record or a team's entry, to make another of them with."""
    return {name: getattr(source, name) for name in OPTIONS}


def is_queued(state: str, detail: Optional[str]) -> bool:
    """Return whether an agent only waits for its job to be given a host."""
    return state == "starting" and bool(re.match(r"(Its job|\w+ job \S+) is queued\b", detail or ""))


def words(options: Optional[str]) -> list[str]:
    """Split `sbatch` or `container_args` into a program's arguments."""
    return shlex.split(options or "")


def check_options(source: object) -> None:
    given = options_of(source)
    image = given["container"]
    if image is not None and given["sbatch"] is not None:
        raise _invalid("container", "An agent runs in a Slurm job or in a container, not both.", "Give one.")
    if image is not None and not re.fullmatch(r"[A-Za-z0-9][!-~]{0,511}", image):
        raise _invalid("container", f"{quote(image)} cannot name an image.", "Write it as NAME or NAME:TAG.")
    for name in ("container_args", "container_engine"):
        if image is None and given[name] is not None:
            raise _invalid(name, "A container's options need its image.", "Name one, or leave them out.")
    for name in ("sbatch", "container_args"):
        _check_words(name, given[name] or "")


def _check_words(name: str, text: str) -> None:
    what = "The options for " + ("sbatch" if name == "sbatch" else "the container")
    if len(text) > _MAX_CHARACTERS:
        raise _invalid(name, f"{what} have over {_MAX_CHARACTERS:,} characters.", "Shorten them.")
    try:
        first = words(text)[:1]
    except ValueError:
        raise _invalid(name, f"{what} have an open quote, or end in a backslash.", "Close it.") from None
    if first and not first[0].startswith("-"):
        cause = f"{what} begin with {quote(first[0])}, which is no option."
        raise _invalid(name, cause, "Write them as for the program itself, each with its dashes.")


def _invalid(field: str, cause: str, remedy: str) -> Refusal:
    return Refusal("invalid", cause, remedy, field=field)
