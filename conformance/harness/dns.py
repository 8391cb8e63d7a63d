"""A name server for a pod's loopback. Envoy asks one, whatever /etc/hosts says."""

import contextlib
import socket
import struct
from collections.abc import Callable

_A = 1
_HEADER = struct.Struct("!2s5H")


def serve(listener: socket.socket, address_of: Callable[[str], str | None]) -> None:
    """Answers until the socket is shut down."""
    with contextlib.suppress(OSError):
        while (received := listener.recvfrom(512))[0]:
            listener.sendto(_answer(received[0], address_of), received[1])


def _answer(query: bytes, address_of: Callable[[str], str | None]) -> bytes:
    labels, at = [], _HEADER.size
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode())
        at += length + 1
    (kind,) = struct.unpack_from("!H", query, at + 1)
    address = address_of(".".join(labels).lower())
    record = b""
    if address and kind == _A:  # the question's name, class IN, five seconds to live
        record = struct.pack("!HHHIH", 0xC00C, _A, 1, 5, 4) + socket.inet_aton(address)
    flags = 0x8180 if address else 0x8183  # an answer, or no such name
    return _HEADER.pack(query[:2], flags, 1, bool(record), 0, 0) + query[_HEADER.size : at + 5] + record
