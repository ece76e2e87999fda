"""federation and peer: exchanging mail with other hubs."""

import click

from ...client import Client
from ...rules.federation import Federation, Peer, authority_of, origin_of
from ..ui.command import Group, examples
from ..ui.output import Paint, facts, hint, printed_json, say, show, table
from ..ui.words import relative
from .health import report_checks


@click.group(
    cls=Group,
    epilog=examples(
        "runbus federation set-url https://bus.example.org",
        "runbus federation enable",
        "runbus peer add https://bus.example.net",
    ),
)
def federation() -> None:
    """Turn mail with other hubs on or off."""


@federation.command()
@click.option("--allow-http", is_flag=True, help="Allow plain HTTP, where mail can be read on the way.")
def enable(allow_http: bool) -> None:
    """Exchange mail with this hub's peers."""
    show(Client().switch_federation(True, allow_http=allow_http), _show_federation)


@federation.command()
def disable() -> None:
    """Stop all mail with peers. What is queued for them fails."""
    show(Client().switch_federation(False), _show_federation)


@federation.command("set-url")
@click.argument("url")
@click.option("--confirm", is_flag=True, help="Do it although peers know the hub by its old URL.")
def set_url(url: str, confirm: bool) -> None:
    """Set the URL at which peers reach this hub. It is part of every agent's address."""
    show(Client().set_public_url(url, confirm=confirm), _show_federation)


@federation.command("show")
def show_federation() -> None:
    """Show the switch, the public URL and the peers."""
    show(Client().federation(), _show_federation)


@click.group(cls=Group)
def peer() -> None:
    """Add, remove, list and check the hubs that this one trusts."""


@peer.command(epilog=examples("runbus peer add https://bus.example.net"))
@click.argument("url")
def add(url: str) -> None:
    """Trust the hub at URL. It need not be running."""
    hub = Client().add_peer(url)
    if not printed_json(hub):
        origin = origin_of(url)
        say(f"{origin} is a peer. Its agents are NAME@{authority_of(origin)}.")
        hint(f"Its operator must add {hub.public_url} too. To try it: runbus peer check {origin}")
        if not hub.enabled:
            hint("No mail passes until `runbus federation enable`.")


@peer.command()
@click.argument("url")
def remove(url: str) -> None:
    """Stop trusting a hub. Mail that is queued for it fails."""
    show(Client().remove_peer(url), lambda _: say(f"{url} is no longer a peer."))


@peer.command("list")
def list_peers() -> None:
    """List peers, and the mail that waits for each."""
    show(Client().federation().peers, _show_peers)


@peer.command()
@click.argument("url")
def check(url: str) -> None:
    """Make real requests to a peer, and retry its queued mail now.

    It exits 1 if a check fails.
    """
    report_checks(Client().check_peer(url))


def _show_federation(hub: Federation) -> None:
    say("Federation is ", Paint("on", "green") if hub.enabled else Paint("off", "yellow"), ".")
    facts(
        {
            "public URL": hub.public_url,
            "addresses": f"NAME@{authority_of(hub.public_url)}",
            "plain HTTP": Paint("allowed", "yellow") if hub.allow_http else None,
        }
    )
    say()
    _show_peers(hub.peers)
    if hub.enabled and hub.warning:
        hint(hub.warning)


def _show_peers(peers: list[Peer]) -> None:
    table(
        ["peer", "added", "queued", "received", "last trouble"],
        ([it.origin, relative(it.added), f"{it.queued:,}", f"{it.received:,}", it.detail] for it in peers),
        empty="No peers. Add one with `runbus peer add URL`.",
    )
