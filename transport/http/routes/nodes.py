"""Nodes. Enrolling one uses the controller's own SSH keys and files, so it is the owner's alone."""

from collections.abc import Callable
from dataclasses import replace

from litestar import delete, get, post
from litestar.params import FromPath, JSONBody

from ....rules.records import Login, Node
from ....rules.requests import AdoptNode, NewNode, NodeLogin, PromptAnswer
from ....services import templates
from ....store.agents.templates import held_by
from ....store.db.results import Once
from ....store.db.sql import Transaction
from ....store.retention import archives
from ....store.roster import nodes
from ..call import OBSERVE, OWNER, Call
from ..request_keys import Keyed, once_in_memory


@post("/v1/nodes", access=OWNER, status_code=200)
async def add_node(request: Call, data: JSONBody[NewNode], once: Keyed) -> Login:
    """Pin a node's host key and install the helper. Answer each prompt at /v1/logins/{login}."""
    return await once_in_memory(request, once, lambda: request.site.enrolment.add(request.caller, data))


@post("/v1/nodes/{node:str}/login", access=OWNER, status_code=200)
async def log_in(request: Call, node: FromPath[str], data: JSONBody[NodeLogin], once: Keyed) -> Login:
    """Connect with an operator at hand to answer prompts; with `repin`, to trust a new host key."""
    return await once_in_memory(
        request, once, lambda: request.site.enrolment.login(request.caller, node, data)
    )


@post("/v1/nodes/{node:str}/adopt", access=OWNER, status_code=200)
async def adopt_node(request: Call, node: FromPath[str], data: JSONBody[AdoptNode], once: Keyed) -> Login:
    """Plan the adoption of a diverged node or, with `confirm`, do it. Prompts are answered as in a login."""
    return await once_in_memory(
        request, once, lambda: request.site.enrolment.adopt(request.caller, node, data)
    )


@post("/v1/logins/{login:str}", access=OWNER, status_code=200)
async def answer_prompt(
    request: Call, login: FromPath[str], data: JSONBody[PromptAnswer], once: Keyed
) -> Login:
    """Answer the open prompt, and get the next one or the connected node."""
    return await once_in_memory(request, once, lambda: request.site.enrolment.answer(login, data.answer))


@get("/v1/nodes", access=OBSERVE)
async def list_nodes(request: Call) -> list[Node]:
    """Every node, and the state of its link."""
    return await request.controller.read(nodes.every)


@delete("/v1/nodes/{node:str}", access=OWNER, status_code=200)
async def remove_node(request: Call, node: FromPath[str], once: Keyed) -> Node:
    """Forget a node whose agents are all stopped. Its files stay on it, except templates' values."""

    def remove(tx: Transaction) -> Node:
        archives.check_node_unneeded(tx, node)
        return replace(nodes.remove(tx, request.caller, node), keeps_values=bool(held_by(tx, node)))

    return await retire(request, node, once, remove)


async def retire(request: Call, node: str, once: Once, change: Callable[[Transaction], Node]) -> Node:
    """Write the change that takes a node out of use, and then stop its actor."""
    if first := once.recall(request.controller.db, Node):  # the name may be a new node's by now
        return first
    retired = await request.controller.write(once(Node, change))
    try:
        if retired.keeps_values and await templates.remove_from(request.controller, node):
            return replace(retired, keeps_values=False)
        return retired
    finally:
        await request.controller.retire_node(node)
