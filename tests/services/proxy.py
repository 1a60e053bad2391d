"""A proxy on loopback in front of a test's Postgres, which can stop a conversation at a chosen word."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# Words by which to know the steps of a batch's transaction.
BEGIN, COMMIT = b"BEGIN", b"COMMIT"
OFFSETS = b"UPDATE sojourn_store.offsets"
EVENTS = b"INTO sojourn_store.events"


@dataclass
class Trap:
    """Springs once, on a connection that has sent each of `words` in turn.

    It holds back the message with the last word, or with `reply` the server's answer to it. With `partway`
    it passes on all of that message but its end.
    """

    words: tuple[bytes, ...]
    reply: bool = False
    partway: bool = False
    sprung: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> None:
        assert self.sprung.wait(180), f"No connection said {self.words}"

    def hold(self) -> None:
        self.sprung.set()
        self.released.wait()


class Proxy:
    def __init__(self, target: Path) -> None:
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._traps: list[Trap] = []
        self._armed: Trap | None = None
        self._sockets: list[socket.socket] = []
        self._silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, database: str) -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}?sslmode=disable&gssencmode=disable"

    def trap(self, *words: bytes, **how: bool) -> Trap:
        self._armed = Trap(words, **how)
        self._traps.append(self._armed)
        return self._armed

    def silence(self) -> None:
        """Swallow everything, and close nothing. A connection that has lost a word never speaks again."""
        self._silent = True

    def restore(self) -> None:
        self._silent = False

    def cut(self) -> None:
        """Close every connection. What a trap held is lost."""
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        for trap in self._traps:
            trap.released.set()

    def close(self) -> None:
        self._sockets.append(self._listener)
        self.cut()
        for end in self._sockets:
            end.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server = socket.socket(socket.AF_UNIX)
                self._sockets += [client, server]
                server.connect(str(self._target))
                awaited: list[Trap] = []
                threading.Thread(target=self._requests, args=(client, server, awaited), daemon=True).start()
                threading.Thread(target=self._replies, args=(server, client, awaited), daemon=True).start()

    def _requests(self, client: socket.socket, server: socket.socket, awaited: list[Trap]) -> None:
        heard = 0
        with suppress(OSError):
            while data := client.recv(1 << 20):
                if self._silent:
                    return
                if (trap := self._armed) and trap.words[heard] in data:
                    heard += 1
                    if heard == len(trap.words):
                        heard, self._armed = 0, None
                        if trap.partway:
                            server.sendall(data[:-20])
                            data = data[-20:]
                        if trap.reply:
                            awaited.append(trap)
                        else:
                            trap.hold()
                server.sendall(data)
            if not self._silent:
                server.shutdown(socket.SHUT_WR)

    def _replies(self, server: socket.socket, client: socket.socket, awaited: list[Trap]) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 20):
                if self._silent:
                    return
                if awaited:
                    awaited.pop().hold()
                client.sendall(data)
            if not self._silent:
                client.shutdown(socket.SHUT_WR)
