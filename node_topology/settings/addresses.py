"""MetalLB's address pool: ranges and networks from which a gateway can really be given an address."""

import ipaddress
import itertools
from typing import Annotated

from pydantic import AfterValidator

from .base import InvalidError, Many, Text

_EXAMPLE = "Write free addresses on the nodes' network, as in 192.0.2.240-192.0.2.250 or 192.0.2.240/29."
_UNUSABLE = {
    "the unspecified address, which stands for any host": ("0.0.0.0/8", "::/128"),
    "loopback addresses, which no other host can reach": ("127.0.0.0/8", "::1/128"),
    "multicast addresses": ("224.0.0.0/4", "ff00::/8"),
    "a netmask or a broadcast address": ("255.0.0.0/8",),
}

_Span = tuple[int, int, int]
"""The IP version, and the first and last address."""


def _span(text: str) -> _Span:
    if "-" not in text:
        network = ipaddress.ip_network(text, strict=False)
        return network.version, int(network[0]), int(network[-1])
    first, last = map(ipaddress.ip_address, text.split("-"))
    if first.version != last.version:
        raise ValueError(text)
    return first.version, int(first), int(last)


def _overlap(a: _Span, b: _Span) -> bool:
    return a[0] == b[0] and a[1] <= b[2] and b[1] <= a[2]


def _range(value: str) -> str:
    text = "".join(value.split())
    try:
        span = _span(text)
    except ValueError:
        raise InvalidError("is not an address range", _EXAMPLE) from None
    if span[1] > span[2]:
        raise InvalidError("ends before it starts", f"Write {'-'.join(reversed(text.split('-')))}.")
    for what, networks in _UNUSABLE.items():
        if any(_overlap(span, _span(network)) for network in networks):
            raise InvalidError(f"includes {what}", _EXAMPLE)
    if "/" in text:
        host = ipaddress.ip_interface(text)
        if host.ip != host.network[0]:
            found = f"is one host with a prefix, which MetalLB would read as the whole network {host.network}"
            raise InvalidError(
                found, f"Write the first and last free address, as in {host.ip}-{host.ip + 1}."
            )
        if "." in text.partition("/")[2]:
            raise InvalidError(
                "has a netmask, and MetalLB takes only a prefix length", f"Write {host.network}."
            )
    return text if "-" in text or "/" in text else f"{text}-{text}"


def pool_size(ranges: tuple[str, ...]) -> int:
    return sum(last - first + 1 for _, first, last in map(_span, ranges))


def _pool(ranges: tuple[str, ...]) -> tuple[str, ...]:
    spans = sorted(map(_span, ranges))
    if any(_overlap(a, b) for a, b in itertools.pairwise(spans)):
        raise InvalidError("has ranges that overlap", "List each address once.")
    if pool_size(ranges) == 1:
        raise InvalidError(
            "is a single address, but each of the two gateways needs one", "Give at least two."
        )
    return ranges


AddressPool = Annotated[Many[Annotated[Text, AfterValidator(_range)]], AfterValidator(_pool)]
