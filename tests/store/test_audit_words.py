"""Every action that the source can write to the audit log has words."""

import ast
import re

from runbus.store.views.audit_words import ACTIONS, KINDS
from support.programs import ROOT


def named_actions(call):
    """Yield the strings in a call's arguments that have the form of an action."""
    for node in (each for argument in call.args for each in ast.walk(argument)):
        if isinstance(node, ast.Constant) and re.fullmatch(r"[a-z]+\.[a-z-]+", str(node.value)):
            yield node.value


def test_every_audit_action_has_words():
    found = set()
    for path in (
        each
        for top in ("actors", "server", "services", "store", "transport")
        for each in (ROOT / top).rglob("*.py")
    ):
        if "audit.record(" in (source := path.read_text()):
            for call in (it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.Call)):
                # A helper may pass the action on, so any call's action of a known kind counts too.
                is_record = ast.unparse(call.func) == "audit.record"
                found |= {it for it in named_actions(call) if is_record or it.partition(".")[0] in KINDS}
    assert {"agent.type", "peer.add"} <= found
    assert found - ACTIONS.keys() == set()
