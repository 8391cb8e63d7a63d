"""`node-topology login` against a realm on loopback. The conformance suite has a real Keycloak."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from click.testing import CliRunner

from node_topology.cli import main

STARTED = {
    "device_code": "d",
    "user_code": "AB\x1b",
    "verification_uri": "https://a/b",
    "expires_in": 60,
    "interval": 0,
}


class Realm(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.replies.pop(0)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def login(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    with ThreadingHTTPServer(("127.0.0.1", 0), Realm) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def login(*replies, trust=True):
            server.replies, issuer = (
                list(replies),
                f"--issuer=https://127.0.0.1:{server.server_port}/realms/a",
            )
            flags = [issuer, *[f"--ca-certificate={tmp_path}/ca.crt"] * trust]
            return CliRunner().invoke(main, ["login", *flags], catch_exceptions=False)

        yield login
        server.shutdown()


def test_only_the_token_goes_to_standard_output(login):
    done = login(STARTED, {"error": "authorization_pending"}, {"access_token": "a.b.c", "expires_in": 60})
    assert (done.exit_code, done.stdout) == (0, "a.b.c\n")
    assert "Open https://a/b" in done.stderr and "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        ([{"error": "invalid_client"}], "Give one of `clients` a `group`"),
        ([STARTED, {"error": "access_denied"}], "declined"),
        ([{**STARTED, "expires_in": 0}], "not finished in time"),
        ([STARTED, {"access_token": "a\nb"}], "an unexpected reply"),
        (["<html>"], "the stack's output `issuer`"),
    ],
)
def test_a_failure_says_what_to_do_and_prints_no_token(login, replies, words):
    done = login(*replies)
    assert (done.exit_code, done.stdout) == (2, "") and words in done.stderr


def test_an_unknown_ca_is_refused(login):
    assert "--ca-certificate" in login(trust=False).stderr
