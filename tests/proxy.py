"""Stands between a client and a server, to lose replies or hold all up."""

import contextlib
import socket
import threading


class Proxy:
    """While `mute`, requests still arrive, but what the server sends is thrown away."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.target = None
        self.mute = False
        self.seen = None  # A bytearray gets all that passes.
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    @contextlib.contextmanager
    def frozen(self):
        """What is sent meanwhile arrives afterwards, unless its connection is cut."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def cut(self):
        """Ends every connection."""
        while self._sockets:
            with self._sockets.pop() as each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                host, _, port = self.target.rpartition(":")
                try:
                    server = socket.create_connection((host, int(port)))
                except ConnectionError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for ends in [(client, server, False), (server, client, True)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, replies):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                if self.seen is not None:
                    self.seen += data
                if not (replies and self.mute):
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
