"""console: a single-use link into the web console."""

import sys
from html import escape
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

import click

from ...client import Client
from ...client.home import make_private, state_dir
from ...rules.link.loopback import is_loopback
from ...rules.platform.system import has_desktop
from ...rules.refusal import Refusal
from ...rules.roster import Scope
from ...rules.signins import CODE_SECONDS, NewSignIn, SignIn
from ..ui.command import Command, examples
from ..ui.output import hint, printed_json, say, write

_QUIET_ZONE = 4
# White and black from the part of the palette that no theme changes, so that the code is never inverted.
_WHITE, _BLACK = 231, 16


def sign_in_link(client: Client, request: NewSignIn | None = None) -> str:
    """Return a single-use sign-in link."""
    return _link(client, client.sign_in(request), for_phone=False)


def _link(client: Client, made: SignIn, *, for_phone: bool) -> str:
    """Return a sign-in's link. A remote client prefers the address at which it reached the hub."""
    address = made.url if client.http.is_local else client.http.address
    if for_phone and not _suits_a_phone(address):
        if not _suits_a_phone(made.url):
            raise Refusal(
                "no-public-url",
                f"A phone could not use {address}: it needs an https address that other machines reach.",
                "Put a proxy that ends TLS in front of the hub, such as `tailscale serve`. Then run "
                "`runbus stop` and `runbus start --public-url https://HOST`. See docs/phone.md.",
            )
        address = made.url
    return f"{address}/#signin={made.code}"


def _suits_a_phone(address: str) -> bool:
    return address.startswith("https:") and not _is_this_machine(address)


def _is_this_machine(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    return is_loopback(host) or host.endswith(".localhost") or host in ("0.0.0.0", "::")


def open_link(link: str, folder: str) -> bool:
    """Open the link in a browser through a private file, since other accounts can read its arguments."""
    if not has_desktop():
        return False  # a text browser would take over the terminal
    import webbrowser

    make_private(folder)
    page = Path(folder, "console.html")
    page.touch(0o600)
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(link)}">\n')
    return webbrowser.open(page.as_uri())


@click.command(
    cls=Command,
    epilog=examples(
        "runbus console", "runbus console --no-open", "runbus console --qr --remember phone --scope approve"
    ),
)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option("--qr", is_flag=True, help="Show the link as a QR code, for a phone.")
@click.option("--remember", "device", metavar="NAME", help="Keep the device signed in until it is revoked.")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(get_args(Scope)),
    help="Limit the session to this; repeatable. The default is all of your own scopes.",
)
def console(no_open: bool, qr: bool, device: str | None, scopes: tuple[Scope, ...]) -> None:
    """Sign in to the web console.

    It prints a link that works once and, in a terminal on a desktop, opens it. The link signs in every tab
    of one browser, until the last is closed. `runbus token list` shows the devices that are remembered.
    """
    client = Client()
    made = client.sign_in(NewSignIn(list(scopes), device))
    link = _link(client, made, for_phone=qr)
    if printed_json({"url": link, "seconds": made.seconds, "scopes": made.scopes, "device": device}):
        return
    if qr:
        _show_qr(link)
    show_link(link)
    hint(f"Whoever opens it first acts as you, with these scopes: {', '.join(made.scopes)}.")
    if device:
        hint(f"{device} then stays signed in. To end that: `runbus token list`, `runbus token revoke ID`.")
        if _is_this_machine(link):
            hint("Any program that later serves this port could read the token that the browser remembers.")
    elif qr:
        hint("Add `--remember NAME`, or a notification's link will need a sign-in once the tabs are closed.")
    if not (no_open or qr) and sys.stdout.isatty():
        open_link(link, state_dir())


def _show_qr(link: str) -> None:
    from io import StringIO

    import segno

    drawn = StringIO()
    segno.make_qr(link).terminal(drawn, border=_QUIET_ZONE, compact=True)
    try:
        drawn.getvalue().encode(sys.stdout.encoding)
    except UnicodeError:
        cause = f"A QR code cannot be drawn in this terminal's encoding, {sys.stdout.encoding}."
        raise Refusal("invalid", cause, "Use a UTF-8 locale, such as LANG=C.UTF-8.") from None
    for line in drawn.getvalue().splitlines():
        write(click.style(line, fg=_WHITE, bg=_BLACK))


def show_link(link: str) -> None:
    say(link)
    hint(f"This link signs one browser in. It works once, within {CODE_SECONDS // 60} minutes.")
    where = urlsplit(link)
    if is_loopback(where.hostname or "") and where.port:
        forward = f"{where.port}:{where.netloc}"
        hint(f"From another machine, run `ssh -N -L {forward} THIS_HOST` there, then open the same link.")
