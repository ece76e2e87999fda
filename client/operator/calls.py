"""What every group of the operator's calls builds on."""

from typing import Any

from ..http import HttpChannel
from ..mail import MailClient, route


class Calls(MailClient):
    http: HttpChannel

    def _post(self, *parts: object, body: object = None, patience: float = 0, **query: object) -> Any:
        return self.channel.call("POST", route(*parts, **query), body, wait=patience)
