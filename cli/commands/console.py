"""console: a single-use link into the web console."""

import os
import sys
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

import click

from ...client import Client
from ...client.home import make_private, state_dir
from ...client.http import is_loopback
from ...rules.signins import CODE_SECONDS
from ..ui.command import Command, examples
from ..ui.output import hint, printed_json, say


def sign_in_link(client: Client) -> str:
    """Return a single-use sign-in link. A remote client uses the address at which it reached the hub."""
    made = client.sign_in()
    return f"{made.url if client.http.is_local else client.http.address}/#signin={made.code}"


def open_link(link: str, folder: str) -> bool:
    """Open the link in a browser through a private file, since other accounts can read its arguments."""
    if not (sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))):
        return False  # a text browser would take over the terminal
    import webbrowser

    make_private(folder)
    page = Path(folder, "console.html")
    page.touch(0o600)
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(link)}">\n')
    return webbrowser.open(page.as_uri())


@click.command(cls=Command, epilog=examples("runbus console", "runbus console --no-open"))
@click.option("--no-open", is_flag=True, help="Only print the link.")
def console(no_open: bool) -> None:
    """Sign in to the web console.

    It prints a link that works once and, in a terminal on a desktop, opens it. The session has your scopes.
    """
    link = sign_in_link(Client())
    if not printed_json({"url": link, "seconds": CODE_SECONDS}):
        show_link(link)
        if not no_open and sys.stdout.isatty():
            open_link(link, state_dir())


def show_link(link: str) -> None:
    say(link)
    hint(f"This link signs one browser tab in. It works once, within {CODE_SECONDS // 60} minutes.")
    where = urlsplit(link)
    if is_loopback(where.hostname or "") and where.port:
        forward = f"{where.port}:{where.netloc}"
        hint(f"From another machine, run `ssh -N -L {forward} THIS_HOST` there, then open the same link.")
