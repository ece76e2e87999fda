"""A channel's streams, on the controller's own kind of event loop."""

import asyncio
import socket
from types import SimpleNamespace

import uvloop

from runbus.transport.ssh.pipe import ChannelPipe


def test_a_long_write_to_a_connection_that_has_just_closed_does_not_raise():
    async def write_late():
        with socket.create_server(("127.0.0.1", 0)) as server:
            _, writer = await asyncio.open_connection(*server.getsockname())
            pipe = ChannelPipe()
            pipe.connection_made(SimpleNamespace(get_extra_info=writer.get_extra_info, write=written.append))
            writer.close()
            await writer.wait_closed()
            await asyncio.sleep(0)  # the socket is closed just after the protocol is told
            assert pipe._socket.fileno() == -1
            pipe.write(bytes(100_000))

    written = []
    uvloop.run(write_late())
    assert written == [bytes(100_000)]
