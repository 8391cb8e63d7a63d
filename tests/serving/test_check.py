"""`node-topology check` against a gateway on loopback that fails in each way. The conformance suite has a real one."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from click.testing import CliRunner

from node_topology.cli import main

SECRET, TOKEN = "a secret/of+the client", "the.bearer.token"
ANSWERS = {
    "/token": json.dumps({"access_token": TOKEN}),
    "/v1/chat/completions": 'data: {"choices": [{"delta": {"content": ""}}]}\n\n'
    'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n',
    "/v1/embeddings": '{"data": [{"embedding": [0.5]}]}',
    "/cohere/v2/rerank": '{"results": [{"relevance_score": 0.9}, {"relevance_score": 0.1}]}',
}


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        status, text = self.server.faults.get(self.path, (200, ANSWERS[self.path]))
        if (
            self.path != "/token"
            and self.server.guarded
            and self.headers["Authorization"] != f"Bearer {TOKEN}"
            and self.headers["x-api-key"] != "the.api.key"
        ):
            status, text = self.server.refusal
        if callable(text):
            with suppress(OSError):
                text(self.wfile.write)
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.replace("ECHO", f"{sent} {self.headers['Authorization']} \x1b[2J").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("ai.invalid", "auth.ai.invalid").configure_cert(context)
    (tmp_path / "pulumi").write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/asked\nexec cat {tmp_path}/outputs\n')
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.faults, server.guarded, server.refusal = {}, True, (401, "Jwt is missing")
        server.outputs = {
            "api_url": f"https://ai.invalid:{server.server_port}/v1",
            "token_url": f"https://auth.ai.invalid:{server.server_port}/token",
            **dict.fromkeys(("api_address", "keycloak_address"), "127.0.0.1"),
            "client_id": "api",
            "client_secret": SECRET,
            "ca_certificate": authority.cert_pem.bytes().decode(),
            "models": ["talk", "vectors", "ranks"],
            "model_tasks": {"vectors": "embed", "ranks": "rerank"},
        }

        def check(*flags):
            (tmp_path / "outputs").write_text(json.dumps(server.outputs))
            done = CliRunner().invoke(main, ["check", *flags], catch_exceptions=False)
            assert not any(part in done.output for part in ("of+the", "of%2Bthe", TOKEN, "\x1b", "u001b"))
            return done

        server.check = check
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def failures(gateway):
    done = gateway.check("--output=json")
    report = json.loads(done.stdout)
    assert done.exit_code == 1 and not report["ok"]
    return [(step["step"], step["hop"]) for step in report["steps"] if not step["ok"] and step["fix"]]


def test_one_key_is_tried_on_a_model_that_its_client_may_call(gateway):
    gateway.outputs["clients"] = {"a": {}, "ide": {"api_key": "the.api.key", "models": ["ranks"]}}
    done = gateway.check()
    assert done.exit_code == 0 and "ranks     api-key   a client's key was accepted" in done.output
    assert "api-key" not in gateway.check("--model=talk").output
    gateway.outputs["clients"]["ide"]["api_key"], gateway.refusal = "an.old.key", (401, "an.old.key is wrong")
    assert failures(gateway) == [("api-key", "token rule")]
    assert "an.old.key" not in gateway.check().output


def test_each_model_is_called_for_its_task_with_no_dns(gateway, tmp_path):
    done = gateway.check("--stack", "prod")
    assert done.exit_code == 0 and "3 of 3 models answered." in done.output
    assert done.output.count("refused with 401") == 3 and done.output.count("first token after") == 1
    assert "--stack=prod" in (tmp_path / "asked").read_text()
    assert "1 of 1 models" in gateway.check("--model", "ranks").output


@pytest.mark.parametrize(
    ("status", "text", "hop"),
    [
        (401, "Jwks remote fetch is failed ECHO", "token rule"),
        (404, '{"error": {"code": "model_not_found"}}', "route"),
        (404, '{"detail": "Not Found"}', "model"),
        (302, "", "AI gateway"),
        (429, "", "AI gateway"),
        (500, "", "router"),
        (503, "no healthy upstream", "model"),
        (504, "timeout", "model"),
        (200, "data: [DONE]\n\n", "model"),
        (200, 'data: {"error": "ECHO"}\n\n', "model"),
        (200, "<html>", "model"),
    ],
)
def test_a_failed_call_names_its_hop_and_the_other_models_are_still_called(gateway, status, text, hop):
    gateway.faults["/v1/chat/completions"] = (status, text)
    assert failures(gateway) == [("chat", hop)]
    assert "2 of 3 models answered." in gateway.check().output


FIRST = 'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n'
HEAD = b"HTTP/1.1 200 OK\r\n"


def for_ever(start, piece, pause=0):
    def send(write):
        write(start)
        for _ in range(400):  # 20 seconds, or far more than the limit: it fails a check that does not stop
            write(piece)
            time.sleep(pause)

    return send


def only(data):
    return lambda write: write(HEAD + data)


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        ("chat", FIRST + 'data: {"error": {"message": "EngineDead"}}\n\ndata: [DONE]\n\n', "EngineDead"),
        ("chat", 'data: {"object": "error", "message": "too long"}\n\n', "too long"),
        ("chat", FIRST + 'data: {"choices": [{"delta": {}, "finish_reason": "abort"}]}\n\n', "abort"),
        ("chat", FIRST, "stopped before the model had finished"),
        ("chat", '{"error": "not a stream"}', "not a stream"),
        ("chat", "data: " + "[" * 50_000, "not an answer"),
        ("chat", only(b"Transfer-Encoding: chunked\r\n\r\nff\r\n" + FIRST.encode()), "connection broke"),
        ("chat", only(b"Content-Length: 999\r\n\r\n" + FIRST.encode()), "connection broke"),
        ("chat", for_ever(HEAD + b"\r\n", FIRST.encode(), 0.05), "did not end within 1 seconds"),
        ("chat", for_ever(HEAD + b"X-Slow: ", b"a", 0.05), "No reply came within 1 seconds"),
        ("embed", for_ever(HEAD + b"\r\n", b" " * 65536), "longer than 1 MiB"),
        ("embed", '{"data": [{"embedding": [NaN]}]}', "other than numbers"),
        ("embed", '{"data": [{"embedding": [null]}]}', "other than numbers"),
        ("embed", '{"error": "ECHO"}', "[secret]"),
        ("rerank", '{"results": [{"relevance_score": 1}]}', "each of the 2 documents"),
        *(("login", json.dumps({"access_token": one}), "no usable") for one in ("", None, " ", "a\nb", 1)),
        ("login", for_ever(HEAD + b"\r\n", b" ", 0.05), "did not end within 1 seconds"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_less_than_a_whole_answer_fails_and_says_what_came(gateway, path, reply, words):
    gateway.faults[dict(zip(("login", "chat", "embed", "rerank"), ANSWERS, strict=True))[path]] = (200, reply)
    done = gateway.check("--output=json", *["--timeout=1"] * ("within" in words))
    failed = {step["step"]: step["detail"] for step in json.loads(done.stdout)["steps"] if not step["ok"]}
    assert done.exit_code == 1 and words in failed[path]


@pytest.mark.parametrize("status", [302, 403, 404, 429, 500, 503])
def test_another_refusal_than_401_is_quoted_and_not_called_an_open_gateway(gateway, status):
    gateway.refusal = (status, "from a proxy")
    done = gateway.check("--model=talk")
    assert done.exit_code == 1 and f"got HTTP {status}: from a proxy" in done.output
    assert "anyone can call" not in done.output and "does not work" not in done.output


def test_an_open_gateway_fails_even_when_nobody_can_log_in(gateway):
    gateway.guarded = False
    assert failures(gateway) == [("no-token", "token rule")] * 3
    gateway.faults["/token"] = (401, "invalid_client ECHO")
    assert failures(gateway) == [("login", "Keycloak"), *[("no-token", "token rule")] * 3]


def test_a_certificate_of_another_ca_is_refused(gateway):
    gateway.outputs["ca_certificate"] = trustme.CA().cert_pem.bytes().decode()
    assert failures(gateway) == [("login", "login gateway"), *[("no-token", "AI gateway")] * 3]
    assert "tls.ca_certificate" in gateway.check().output
    gateway.outputs["ca_certificate"] = "ca.crt"
    assert "not in PEM form" in gateway.check().output


def test_what_cannot_be_checked_exits_2_and_says_why(gateway, monkeypatch):
    def refused(*flags):
        done = gateway.check(*flags)
        assert done.exit_code == 2
        return done.output

    assert "It serves talk, vectors, ranks" in refused("--model", "other")
    assert "--timeout" in refused("--timeout=nan")
    del gateway.outputs["client_secret"]
    assert "NODE_TOPOLOGY_CLIENT_SECRET" in refused()
    monkeypatch.setenv("NODE_TOPOLOGY_CLIENT_SECRET", SECRET)
    assert gateway.check().exit_code == 0
    gateway.outputs["model_tasks"] = {"talk": "sing"}
    assert "Upgrade" in refused()
    del gateway.outputs["models"]
    assert "do not list its models" in refused()
    gateway.outputs.clear()
    assert "pulumi up" in refused()


@pytest.mark.sandbox
def test_in_the_sandbox_it_says_that_no_model_runs_there(bare_sandbox):
    done = bare_sandbox.run("node-topology", "check", check=False)
    assert done.returncode == 2 and "No model runs in the sandbox" in done.stderr
