"""Addresses for LoadBalancer Services: from MetalLB's pools or, where it is not installed, from a cloud."""

import ipaddress
from collections.abc import Iterator

from ...kube.kinds import ADDRESS_POOL, DEPLOYMENT, SERVICE
from ...kube.objects import dig
from ...names import Json
from .operator import Operator

_METALLB = {"app.kubernetes.io/name": "metallb", "app.kubernetes.io/component": "controller"}
_CLOUD_RANGE = "203.0.113.1-203.0.113.254"  # reserved for documentation


class _LoadBalancer(Operator):
    kind = SERVICE

    def assign(self, service: Json, ranges: list[str], asked: str | None = None) -> None:
        if service["spec"].get("type") != "LoadBalancer":
            return
        current = address_of(service)
        taken = {address_of(other) for other in self.stores[SERVICE].all()} - {current}
        kept = [each for each in [asked or current] if each and each not in taken and _within(each, ranges)]
        free = (each for text in ranges for each in _addresses(text) if each not in taken and not asked)
        chosen = kept[0] if kept else next(free, None)
        if chosen != current:
            self.set_status(service, {"loadBalancer": {"ingress": [{"ip": chosen}] if chosen else None}})


class MetalLB(_LoadBalancer):
    reads = (ADDRESS_POOL,)
    controller = _METALLB

    def reconcile(self, item: Json) -> None:
        named = dig(item, "metadata", "annotations", "metallb.io/address-pool")
        ranges = [
            text
            for pool in self.stores[ADDRESS_POOL].all()
            if (pool["metadata"]["name"] == named if named else pool["spec"].get("autoAssign", True))
            for text in pool["spec"]["addresses"]
        ]
        self.assign(item, ranges, dig(item, "metadata", "annotations", "metallb.io/loadBalancerIPs"))


class Cloud(_LoadBalancer):
    def start(self) -> None:
        self.stores[DEPLOYMENT].listeners.append(lambda _, after: None if after else self.revisit_all())
        super().start()

    def reconcile(self, item: Json) -> None:
        if not address_of(item) and not self.installed(_METALLB):
            self.assign(item, [_CLOUD_RANGE])


def address_of(service: Json) -> str | None:
    return next((each.get("ip") for each in dig(service, "status", "loadBalancer", "ingress") or ()), None)


def _bounds(text: str) -> range:
    if "-" in text:
        first, last = (ipaddress.ip_address(part.strip()) for part in text.split("-"))
        return range(int(first), int(last) + 1)
    network = ipaddress.ip_network(text, strict=False)
    return range(int(network[0]), int(network[-1]) + 1)


def _addresses(text: str) -> Iterator[str]:
    return (str(ipaddress.ip_address(number)) for number in _bounds(text))


def _within(address: str, ranges: list[str]) -> bool:
    return any(int(ipaddress.ip_address(address)) in _bounds(text) for text in ranges)
