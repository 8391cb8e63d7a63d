"""People log in at their company, which is a second realm. The file leaves the config as it found it."""

import html
import re
import time

import pytest

from node_topology.check.login import Realm, log_in

from ..harness import gateway, users
from ..harness.models import chat
from ..harness.waiting import eventually

CHAT, EMBEDDINGS, EMBED = "/v1/chat/completions", "/v1/embeddings", {"model": "plain", "input": "Hello"}
SECRET, PASSWORD = 'the "company\'s" $ecret {1}', "a-password"
PEOPLE = {"ada": ["ML Research"], "bob": [], "eve": ["ML Research", "search"], "joe": ["ML Research"]}
CLIENTS = [
    {"name": "research", "group": "ML Research", "models": ["qwen"], "tokens_per_hour": 100_000},
    {"name": "searchers", "group": "search", "models": ["plain"]},
]


def company(redirect):
    groups = {"claim.name": "teams", "full.path": "false", "id.token.claim": "true"}
    mapper = {"name": "teams", "protocol": "openid-connect", "protocolMapper": "oidc-group-membership-mapper"}
    client = {"clientId": "platform", "secret": SECRET, "redirectUris": [redirect]}
    person = {"enabled": True, "lastName": "Doe", "credentials": [{"type": "password", "value": PASSWORD}]}
    return {
        "realm": "company",
        "enabled": True,
        "groups": [{"name": "ML Research"}, {"name": "search"}],
        "clients": [{**client, "protocolMappers": [{**mapper, "config": groups}]}],
        "users": [
            {**person, "username": name, "firstName": name, "email": f"{name}@example.com", "groups": of}
            for name, of in PEOPLE.items()
        ],
    }


@pytest.fixture(scope="module")
def provider(platform):
    stack, base = platform.stack, platform.outputs["keycloak_url"]
    before = {key: stack.config[key] for key in ("clients", "keycloak")}
    redirect = f"{base}/realms/inference/broker/corp/endpoint"
    users.as_admin(platform, "POST", "realms", company(redirect))
    gateway.resolve_login_in_pods(platform)
    provider = {
        "name": "corp",
        "issuer": f"{base}/realms/company",
        "client_id": "platform",
        "client_secret": SECRET,
        "groups_claim": "teams",
        "ca_certificate": platform.outputs["ca_certificate"],
    }
    # With the admin console, the gateway publishes every realm.
    keycloak = {"admin_console": True, "identity_providers": [provider]}
    stack.up(clients=[*before["clients"], *CLIENTS], keycloak=keycloak)
    assert stack.outputs()["redirect_uris"] == {"corp": redirect}
    yield provider
    stack.up(**before)
    assert users.as_admin(platform, "GET", "realms/inference/identity-provider/instances").json() == []


def token_of(platform, name, *, at_the_company=True):
    """What `node-topology login` does, with a browser that follows its link."""

    def browse(instruction):
        def submit(page, **form):
            action = html.unescape(re.search(r'<form[^>]* action="([^"]+)"', page.text)[1])
            return browser.post(page.url.join(action), data=form)

        with platform.client() as browser:
            browser.follow_redirects = True
            page = browser.get(re.search(r"https://\S+", instruction)[0])
            if at_the_company:
                link = html.unescape(re.search(r'href="([^"]*/broker/corp/login[^"]*)"', page.text)[1])
                page = browser.get(page.url.join(link))
            page = submit(page, username=name, password=PASSWORD)
            submit(page, code=re.search(r'name="code" value="([^"]+)"', page.text)[1], accept="Yes")

    outputs = platform.stack.outputs()
    token, seconds = log_in(
        Realm(outputs["issuer"], outputs["keycloak_address"], outputs["ca_certificate"]), browse
    )
    assert seconds == pytest.approx(8 * 3600, abs=60)
    return token


def statuses(platform, token):
    calls = ((CHAT, chat("qwen", 1)), (EMBEDDINGS, EMBED), ("/v1/models", None))
    return [platform.call(path, body, token=token).status_code for path, body in calls]


def user(platform, realm, name):
    (found,) = users.as_admin(platform, "GET", f"realms/{realm}/users?username={name}&exact=true").json()
    return f"realms/{realm}/users/{found['id']}"


def test_a_person_gets_the_groups_models_and_budget_and_is_named_in_the_log(platform, provider):
    token, agent = token_of(platform, "ada"), f"person-{time.time()}"
    assert statuses(platform, token) == [200, 403, 200]
    answer = platform.call(CHAT, chat("qwen"), token=token, headers={"user-agent": agent})
    assert answer.headers["x-ratelimit-limit"].startswith("100000")
    line = gateway.logged(platform, agent)
    assert (line["client"], line["user"]) == ("research", "ada")


def test_someone_in_no_group_gets_403_and_someone_in_two_gets_both_lists(platform, provider):
    assert statuses(platform, token_of(platform, "bob")) == [403, 403, 403]
    assert statuses(platform, token_of(platform, "eve")) == [200, 200, 200]


def test_a_password_in_keycloak_does_not_stand_for_the_company_and_a_group_ends_with_the_next_login(
    platform, provider
):
    assert statuses(platform, token_of(platform, "joe"))[0] == 200
    password = {"type": "password", "value": PASSWORD}
    users.as_admin(platform, "PUT", f"{user(platform, 'inference', 'joe')}/reset-password", password)
    assert statuses(platform, token_of(platform, "joe", at_the_company=False)) == [403, 403, 403]
    at_work = user(platform, "company", "joe")
    (group,) = users.as_admin(platform, "GET", f"{at_work}/groups").json()
    users.as_admin(platform, "DELETE", f"{at_work}/groups/{group['id']}")
    assert statuses(platform, token_of(platform, "joe")) == [403, 403, 403]


def test_a_group_in_keycloak_itself_counts_too(platform, provider):
    users.as_admin(platform, "POST", "realms/inference/groups", {"name": "search"})
    (local,) = [one for one in company("")["users"] if one["username"] == "bob"]
    local |= {"username": "guest", "email": "guest@example.com", "groups": ["search"]}
    users.as_admin(platform, "POST", "realms/inference/users", local)
    assert statuses(platform, token_of(platform, "guest", at_the_company=False)) == [403, 200, 200]


def test_a_changed_provider_keeps_its_people_and_a_new_signing_key_ends_every_token(platform, provider):
    before, stack = token_of(platform, "ada"), platform.stack
    changed = {"identity_providers": [{**provider, "scopes": ["phone"]}], "signing_key_version": 2}
    stack.up(keycloak=stack.config["keycloak"] | changed)

    def ended():
        assert statuses(platform, before) == [401, 401, 401]

    eventually(ended, 330)  # the gateway fetches Keycloak's keys every five minutes
    assert statuses(platform, token_of(platform, "ada")) == [200, 403, 200]
    platform.connect(platform.outputs)  # its token has ended too
    assert statuses(platform, platform.new_token()) == [200, 200, 200]
