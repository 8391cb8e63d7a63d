"""The platform on the cluster under test, and a client of it."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2 as httpx

from node_topology.names import PREDICTOR_NAMESPACE, Json

from . import disposable, idle, inference, models
from .files import write
from .hub import Hub
from .stack import Stack, stack_on_nodes
from .waiting import eventually

DOMAIN = "ai.example.com"
OWN_HOST = f"{models.PLAIN['name']}-{PREDICTOR_NAMESPACE}.models.{DOMAIN}"
BASE: Json = {"domain": DOMAIN, "metallb": {"addresses": [disposable.POOL]}}


class Platform:
    def __init__(self, stack: Stack, hub: Hub) -> None:
        self.stack, self.hub = stack, hub

    def install(self, **config: Any) -> None:
        self.stack.up(**config)
        self.connect()
        eventually(self._lists_models)

    def connect(self, outputs: Json | None = None) -> None:
        """Reads the outputs, and points the platform's names at its addresses, as a user would in DNS."""
        self.outputs, self._token = outputs or self.stack.outputs(), (-1e9, "")
        self._trust = ssl.create_default_context(cadata=self.outputs["ca_certificate"])
        self.domain, api = self.stack.config.get("domain", DOMAIN), self.outputs["api_address"]
        disposable.resolve(
            {self.domain: api, OWN_HOST: api, f"auth.{self.domain}": self.outputs["keycloak_address"]}
        )

    def client(self, token: str | None = None, seconds: float = 600) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(verify=self._trust, trust_env=False, timeout=seconds, headers=headers)

    def login(self, credentials: Json | None = None, seconds: float = 120) -> httpx.Response:
        """With an entry of the output `clients`, or else as the stack's own client."""
        form = {key: (credentials or self.outputs)[key] for key in ("client_id", "client_secret")}
        with self.client(seconds=seconds) as client:
            return client.post(self.outputs["token_url"], data={"grant_type": "client_credentials", **form})

    def new_token(self, credentials: Json | None = None) -> str:
        answer = self.login(credentials)
        assert answer.status_code == 200, answer.text
        return str(answer.json()["access_token"])

    def token(self) -> str:
        if time.monotonic() - self._token[0] > 120:
            self._token = time.monotonic(), self.new_token()
        return self._token[1]

    def call(
        self,
        path: str,
        body: Json | None = None,
        host: str | None = None,
        token: str | None = None,
        **more: Any,
    ) -> httpx.Response:
        with self.client(token or self.token()) as client:
            url = f"https://{host or self.domain}{path}"
            return client.request("POST" if body else "GET", url, json=body, **more)

    def serve(self, *wanted: Json) -> None:
        """Make these the stack's models, unless they are."""
        if self.stack.config["models"] != list(wanted):
            self.stack.up(models=list(wanted))

    def _lists_models(self) -> None:
        answer = self.call("/v1/models", token=self.new_token())
        # A gateway with no route checks no token, so the guard of `clients` lets nothing pass.
        without_models = 403 if self.outputs.get("clients") else 404
        assert answer.status_code == (200 if self.outputs["models"] else without_models), answer.text


@contextmanager
def empty(folder: Path) -> Iterator[Platform]:
    """A new stack, and a model hub that the cluster's pods reach."""
    folders = inference.models()
    for name, files in {idle.NAME: idle.MODEL, idle.GREEDY: idle.GREEDY_MODEL}.items():
        folders[name] = folder / name
        write(folders[name], files)
    with (
        Hub(folders, {inference.CHAT: models.TOKEN}).serving(models.HUB_PORT, disposable.ADDRESS) as hub,
        stack_on_nodes(folder) as stack,
    ):
        stack.env["HF_ENDPOINT"] = hub.url
        yield Platform(stack, hub)
