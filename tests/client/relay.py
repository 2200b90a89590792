"""A TCP relay in front of the real API, which can lose its answers."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        losing = False
        with socket.create_connection(self.server.target) as api:
            while True:
                for ready in select.select([self.request, api], [], [])[0]:
                    data = ready.recv(65536)
                    if not data or (ready is api and losing):
                        return
                    if ready is api:
                        self.request.sendall(data)
                        continue
                    self.server.heard += data
                    if self.server.lose and data.startswith(self.server.lose[0]):
                        losing = self.server.lose.pop(0)
                    api.sendall(data)


@contextmanager
def relay(url, lose=()):
    """Each of `lose` starts a request that the API carries out, but whose answer is cut off."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.target = (urlsplit(url).hostname, urlsplit(url).port)
        server.lose, server.heard = [start.encode() for start in lose], b""
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
