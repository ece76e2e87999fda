"""node add, list, remove, repin, login and adopt."""

import os
import sys
from getpass import getpass
from typing import Any

import click

from ...client import Client
from ...rules.records import Node, Prompt
from ...rules.requests import AdoptNode, NewNode, NodeLogin
from ...rules.text.wrapper import printable
from ..ui.command import Group, examples, own_path
from ..ui.confirm import ask, with_confirm
from ..ui.output import Paint, facts, hint, printed_json, say, show, table
from ..ui.words import counted, state
from .adoption import show_adoption
from .archival import archives
from .losses import lost, write_off_archives


def _fingerprint(text: str) -> str:
    """Return the fingerprint in `text`, which may be the whole line that `ssh-keygen -l` prints."""
    found = [word for word in text.split() if word.startswith("SHA256:")]
    return found[0] if len(found) == 1 else text


_with_fingerprint = click.option(
    "--fingerprint",
    type=_fingerprint,
    metavar="SHA256:...",
    help="Trust the host key that has this fingerprint.",
)


@click.group(cls=Group)
def node() -> None:
    """Add and look after the machines that agents run on."""


@node.command(
    epilog=examples(
        "runbus node add gpu1 gpu1",
        "runbus node add lab me@lab.example.org:2222 --identity ~/.ssh/lab --node-dir /scratch/me/runbus",
    )
)
@click.argument("name")
@click.argument("target", metavar="[USER@]HOST[:PORT]")
@click.option("--identity", type=own_path, metavar="FILE", help="The private key to log in with.")
@_with_fingerprint
@click.option("--ssh-config", type=own_path, metavar="FILE", help="Read this instead of ~/.ssh/config.")
@click.option("--node-dir", metavar="DIR", help="Where the node keeps its helper and spools.")
@click.option("--python", metavar="PROGRAM", help="The node's Python 3.9 or later, if runbus finds none.")
def add(**request: Any) -> None:
    """Enrol a machine that `ssh HOST` reaches, and install the helper there.

    Its host key is pinned if known_hosts trusts it, if it matches --fingerprint, or if you accept it.
    """
    client = Client()
    added = client.add_node(NewNode(**request, agent_socket=_agent_socket(client)), _ask)
    if not printed_json(added):
        _show_node(added)
        hint(f"Next: runbus launch --run RUN --node {added.name} -- COMMAND")


@node.command("list")
def list_nodes() -> None:
    """List nodes and the state of each link."""
    show(Client().nodes(), show_nodes)


@node.command()
@click.argument("name")
@_with_fingerprint
def repin(name: str, fingerprint: str | None) -> None:
    """Trust a node's new host key, once you know why it changed."""
    client = Client()
    show(client.login(name, NodeLogin(True, fingerprint, _agent_socket(client)), _ask), _show_node)


@node.command()
@click.argument("name")
def login(name: str) -> None:
    """Connect now, answering passphrase and second-factor prompts."""
    client = Client()
    show(client.login(name, NodeLogin(agent_socket=_agent_socket(client)), _ask), _show_node)


@node.command(epilog=examples("runbus node adopt gpu1", "runbus node adopt local --confirm"))
@click.argument("name")
@with_confirm
def adopt(name: str, confirm: bool) -> None:
    """Take over a node that has gone on without this hub, after a restore or once it has diverged.

    Its agents go on. What it holds beyond this hub is recovered or listed, and the former hub is fenced out.
    """
    client = Client()
    if not confirm:
        plan = client.adopt(name, AdoptNode(False, _agent_socket(client)), _ask)
        if plan.step == "unneeded":
            return show(plan, show_adoption)
        show_adoption(plan)
        ask(f"Adopt {name}?")
    return show(client.adopt(name, AdoptNode(True, _agent_socket(client)), _ask), show_adoption)


@node.command()
@click.argument("name")
def remove(name: str) -> None:
    """Forget a node whose agents are all stopped."""
    gone = Client().remove_node(name)
    if not printed_json(gone):
        say(f"Removed the node {gone.name}.")
        if gone.keeps_values:
            say("It could not be reached, and may still hold the values of templates' variables.")
            say(f"Delete */{gone.name}/templates in its node folder.")
        if gone.archives:
            left = counted(gone.archives, "archived spool")
            say(f"It still holds {left}. To pull from it, add it again under the same name.")


node.add_command(lost)
node.add_command(archives)
archives.add_command(write_off_archives)


def show_nodes(nodes: list[Node]) -> None:
    table(
        ["node", "state", "target", "python", "agents", "archives", "detail"],
        (
            [
                *(it.name, state(it.state), it.target or "(the controller)", it.python, str(it.agents)),
                *(f"{it.archives:,}" if it.archives else None, it.detail),
            ]
            for it in nodes
        ),
        empty="No nodes. Add one with `runbus node add NAME HOST`.",
    )


def _show_node(it: Node) -> None:
    say("Node ", Paint(it.name, "bold"), " is ", state(it.state), ".")
    facts({"host": it.host, "python": it.python, "pinned key": it.fingerprint, "detail": it.detail})


def _agent_socket(client: Client) -> str | None:
    address = os.environ.get("SSH_AUTH_SOCK")
    return own_path(address) if address and client.http.is_local else None


def _ask(prompt: Prompt) -> str | None:
    if not sys.stdin.isatty():
        return None
    text = printable(prompt.text).rstrip() + " "
    try:
        if prompt.kind == "secret":
            return getpass(text, sys.stderr)
        click.echo(text, nl=False, err=True)
        return input()
    except EOFError:
        return None
