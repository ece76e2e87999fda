"""The typed client of the API. Standard library only; Python 3.9.

`from runbus.client import Client` gives the operator's client.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .operator import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    # The agent's tool starts once per call, and must not pay for the operator's types.
    if name != "Client":
        raise AttributeError(name)
    from .operator import Client

    return Client
