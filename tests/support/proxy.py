"""A TCP proxy on loopback that stalls connections without closing them."""

import socket
import threading
from contextlib import contextmanager, suppress

from sqlalchemy import make_url

HEAD_BYTES = 1024


class _Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.head = b""  # the client's first bytes, which include PostgreSQL's application_name
        self.is_stalled = False


class Proxy:
    """Forwards to the host and port of `target_url`. `on_request` is called with each link and what its client sent."""

    def __init__(self, target_url):
        target = make_url(target_url)
        self._target = target.host, target.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = target.set(host="127.0.0.1", port=self._listener.getsockname()[1]).render_as_string(False)
        self.on_request = None
        self._links, self._partitioned_marker, self._changed = set(), None, threading.Condition()

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut_down(self._listener)
        self._listener.close()
        self._close_links(list(self._links))

    @contextmanager
    def stall_connections(self):
        """Stop forwarding on the open connections, even their closure, and close them on exit. New connections work."""
        links = list(self._links)
        for link in links:
            link.is_stalled = True
        try:
            yield
        finally:
            self._close_links(links)

    @contextmanager
    def partition_network(self, marker=b""):
        """Delay, until exit, all traffic of the open and new connections whose first bytes contain `marker`."""
        self._partitioned_marker = marker
        try:
            yield
        finally:
            with self._changed:
                self._partitioned_marker = None
                self._changed.notify_all()

    def _close_links(self, links):
        with self._changed:
            for link in links:
                _shut_down(link.client, link.server)
                link.is_stalled = False
            self._changed.notify_all()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve_client, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve_client(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for endpoint in (client, server):
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links.add(link := _Link(client, server))
            responses = threading.Thread(target=self._forward_bytes, args=[link, server, client], daemon=True)
            responses.start()
            self._forward_bytes(link, client, server)
            responses.join()
            self._links.remove(link)

    def _forward_bytes(self, link, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                if source is link.client:
                    link.head += data[: HEAD_BYTES - len(link.head)]
                    if on_request := self.on_request:
                        on_request(link, data)
                self._wait_until_forwarding(link)
                destination.sendall(data)
        self._wait_until_forwarding(link)
        _shut_down(source, destination)

    def _wait_until_forwarding(self, link):
        def is_forwarding():
            marker = self._partitioned_marker
            return not link.is_stalled and (marker is None or marker not in link.head)

        with self._changed:
            self._changed.wait_for(is_forwarding)


def _shut_down(*sockets):
    for endpoint in sockets:
        with suppress(OSError):
            endpoint.shutdown(socket.SHUT_RDWR)
