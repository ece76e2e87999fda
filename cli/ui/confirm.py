"""Asks for confirmation before a step that cannot be undone."""

import sys

import click

from ...rules.refusal import Refusal

with_confirm = click.option("--confirm", is_flag=True, help="Do it without asking.")


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def ask(question: str, otherwise: str = "Nothing was changed") -> None:
    """Refuse unless the user confirms at a terminal. `otherwise` opens the refusal's message."""
    if not has_terminal():
        cause = f"{otherwise}: this needs your confirmation, and there is no terminal to ask on."
        raise Refusal("unconfirmed", cause, "Add --confirm.")
    if not agrees(question):
        raise Refusal("unconfirmed", f"{otherwise}.")
