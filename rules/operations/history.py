"""Mail that was sent already: threads, search, receipts, and withdrawing it."""

from ..mail import Message, Receipt
from .declaration import PAGE, Argument, Operation, Route
from .mail import MESSAGE

THREAD = Operation(
    "thread",
    "Show the turns of a message's thread that you may see.",
    (MESSAGE, PAGE),
    Route(
        "GET",
        "/v1/messages/{message}/thread?run",
        "store.mail.history.thread",
        list[Message],
        operators="observe",
        cursor="position",
        id="get_thread",
    ),
    handler="agent.verbs.thread",
)
SEARCH = Operation(
    "search",
    "Find mail that you sent or got, holding every word.",
    (
        Argument("words", "WORDS..."),
        Argument("sender", "--from NAME...", "Only from these, as a or a,b", tool="from", tool_help=""),
        Argument("limit", "--limit N", "At most this many; 20 by default", int, 20, least=1, tool=False),
        PAGE,
    ),
    handler="agent.verbs.search",
    tool=True,
)
RECEIPTS = Operation(
    "receipts",
    "Show how far your messages got.",
    (
        Argument("message", "[ID]", "One message", tool="id", tool_help=""),
        Argument("unresolved", "--unresolved", "Only those not yet read", bool, tool_help=""),
        PAGE,
    ),
    Route(
        "GET",
        "/v1/runs/{run}/receipts",
        "store.mail.history.receipts",
        list[Receipt],
        operators="observe",
        cursor="id",
        id="list_receipts",
    ),
    handler="agent.verbs.receipts",
    tool=True,
)
CANCEL = Operation(
    "cancel",
    "Withdraw a delivery that is still unread.",
    (Argument("delivery", "DELIVERY", "Its number, from `send` or `receipts`", int),),
    handler="agent.verbs.cancel",
    in_guide=False,
)
