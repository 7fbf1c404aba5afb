"""`python -m benchmarks.delay PORT MS` stands in for distance: a relay to a local port that holds back each request.

It prints its own port.
"""

import asyncio
import socket
import sys
from collections import deque

import uvloop


class End(asyncio.Protocol):
    """Passes on what it receives, in order, after `delay` seconds."""

    def __init__(self, delay: float, other: "End | None" = None) -> None:
        self.delay, self.other, self.held = delay, other, deque()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.held.append(data)
        if self.delay:
            asyncio.get_running_loop().call_later(self.delay, self.pass_on)
        else:
            self.pass_on()

    def pass_on(self) -> None:
        data = self.held.popleft()
        if not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, _error: Exception | None) -> None:
        if self.other:
            self.other.transport.close()


async def main(port: int, delay: float) -> None:
    async def connect(client: socket.socket) -> None:
        _, far = await loop.create_connection(lambda: End(0), "127.0.0.1", port)
        far.other = End(delay, far)
        await loop.connect_accepted_socket(lambda: far.other, client)

    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        print(listener.getsockname()[1], flush=True)
        while True:
            client, _ = await loop.sock_accept(listener)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await connect(client)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), float(sys.argv[2]) / 1000))
