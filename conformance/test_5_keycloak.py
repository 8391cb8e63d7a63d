"""Real Keycloak, run as our pod on the real operator's PostgreSQL, gives the token that the gateway wants."""

import base64

from cryptography import x509

from node_topology import names

from .harness import login, xds
from .harness.stack import eventually

NEW_SECRET = "another-secret-0123456789"


def client_login(stack, outputs, secret):
    form = {"grant_type": "client_credentials", "client_id": outputs["client_id"], "client_secret": secret}
    return login.ask_for_token(stack.cluster, outputs["token_url"], **form)


def admin_login(stack, outputs):
    return login.ask_for_token(
        stack.cluster,
        f"{outputs['keycloak_url']}/realms/master/protocol/openid-connect/token",
        grant_type="password",
        client_id="admin-cli",
        username=outputs["keycloak_admin_username"],
        password=outputs["keycloak_admin_password"],
    )


def accepted_claims(stack):
    """Log in with the stack's outputs, and check the token as the proxy's configuration says to."""
    outputs = stack.outputs()
    status, answer = client_login(stack, outputs, outputs["client_secret"])
    assert status == 200, answer
    proxy = xds.proxy_config(stack.cluster, names.AI_GATEWAY_NAMESPACE, names.AI_GATEWAY)
    provider = proxy.token_provider(proxy.routes[0])
    keys_url = provider["remote_jwks"]["http_uri"]["uri"]
    claims = login.verified_claims(stack.cluster, answer["access_token"], keys_url)
    assert claims["iss"] == provider["issuer"]
    audiences = [claims["aud"]] if isinstance(claims["aud"], str) else claims["aud"]
    assert set(audiences) & set(provider["audiences"])
    return claims


def certificate(stack, namespace, gateway):
    (listener,) = stack.cluster.get(
        f"/apis/gateway.networking.k8s.io/v1/namespaces/{namespace}/gateways/{gateway}"
    )["spec"]["listeners"]
    name = listener["tls"]["certificateRefs"][0]["name"]
    secret = stack.cluster.get(f"/api/v1/namespaces/{namespace}/secrets/{name}")
    return x509.load_pem_x509_certificate(base64.b64decode(secret["data"]["tls.crt"]))


def assert_certificates_cover(stack, domain):
    authority = x509.load_pem_x509_certificate(stack.outputs()["ca_certificate"].encode())
    for host, gateway in (
        (domain, (names.AI_GATEWAY_NAMESPACE, names.AI_GATEWAY)),
        (f"auth.{domain}", (names.GATEWAY_NAMESPACE, names.PLATFORM_GATEWAY)),
    ):
        leaf = certificate(stack, *gateway)
        leaf.verify_directly_issued_by(authority)
        hosts = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        assert host in hosts.get_values_for_type(x509.DNSName)


def test_the_outputs_get_a_token_that_the_gateway_accepts(stack):
    assert accepted_claims(stack)["iss"] == f"https://auth.{stack.config['domain']}/realms/inference"


def test_the_outputs_ca_signed_both_gateways_certificates(stack):
    assert_certificates_cover(stack, stack.config["domain"])


def test_a_wrong_secret_gets_no_token(stack):
    outputs = stack.outputs()
    for secret in ("wrong", "${CLIENT_SECRET}"):  # the second is what the realm's file says
        assert client_login(stack, outputs, secret)[0] == 401


def test_the_outputs_log_the_administrator_in(stack):
    assert admin_login(stack, stack.outputs())[0] == 200


def test_a_new_domain_takes_effect(stack):
    subject = accepted_claims(stack)["sub"]
    stack.up(domain="llm.example.org")
    claims = eventually(lambda: accepted_claims(stack))
    assert claims["iss"] == "https://auth.llm.example.org/realms/inference"
    assert claims["sub"] == subject  # a new pod, and the same realm from the database
    assert_certificates_cover(stack, "llm.example.org")


def test_a_new_client_secret_takes_effect_and_a_new_realm_is_refused(stack):
    outputs, subject = stack.outputs(), accepted_claims(stack)["sub"]
    stack.up(keycloak={"client_secret": NEW_SECRET})
    assert stack.outputs()["client_secret"] == NEW_SECRET
    assert accepted_claims(stack)["sub"] == subject
    assert client_login(stack, outputs, outputs["client_secret"])[0] == 401

    with stack.edited({"keycloak": {"client_secret": NEW_SECRET, "realm": "another"}}):
        refused = stack.pulumi("up", "--yes", "--skip-preview", check=False)
    assert refused.returncode
    assert "keycloak.realm" in refused.stdout
    assert NEW_SECRET not in refused.stdout + refused.stderr
