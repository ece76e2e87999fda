"""What each caller of a `Scene` gets from its good requests.

The answers are stated from docs/security.md and docs/tasks.md, and none is read from a route.
"""

# `console` is the owner's session, and `phone` a remembered device that an admin has given only `approve`.
OWNER = {"owner"}
ADMIN = OWNER | {"admin", "console"}
SEND, APPROVE, LAUNCH = ADMIN | {"send"}, ADMIN | {"approve", "phone"}, ADMIN | {"launch"}
OPERATORS = SEND | APPROVE | LAUNCH | {"observe"}
HOLDER, LEAD = {"holder"}, {"lead"}
JOINED, LAUNCHED = HOLDER | {"joined"}, LEAD | {"launched"}
MEMBERS = JOINED | LAUNCHED
FAR_JOINED, FAR_LEAD = {"far-joined"}, {"far-lead"}
FAR = FAR_JOINED | FAR_LEAD
UNKNOWN = {"nobody", "revoked"}

# For each route, who succeeds, and who gets which refusal. The rest are `forbidden`.
TABLE = {
    """GET /v1/approvals, GET /v1/approvals/{approval}, GET /v1/concerns, GET /v1/digest,
    GET /v1/notify/targets, GET /v1/vocabulary, POST /v1/inbox/read,
    GET /v1/messages/{message}/attachments/{number}/preview,
    GET /v1/runs/{run}/branches, GET /v1/runs/{run}/changes, GET /v1/runs/{run}/comparison,
    GET /v1/runs/{run}/diff, POST /v1/runs/{run}/pack, GET /v1/runs/{run}/glance, GET /v1/runs/{run}/timeline,
    GET /v1/runs/{run}/usage, GET /v1/runs/{run}/task-links, GET /v1/runs/{run}/task-links/{task}""": {
        "ok": OPERATORS
    },
    "POST /v1/runs/{run}/caps, POST /v1/concerns/{concern}/dismiss, POST /v1/agents/{agent}/continue": {
        "ok": SEND
    },
    "POST /v1/approvals/{approval}/answer": {"ok": APPROVE},
    """POST /v1/agents/{agent}/interrupt, POST /v1/agents/{agent}/park, POST /v1/agents/{agent}/restart,
    POST /v1/agents/{agent}/clear-rejects, POST /v1/teams/plan, POST /v1/runs/{run}/down,
    POST /v1/doctor/engine, POST /v1/runs/{run}/push,
    PUT /v1/runs/{run}/copied, PUT /v1/runs/{run}/commands""": {"ok": LAUNCH},
    "POST /v1/teams/up": {"ok": ADMIN},  # this one turns the run's wakes on, which takes `send` as well
    "WEBSOCKET /v1/agents/{agent}/screen": {"ok": LAUNCH, "wrong-method": LAUNCHED | FAR_LEAD},
    """POST /v1/notify/targets, DELETE /v1/notify/targets/{target}, POST /v1/notify/test, POST /v1/snapshots,
    POST /v1/archives/closed, POST /v1/nodes/{node}/adopt, POST /v1/nodes/{node}/archives/write-off""": {
        "ok": OWNER
    },
    "GET /v1/uploads/limits": {"ok": OPERATORS | MEMBERS | FAR},
    "PUT /v1/uploads/{sha256}": {"ok": SEND | JOINED | FAR_JOINED},
    "GET /v1/messages/{message}/attachments/{number}": {
        "ok": OPERATORS | HOLDER,
        "unknown-message": {"joined"} | FAR_JOINED,
    },
    "POST /v1/rejections/seen": {"ok": SEND | LAUNCHED | FAR_LEAD},
    "POST /v1/adapter/turns": {"ok": JOINED | FAR_JOINED},
    "GET /v1/runs/{run}/tasks, GET /v1/runs/{run}/landings": {"ok": OPERATORS | MEMBERS, "unknown-run": FAR},
    "POST /v1/runs/{run}/tasks": {"ok": SEND | MEMBERS, "unknown-run": FAR},
    "GET /v1/tasks/{task}": {"ok": OPERATORS | MEMBERS, "unknown-task": FAR},
    "POST /v1/runs/{run}/claims, GET /v1/runs/{run}/claims/next": {"ok": MEMBERS, "unknown-run": FAR},
    "POST /v1/tasks/{task}/done, POST /v1/tasks/{task}/fail": {
        "ok": HOLDER,
        "not-owner": MEMBERS - HOLDER,
        "unknown-task": FAR,
    },
    "POST /v1/tasks/{task}/assign, POST /v1/tasks/{task}/cancel": {
        "ok": SEND | LEAD,
        "not-owner": MEMBERS - LEAD,
        "unknown-task": FAR,
    },
    "POST /v1/tasks/{task}/release": {
        "ok": SEND | LEAD | HOLDER,
        "not-owner": MEMBERS - LEAD - HOLDER,
        "unknown-task": FAR,
    },
    "GET /v1/runs/{run}/commits, POST /v1/runs/{run}/commits": {"ok": JOINED, "unknown-run": FAR_JOINED},
    "POST /v1/runs/{run}/commits/pack": {
        "ok": HOLDER,
        "unknown-message": {"joined"},
        "unknown-run": FAR_JOINED,
    },
    "POST /v1/runs/{run}/landings": {"ok": LAUNCH | MEMBERS, "unknown-run": FAR},
    "GET /v1/runs/{run}/landings/{landing}": {
        "ok": OPERATORS | HOLDER,
        "unknown-landing": MEMBERS - HOLDER,
        "unknown-run": FAR,
    },
    "POST /v1/runs/{run}/landings/{landing}/seen": {
        "ok": HOLDER,
        "unknown-landing": MEMBERS - HOLDER,
        "unknown-run": FAR,
    },
    "POST /v1/runs/{run}/landings/{landing}/verdict": {
        "ok": HOLDER,
        "unknown-landing": {"joined"},
        "unknown-run": FAR_JOINED,
    },
    "POST /v1/runs/{run}/landings/{landing}/cancel": {"ok": SEND},
    "POST /v1/spawns": {"ok": LEAD | FAR_LEAD},  # each in its own run
    "POST /v1/spawns/{agent}/stop, POST /v1/spawns/{agent}/interrupt": {
        "ok": LEAD,
        "unknown-agent": FAR_LEAD,
    },
}
ANSWERS = {route.strip(): answers for routes, answers in TABLE.items() for route in routes.split(",")}
# The ends of the routes whose success leaves nothing for the next caller to act on.
USES_UP = ("/claims", "/cancel", "/release", "/answer", "/dismiss", "/commands")
