"""Stands between a client and a server, to lose replies or hold all up."""

import contextlib
import socket
import threading


class Proxy:
    """While `mute`, requests still arrive, but what the server sends is thrown away."""

    def __init__(self, host="127.0.0.1", port=0):
        self._listener = socket.create_server((host, port))
        self.address = f"{host}:{self._listener.getsockname()[1]}"
        self.target = None
        self.mute = False
        self.seen = None  # A bytearray gets all that passes.
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._listener:
            self._sockets.add(self._listener)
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
        for each in self._sockets.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        host, _, port = self.target.rpartition(":")
        with client, contextlib.suppress(OSError), socket.create_connection((host, port)) as server:
            ends = {client, server}
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= ends
            replies = threading.Thread(target=self._copy, args=(server, client, True), daemon=True)
            replies.start()
            self._copy(client, server, False)
            replies.join()
            self._sockets -= ends

    def _copy(self, source, sink, replies):
        how = socket.SHUT_RDWR
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                if self.seen is not None:
                    self.seen += data
                if not (replies and self.mute):
                    sink.sendall(data)
            how = socket.SHUT_WR
        with contextlib.suppress(OSError):
            sink.shutdown(how)
