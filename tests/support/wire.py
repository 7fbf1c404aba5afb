"""A TCP relay in front of a test's own PostgreSQL, which can be cut like a network."""

import socket
import threading
from contextlib import suppress


class Wire:
    """`lose = "request"` drops the next request that holds `marker`, and `"answer"` drops the answer to it."""

    def __init__(self, server, url):
        self.lose, self.lost, self.flowing = None, 0, threading.Event()
        self.marker, self.round_trips, self._withheld = b"COMMIT\0", 0, None
        self.stay_down, self.refusing, self.refused = False, False, 0
        self.flowing.set()
        self._port, self._sockets = server.port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Hang up on everyone, and refuse them until `refusing` is false again."""
        self.refusing = True
        for each in self._sockets:
            _hang_up(each)

    def deliver_late(self):
        """Let the server have the request that was dropped, and then hang up. Gives the port that it came from."""
        server, data = self._withheld
        server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        return server.getsockname()[1]

    def close(self):
        self.flowing.set()
        for each in (self._listener, *self._sockets):
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.refusing:
                    self.refused += 1
                    client.close()
                    continue
                server, doomed = socket.create_connection(("127.0.0.1", self._port)), threading.Event()
                self._sockets += [client, server]
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._requests, args=(client, server, doomed), daemon=True).start()
                threading.Thread(target=self._answers, args=(client, server, doomed), daemon=True).start()

    def _requests(self, client, server, doomed):
        with suppress(OSError):
            while (data := client.recv(65536)) and self.flowing.wait():
                if self.lose and self.marker in data:
                    lose, self.lose, self.refusing = self.lose, None, self.stay_down
                    self.lost += 1
                    if lose == "request":
                        self._withheld = server, data
                        _hang_up(client)  # the server hears nothing, and keeps the transaction open
                        return
                    doomed.set()
                server.sendall(data)
        _hang_up(server)

    def _answers(self, client, server, doomed):
        with suppress(OSError):
            while (data := server.recv(65536)) and self.flowing.wait() and not doomed.is_set():
                self.round_trips += data.count(b"Z\0\0\0\5")  # ReadyForQuery
                client.sendall(data)
        _hang_up(client)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
