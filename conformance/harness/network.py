"""A network namespace for each pod, with only loopback in it, and relays between them.

Operators all listen on the same few ports of every interface, and two copies run during a rollout. Apart,
they start with their charts' arguments unchanged. The relays do what kube-proxy and the pod network would.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from node_topology.errors import UserError

from . import dns
from .servers import need

POD_NETWORK = "198.51.100"  # for documentation; Endpoints refuse loopback addresses
_CLONE_NEWNET = 0x40000000

T = TypeVar("T")
Dialler = Callable[[str, int], socket.socket]


def require_isolation() -> None:
    """Real operators bind every interface, so there must be none but loopback."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise UserError("This process can reach a network. Run the suite with `make conformance`.")


class Namespace:
    """A namespace belongs to a thread: sockets and processes made by `within` are inside it.

    With a pod's address it is a new one. Without, it is the suite's own.
    """

    def __init__(self, address: str | None = None) -> None:
        require_isolation()
        self._thread = ThreadPoolExecutor(1)
        self._listeners: list[socket.socket] = []
        if address:
            self.within(lambda: _unshare(address))

    def within(self, action: Callable[[], T]) -> T:
        return self._thread.submit(action).result()

    def connect(self, address: str, port: int) -> socket.socket:
        try:
            return self.within(lambda: socket.create_connection((address, port)))
        except RuntimeError:  # closed, as its pod has gone
            raise ConnectionRefusedError(address, port) from None

    def relay(self, port: int, dial: Dialler) -> None:
        """Pass connections to `port`, at whichever address, on to what `dial` gives for that address."""
        listener = self.within(lambda: socket.create_server(("", port)))
        self._listeners.append(listener)
        _background(lambda: _accept(listener, dial))

    def serve_names(self, address_of: Callable[[str], str | None]) -> None:
        listener = self.within(lambda: socket.socket(type=socket.SOCK_DGRAM))
        listener.bind(("127.0.0.1", 53))
        self._listeners.append(listener)
        _background(lambda: dns.serve(listener, address_of))

    def close(self) -> None:
        for listener in self._listeners:
            with contextlib.suppress(OSError):  # a UDP socket complains, and wakes its reader all the same
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self._thread.shutdown()


def _unshare(address: str) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    add_network(address)


def add_network(address: str) -> None:
    """On lo, the address's whole /24 is local."""
    script = f"link set lo up\naddress replace {address}/24 dev lo\n"
    subprocess.run([need("ip"), "-batch", "-"], input=script, text=True, check=True)


def _accept(listener: socket.socket, dial: Dialler) -> None:
    with contextlib.suppress(OSError):
        while True:
            near, _ = listener.accept()
            try:
                far = dial(*near.getsockname())
            except OSError:
                near.close()
            else:
                _join(near, far)


def _join(near: socket.socket, far: socket.socket) -> None:
    def both_ways() -> None:
        with near, far:
            back = _background(lambda: _copy(far, near))
            _copy(near, far)
            back.join()

    _background(both_ways)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _background(action: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread
