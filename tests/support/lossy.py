"""A link to a hub that loses the answers to writes."""

from contextlib import suppress
from urllib.parse import urlsplit

from .sshd import LOOPBACK, Relay, _hang_up


class LossyLink(Relay):
    """A relay that passes on the next `to_lose` writes, and ends the connection in place of each answer."""

    def __init__(self, hub):
        self.to_lose, self._doomed = 0, set()
        super().__init__(urlsplit(hub.url).port)
        self.url = f"http://{LOOPBACK}:{self.port}"

    def _pump(self, source, sink, direction, frozen):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._doomed:
                if self.to_lose and data.startswith((b"POST ", b"PUT ", b"PATCH ", b"DELETE ")):
                    self.to_lose -= 1
                    self._doomed.add(sink)
                sink.sendall(data)
        _hang_up(sink)
