"""A proxy between Unix sockets that can drop a connection around a span's COMMIT."""

import socket
import threading
import time
from contextlib import suppress

# The COMMIT never arrives; it arrives and its reply is lost; it arrives after the client has given up on it.
DROPS = ("before commit", "after commit", "late commit")


class Proxy:
    def __init__(self, path, upstream):
        self.drop = None
        self.dropped = threading.Event()
        self._upstream = str(upstream)
        self._arming = threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def arm(self, drop):
        self.dropped.clear()
        self.drop = drop

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(self._upstream)
            replies = threading.Thread(target=self._reply, args=[server, client], daemon=True)
            replies.start()
            try:
                self._forward(client, server)
            finally:
                server.shutdown(socket.SHUT_RDWR)
                replies.join()

    def _forward(self, client, server):
        while data := client.recv(1 << 20):
            with self._arming:
                drop = self.drop if data.endswith(b"; COMMIT\0") else None
                self.drop = None if drop else self.drop
            if drop:
                client.shutdown(socket.SHUT_RDWR)
                self.dropped.set()
                time.sleep(0.05 if drop == "late commit" else 0)
                if drop != "before commit":
                    server.sendall(data)
                    time.sleep(0.05)
                return
            server.sendall(data)

    def _reply(self, server, client):
        with suppress(OSError):
            while data := server.recv(1 << 20):
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
