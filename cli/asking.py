"""Getting a yes before a step that cannot be undone."""

import sys

import click

from ..rules.refusal import Refusal

with_confirm = click.option("--confirm", is_flag=True, help="Do it without asking.")


def ask(question: str, otherwise: str = "Nothing was changed") -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        cause = f"{otherwise}: this needs your confirmation, and there is no terminal to ask on."
        raise Refusal("unconfirmed", cause, "Add --confirm.")
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refusal("unconfirmed", f"{otherwise}.")
