"""A scripted model on loopback that speaks the Anthropic, OpenAI and Gemini streaming APIs.

Set `model.script` to a function from a `Turn` to a text, a `Call`, a `Shell`, a `Delegate`, an `Ask` or a
`Fail`. It runs on the request's own thread, so a script that blocks keeps the runtime busy. `model.turns`
holds every turn, and `model.ledger` the tokens of every answer.
"""

import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import ClassVar

import pytest


@dataclass
class Turn:
    """One request to the model.

    `fresh` is the text after the model's last words, with tool results. `whole` is all of the request's text.
    `tools` are those that the model is shown, so not the ones that it would have to search for.
    """

    fresh: str
    whole: str
    tools: list[str]
    key: str | None


@dataclass
class Call:
    """A call of the one offered tool whose name ends with `tool`, such as `runbus` and `reply`.

    With no `server`, it is the runtime's own tool of that name.
    """

    server: str | None
    tool: str
    arguments: dict


@dataclass
class Shell:
    """A command that needs the user's approval under default permissions, such as `touch FILE`.

    With `sandboxed`, Codex is not asked to run it outside its sandbox, and so needs no approval.
    """

    command: str
    sandboxed: bool = False


@dataclass
class Delegate:
    """Starts a sub-agent, whose turns come to the same script, and which may run in the background."""

    task: str


@dataclass
class Ask:
    """A question to the user, through the runtime's own tool for that."""

    question: str
    options: list[str]


@dataclass
class Fail:
    """The provider's refusal of a request: `rate-limit`, `billing` or `login`. `network` hangs up."""

    kind: str


@dataclass
class Spent:
    """The tokens that one answer claimed. `input` leaves out cached ones. An `aside` offered no tools."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    aside: bool
    text: str = field(repr=False)


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda turn: None
        self.turns = []
        self.ledger = []
        self.numbers = count(1)

    def heard(self, text):
        """How often `text` came as new input."""
        return sum(turn.fresh.count(text) for turn in self.turns)


@pytest.fixture
def model(offline):
    with Model() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        api = next((api for api in (_Anthropic, _OpenAI, _Gemini) if path.endswith(api.path)), None)
        if api is None:
            self.send_error(404)
            return
        entries, tools = api.read(request)
        spoken = max((at for at, entry in enumerate(entries) if api.is_own(entry)), default=-1)
        action = None
        if tools:  # a request without any is a runtime's aside, such as asking for a title
            turn = Turn(_text(entries[spoken + 1 :]), _text(request), tools, self.headers["Authorization"])
            self.server.turns.append(turn)
            action = self.server.script(turn)
        if action == Fail("network"):
            self.close_connection = True
            return
        if isinstance(action, Fail):
            self._refuse(*api.failures[action.kind])
            return
        if isinstance(action, Call):
            events = api.use(action, tools)
        elif isinstance(action, Shell):
            events = api.shell(action, tools)
        elif isinstance(action, Delegate):
            events = api.delegate(action.task, tools)
        elif isinstance(action, Ask):
            events = api.ask(action, tools)
        else:
            events = api.say(action or "Done.")
        n = next(self.server.numbers)  # each call differs, so that a miscount shows in the sums
        spent = Spent(100 + 7 * n, 10 + n, 50 + 3 * n, 5 * n * (api is _Anthropic), not tools, _text(request))
        api.bill(events, spent, request)
        self.server.ledger.append(spent)
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                kind = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())

    def _refuse(self, status, error):
        body = json.dumps({"type": "error", "error": error}).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _text(value):
    if isinstance(value, dict | list):
        return "\n".join(filter(None, map(_text, value.values() if isinstance(value, dict) else value)))
    return value if isinstance(value, str) else ""


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _question(ask):
    options = [{"label": label, "description": f"Choose {label}"} for label in ask.options]
    return {"question": ask.question, "header": "Choice", "options": options}


class _Functions:
    """An API in which the model calls each tool by its name."""

    @classmethod
    def use(cls, call, tools):
        if call.server is None:
            return cls.call(call.tool, call.arguments)
        (name,) = (name for name in tools if call.server in name and name.endswith(f"_{call.tool}"))
        return cls.call(name, call.arguments)


class _Anthropic(_Functions):
    path = "/messages"
    failures: ClassVar = {
        "rate-limit": (429, {"type": "rate_limit_error", "message": "Rate limit exceeded."}),
        "billing": (400, {"type": "invalid_request_error", "message": "Your credit balance is too low."}),
        "login": (401, {"type": "authentication_error", "message": "Invalid bearer token."}),
    }

    @staticmethod
    def read(request):
        """The tools of a server that connects late are added in a message."""
        blocks = (block for entry in request["messages"] for block in entry["content"])
        added = [
            each["tool"] for each in blocks if isinstance(each, dict) and each["type"] == "tool_addition"
        ]
        tools = [tool for tool in request.get("tools", []) if not tool.get("defer_loading")]
        return request["messages"], [tool["name"] for tool in (*tools, *added)]

    @staticmethod
    def is_own(entry):
        return entry["role"] == "assistant"

    @classmethod
    def say(cls, text):
        return cls._events({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    @classmethod
    def call(cls, name, arguments):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": {}}
        return cls._events(
            block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        )

    @classmethod
    def shell(cls, shell, tools):
        arguments = {"command": shell.command, "description": "Run it"}
        return cls.call("Bash" if "Bash" in tools else "bash", arguments)

    @classmethod
    def delegate(cls, task, tools):
        name, kind = ("Agent", "general-purpose") if "Agent" in tools else ("task", "general")
        return cls.call(name, {"description": "Do it", "prompt": task, "subagent_type": kind})

    @classmethod
    def ask(cls, ask, tools):
        if "question" in tools:
            return cls.call("question", {"questions": [_question(ask)]})
        return cls.call("AskUserQuestion", {"questions": [_question(ask) | {"multiSelect": False}]})

    @staticmethod
    def bill(events, spent, request):
        usage = {
            "input_tokens": spent.input,
            "cache_read_input_tokens": spent.cache_read,
            "cache_creation_input_tokens": spent.cache_write,
        }
        events[0]["message"] |= {"model": request["model"], "usage": usage | {"output_tokens": 1}}
        events[-2]["usage"] = usage | {"output_tokens": spent.output}

    @staticmethod
    def _events(block, delta, stop):
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}},
            {"type": "message_stop"},
        ]


class _OpenAI:
    """Codex's models call the shell and MCP tools from JavaScript, which they give to its tool `exec`."""

    path = "/responses"
    failures: ClassVar = {
        "rate-limit": (429, {"type": "usage_limit_reached", "message": "The usage limit has been reached"}),
        "billing": (429, {"type": "insufficient_quota", "message": "You exceeded your current quota."}),
        "login": (401, {"code": "invalid_api_key", "message": "Incorrect API key provided."}),
    }

    @staticmethod
    def read(request):
        groups = (group for entry in request["input"] for group in entry.get("tools", []))
        described = (tool["description"] for group in groups for tool in group.get("tools", []))
        return request["input"], re.findall(r"declare const tools: \{ (\w+)\(", "".join(described))

    @staticmethod
    def is_own(entry):
        return entry.get("role") == "assistant" or entry.get("type") in ("function_call", "custom_tool_call")

    @classmethod
    def say(cls, text):
        content = [{"type": "output_text", "text": text}]
        return cls._events({"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content})

    @classmethod
    def use(cls, call, tools):
        """Code can also call a tool that was not shown."""
        result = f"await tools.mcp__{call.server}__{call.tool}({json.dumps(call.arguments)})"
        return cls._run(f"for (const part of ({result}).content) text(part.text)")

    @classmethod
    def shell(cls, shell, tools):
        escalate = {"sandbox_permissions": "require_escalated", "justification": "Run it"}
        arguments = {"cmd": shell.command, "yield_time_ms": 25_000, **({} if shell.sandboxed else escalate)}
        return cls._run(f"text((await tools.exec_command({json.dumps(arguments)})).output)")

    @classmethod
    def delegate(cls, task, tools):
        item = {"type": "function_call", "call_id": _new_id("call"), "namespace": "collaboration"}
        arguments = {"task_name": "helper", "message": task, "fork_turns": "none"}
        return cls._events(item | {"name": "spawn_agent", "arguments": json.dumps(arguments)})

    @classmethod
    def ask(cls, ask, tools):
        arguments = json.dumps({"questions": [_question(ask) | {"id": "choice"}]})
        item = {"type": "function_call", "call_id": _new_id("call"), "name": "request_user_input"}
        return cls._events(item | {"arguments": arguments})

    @staticmethod
    def bill(events, spent, request):
        read = spent.input + spent.cache_read
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": spent.cache_read},
            "output_tokens": spent.output,
            "total_tokens": read + spent.output,
        }
        events[-1]["response"] = events[-1]["response"] | {"usage": usage}

    @classmethod
    def _run(cls, code):
        item = {"type": "custom_tool_call", "call_id": _new_id("call"), "name": "exec", "input": code}
        return cls._events(item)

    @staticmethod
    def _events(item):
        response = {"id": _new_id("resp")}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]


class _Gemini(_Functions):
    path = ":streamGenerateContent"
    _DAILY: ClassVar = {
        "@type": "type.googleapis.com/google.rpc.QuotaFailure",
        "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
    }
    failures: ClassVar = {
        "rate-limit": (429, {"code": 429, "message": "Quota exceeded.", "details": [_DAILY]}),
        "billing": (403, {"code": 403, "message": "This API method requires billing to be enabled."}),
        "login": (401, {"code": 401, "message": "API key not valid.", "status": "UNAUTHENTICATED"}),
    }

    @staticmethod
    def read(request):
        groups = request.get("tools", [])
        return request["contents"], [tool["name"] for each in groups for tool in each["functionDeclarations"]]

    @staticmethod
    def is_own(entry):
        return entry["role"] == "model"

    @classmethod
    def say(cls, text):
        return cls._events({"text": text})

    @classmethod
    def call(cls, name, arguments):
        return cls._events({"functionCall": {"name": name, "args": arguments}})

    @classmethod
    def shell(cls, shell, tools):
        return cls.call("run_shell_command", {"command": shell.command})

    @classmethod
    def delegate(cls, task, tools):
        return cls.call("invoke_agent", {"agent_name": "codebase_investigator", "prompt": task})

    @staticmethod
    def bill(events, spent, request):
        read = spent.input + spent.cache_read
        events[-1]["usageMetadata"] = {
            "promptTokenCount": read,
            "cachedContentTokenCount": spent.cache_read,
            "candidatesTokenCount": spent.output,
            "totalTokenCount": read + spent.output,
        }

    @staticmethod
    def _events(part):
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
