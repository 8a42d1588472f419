"""A TCP relay on the loopback interface that can hold a statement back, or its answer."""

import socket
import threading
from contextlib import suppress
from typing import Self


class Relay:
    def __init__(self, host: str, port: int) -> None:
        self._target = host, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.reached = threading.Event()
        self._released = threading.Event()
        self._marker: bytes | None = None
        self._delivers = False
        self._held: list[socket.socket] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def hold(self, marker: str, *, delivers: bool) -> None:
        """Holds back the next request with this text, or if it delivers that, the answer."""
        self.reached, self._released = threading.Event(), threading.Event()
        self._marker, self._delivers = marker.encode(), delivers

    def release(self) -> None:
        """What was held back goes on, even if its sender is long gone."""
        self._marker = None
        self._released.set()

    def cut(self) -> None:
        """Only the client learns that the connection which is being held is lost."""
        with suppress(OSError):
            self._held[0].shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            holds_answer = threading.Event()
            answers = threading.Thread(target=self._answer, args=(server, client, holds_answer))
            answers.start()
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    if self._marker and self._marker in data:
                        self._marker, self._held = None, [client]
                        holds_answer.set() if self._delivers else self._pause()
                    server.sendall(data)
            with suppress(OSError):
                server.shutdown(socket.SHUT_WR)
            answers.join()

    def _answer(self, server: socket.socket, client: socket.socket, holds: threading.Event) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if holds.is_set():
                    holds.clear()
                    self._pause()
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _pause(self) -> None:
        released = self._released
        self.reached.set()
        released.wait()
