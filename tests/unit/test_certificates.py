"""The dates of a certificate chain that the user brings."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from node_topology.preflight import credentials
from node_topology.settings import load

KEY = ec.generate_private_key(ec.SECP256R1())
PEM = serialization.Encoding.PEM


def certificate(start, end):
    name, now = x509.Name.from_rfc4514_string("CN=Example"), datetime.now(UTC)
    dates = (now + timedelta(days=days) for days in (start, end))
    hosts = x509.SubjectAlternativeName(map(x509.DNSName, ("ai.internal", "auth.ai.internal")))
    builder = x509.CertificateBuilder(name, name, KEY.public_key(), 1, *dates).add_extension(hosts, True)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(PEM).decode()


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([(-1, 89), (-1800, 900)], []),
        ([(-1, 89), (-1800, -20)], [('certificate 2 of 2, "CN=Example", expired on', False)]),
        ([(-90, -1)], [('certificate 1 of 1, "CN=Example", expired on', False)]),
        ([(1, 90), (-1800, 900)], [('certificate 1 of 2, "CN=Example", is not valid before', False)]),
        ([(-1, 89), (-1800, 3)], [('certificate 2 of 2, "CN=Example", expires on', True)]),
    ],
)
def test_every_certificate_of_a_chain_must_be_within_its_dates(days, expected):
    key = KEY.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    tls = {"certificate": "".join(certificate(*one) for one in days), "key": key}
    found = credentials.certificate(SimpleNamespace(settings=load({"tls": tls})))
    assert [(one.found.rsplit(" ", 3)[0], one.warning) for one in found] == expected
