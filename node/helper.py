"""The helper's main loop. It reads requests as JSON lines, serves them on threads, and writes the replies."""

import io
import json
import os
import platform
import select
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Optional

from ..rules.link import adoption, transfer, wire
from ..rules.link.greeting import Hello, NodeInfo
from ..rules.link.ops import OPS
from ..rules.refusal import Refusal, quote
from ..rules.scratch import sweep
from ..rules.shapes import encode, load
from ..rules.text.wrapper import printable
from .archive import Archiver
from .blobs import Blobs
from .diagnose import diagnose
from .engines.choice import engine_of
from .fence import Fence, Fenced
from .git import checks, removal
from .git.commits import Commits
from .greeting import recall, take_over
from .launch import templates
from .launch.resolve import Resolver
from .launcher import Launcher
from .layout import host_name
from .trial import Trials
from .versions import use_and_tidy
from .watcher import Watcher

if TYPE_CHECKING:
    from .transfers import Transfers

_EXCHANGE_THREADS = 8
_SILENCE_SECONDS = 3 * wire.HEARTBEAT_SECONDS
_LAST_WORK_SECONDS = 3


def main(node_dir: str) -> NoReturn:
    helper = _Helper(os.path.abspath(os.path.expanduser(node_dir)))
    with io.BufferedReader(_Input(), 64 * 1024) as link:
        while (line := link.readline()).endswith(b"\n"):
            if line == b"\n":
                continue
            frame = json.loads(line)
            data = link.read(frame["bytes"]) if "bytes" in frame else None
            if data is not None and len(data) < frame["bytes"]:
                break
            helper.receive(frame["id"], frame["op"], frame.get("args", {}), data)
    helper.end()


class _Input(io.RawIOBase):
    """Standard input, which also ends when it is silent too long, as a half-open link is."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return os.readv(0, [buffer]) if select.select([0], [], [], _SILENCE_SECONDS)[0] else 0


class _Helper:
    def __init__(self, node_dir: str) -> None:
        self._node_dir = node_dir
        self._writing = threading.Lock()
        self._pool = ThreadPoolExecutor(_EXCHANGE_THREADS)
        self._slow = ThreadPoolExecutor(64)
        self._handlers: dict[str, Callable[[Any], object]] = {}
        self._watcher: Optional[Watcher] = None
        self._fence: Optional[Fence] = None
        self._transfers: Optional[Transfers] = None

    def receive(self, call: object, name: str, args: object, data: Optional[bytes]) -> None:
        if name in adoption.OPS:
            from .adoption import read_spool, survey  # most helpers are never adopted

            reads = {
                "Survey": partial(survey, self._node_dir),
                "ReadSpool": partial(read_spool, self._node_dir),
            }
            self._slow.submit(self._serve, call, name, args, {**reads})
        elif self._watcher is None or self._fence is None:
            self._serve(call, name, args, {"Recall": partial(recall, self._node_dir), "Hello": self._hello})
        elif name == "Watch":
            self._watcher.watch(
                load(wire.Watch, args), lambda watched: self._write({"id": call, "result": watched})
            )
        elif name in transfer.OPS:
            from .transfers import Transfers  # most helpers never move a file

            self._transfers = self._transfers or Transfers(self._fence)
            self._transfers.submit(load(transfer.OPS[name], args), data, partial(self._answer, call))
        else:
            pool = self._pool if name == "Exchange" else self._slow
            pool.submit(self._serve, call, name, args, self._handlers)

    def end(self) -> NoReturn:
        """Exit, after a moment for work under way. All such work is safe to cut short and repeat."""
        if self._watcher:
            self._watcher.close()
        threading.Timer(_LAST_WORK_SECONDS, os._exit, [0]).start()
        self._pool.shutdown()
        self._slow.shutdown()
        os._exit(0)

    def _hello(self, op: Hello) -> NodeInfo:
        fence, marker = take_over(self._node_dir, op)
        use_and_tidy(fence)
        sweep()
        watcher, launcher, resolver = Watcher(fence, marker), Launcher(fence, marker), Resolver(fence.home)
        trials = Trials(fence, marker, resolver)
        self._slow.submit(trials.clear)
        self._handlers = {
            "Ping": lambda _: True,
            "Exchange": watcher.exchange,
            "Refill": watcher.refill,
            "PlaceFile": Blobs(fence).place,
            "DropFiles": Blobs(fence).drop,
            "Resolve": lambda op: engine_of(op).resolve(op, resolver),
            "TryEngine": trials.run,
            "Start": launcher.start,
            "PlanCheckout": launcher.plan_checkout,
            "Park": launcher.park,
            "Stop": launcher.stop,
            "KeepTemplates": lambda op: templates.keep(fence, op),
            "Rebind": launcher.rebind,
            "AnswerPrompt": launcher.answer_prompt,
            "Interrupt": launcher.interrupt,
            "Tail": launcher.tail,
            "Terminal": launcher.terminal,
            "Diagnose": lambda op: diagnose(fence, resolver, op.git),
            **Commits(fence).handlers(),
            **checks.handlers(fence.home),
            **removal.handlers(fence),
            **Archiver(fence).handlers(),
        }
        self._fence, self._watcher = fence, watcher
        threading.Thread(target=_listen, args=[watcher], daemon=True).start()
        return NodeInfo(printable(host_name()), platform.python_version())

    def _serve(
        self, call: object, name: str, args: object, handlers: dict[str, Callable[[Any], object]]
    ) -> None:
        def work() -> object:
            if name not in handlers:
                raise Refusal("invalid", f"{quote(name)} is not expected now.", "Send Hello first, and once.")
            return handlers[name](load(OPS[name], args))

        self._answer(call, work)

    def _answer(self, call: object, work: Callable[[], object]) -> None:
        try:
            result = work()
            if isinstance(result, bytes):
                self._write({"id": call, "bytes": len(result)}, result)
            else:
                self._write({"id": call, "result": result})
        except Exception as error:
            if isinstance(error, Fenced) or (self._fence and not os.path.isdir(self._fence.staging)):
                os._exit(0)
            refusal = _as_refusal(error)
            self._write({"id": call, **Refusal(refusal.code, printable(refusal.message)).document()})

    def _write(self, frame: object, piece: bytes = b"") -> None:
        data = memoryview(encode(frame) + b"\n" + piece)
        # If the connection is gone, the main loop sees that too.
        with self._writing, suppress(BrokenPipeError, ConnectionResetError):
            while data:
                data = data[os.write(1, data) :]


def _listen(watcher: Watcher) -> NoReturn:
    """Run the watcher, and exit if it stops, so that a helper that misses changes does not look alive."""
    try:
        watcher.listen()
    except Fenced:
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError):
        return Refusal(
            "node-error", f"On {host_name()}: {error}.", "Check that folder's free space and permissions."
        )
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Refusal(
        "internal",
        f"The node's helper failed with {type(error).__name__} at {where.filename}:{where.lineno}.",
        "Please report this as a bug.",
    )
