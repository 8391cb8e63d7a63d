"""The serving scenario's cluster and config, and a client of the platform that results."""

import json
import ssl
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2 as httpx

from node_topology.names import Json
from node_topology.sandbox import shapes

from ..harness import images, inference, network
from ..harness.hub import Hub
from ..harness.pod import Pod
from ..harness.real import RealSandbox, real_sandbox
from ..harness.servers import need
from ..harness.stack import Stack, eventually, stack_on

DOMAIN = "ai.example.com"
TOKEN = "hf_opens_the_chat_model"
# Compiling takes minutes on two cores, and few CPUs are quick at 16 bits.
QUICK = ["--enforce-eager", "--dtype=float32"]
_SMALL: Json = {
    "cpu": 1,
    "memory": "6Gi",
    "args": QUICK,
    "env": {"HF_ENDPOINT": f"http://127.0.0.1:{images.HUB_PORT}"},
}
_CHAT: Json = {**_SMALL, "model": inference.CHAT, "hf_token": TOKEN}
_EMBED: Json = {**_SMALL, "model": inference.EMBED, "task": "embed"}

ROUTED: Json = {**_CHAT, "name": "qwen"}  # the name that the manual calls
PLAIN: Json = {**_CHAT, "name": "plain", "kind": "InferenceService"}
DIRECT: Json = {**_CHAT, "name": "direct", "router": False, "served_name": inference.CHAT}
EMBEDDERS: list[Json] = [
    {**_EMBED, "name": "embed-routed"},
    {**_EMBED, "name": "embed-direct", "router": False},
    {**_EMBED, "name": "embed-plain", "kind": "InferenceService"},
]
RERANKER: Json = {**_SMALL, "name": "rerank", "model": inference.RERANK, "task": "rerank"}

CONFIG: Json = {
    "domain": DOMAIN,
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "keycloak": {"admin_console": False, "replicas": 1},
    "gateways": {"model_hosts": True},
    "models": [ROUTED, PLAIN],
    # For two proxies and two routers. What a request does not pass stays single, to save memory.
    "high_availability": True,
    "postgresql": {"instances": 1, "values": {"replicaCount": 1}},
    "cert_manager": {
        "values": {"replicaCount": 1, **{n: {"replicaCount": 1} for n in ("webhook", "cainjector")}}
    },
    "envoy_ai_gateway": {"values": {"controller": {"replicaCount": 1}}},
}


@dataclass
class Platform:
    real: RealSandbox
    stack: Stack
    hub: Hub
    outputs: Json
    _token: tuple[float, str] = field(default=(-1e9, ""), repr=False)

    def client(self, **options: Any) -> httpx.Client:
        trust = ssl.create_default_context(cadata=self.outputs["ca_certificate"])
        return httpx.Client(verify=trust, trust_env=False, timeout=600, **options)

    def token(self) -> str:
        if time.monotonic() - self._token[0] > 120:
            form = {
                "grant_type": "client_credentials",
                **{k: self.outputs[k] for k in ("client_id", "client_secret")},
            }
            with self.client() as client:
                answer = client.post(self.outputs["token_url"], data=form).raise_for_status()
            self._token = time.monotonic(), answer.json()["access_token"]
        return self._token[1]

    def call(self, path: str, body: Json | None = None, host: str = DOMAIN) -> httpx.Response:
        with self.client(headers={"Authorization": f"Bearer {self.token()}"}) as client:
            return client.request("POST" if body else "GET", f"https://{host}{path}", json=body)

    def serve(self, *models: Json) -> None:
        """Make these the stack's models, unless they are."""
        if self.stack.config["models"] != list(models):
            self.stack.up(models=list(models))

    def pods(self, prefix: str) -> list[Pod]:
        """The ready pods whose name starts so."""
        return [pod for pod in self.real.kubelet.pods if pod.ready and pod.name.startswith(prefix)]


def chat(model: str, tokens: int = 4, **more: Any) -> Json:
    messages = [{"role": "user", "content": "Hello"}]
    return {
        "model": model,
        "messages": messages,
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
        **more,
    }


def streamed_tokens(answer: httpx.Response) -> int:
    """How many tokens a whole stream says that it held. It fails on one that was cut."""
    assert answer.status_code == 200, (answer.status_code, answer.text[:300])
    *events, last = (line[6:] for line in answer.text.splitlines() if line.startswith("data: "))
    assert last == "[DONE]", last
    return int(json.loads(events[-1])["usage"]["completion_tokens"])


def streaming(model: str, tokens: int) -> Json:
    return chat(model, tokens, stream=True, stream_options={"include_usage": True})


@contextmanager
def running(
    folder: Path, charts: Path, config: Json, more: Sequence[images.Image] = ()
) -> Iterator[Platform]:
    """It changes /etc/hosts and lo, and so needs the namespaces of `launch`."""
    network.require_isolation()
    network.add_network("192.0.2.1")
    with (
        Hub(inference.models(), {inference.CHAT: TOKEN}).serving(images.HUB_PORT) as hub,
        real_sandbox(folder, charts, shapes.SHAPES["kubeadm"], more=(*images.serving(), *more)) as real,
        stack_on(real.sandbox, folder / "project", {"HF_ENDPOINT": hub.url}) as stack,
    ):
        stack.up(**config)
        platform = Platform(real, stack, hub, stack.outputs())
        _resolve_names(folder / "hosts", platform.outputs)
        eventually(lambda: _listed(platform))
        yield platform


def _resolve_names(hosts: Path, outputs: Json) -> None:
    own = f"{PLAIN['name']}-inference-services.models.{DOMAIN}"
    lines = (f"{outputs['api_address']} {DOMAIN} {own}", f"{outputs['keycloak_address']} auth.{DOMAIN}")
    hosts.write_text("\n".join([Path("/etc/hosts").read_text(), *lines, ""]))
    subprocess.run([need("mount"), "--bind", hosts, "/etc/hosts"], check=True)


def _listed(platform: Platform) -> None:
    try:
        assert platform.call("/v1/models").status_code == (200 if platform.outputs["models"] else 404)
    except httpx.HTTPError as error:
        raise ConnectionError(error) from None
