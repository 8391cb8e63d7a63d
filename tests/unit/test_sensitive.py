import pytest

from node_topology.settings.base import SecretText
from node_topology.settings.sensitive import sensitivity, with_process_values_masked, with_secrets_marked


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (("models", 0, "hf_token"), "secret"),
        (("models", 0, "hfToken"), "secret"),
        (("models", 0, "s3", "secret_access_key"), "secret"),
        (("keycloak", "client_secret"), "secret"),
        (("tls", "key"), "secret"),
        (("tls", "certificate"), "pem"),
        (("kserve", "llm_values", "a", 3), "helm-values"),
        (("workloads", 1, "values"), "helm-values"),
        (("models", 0, "env", "TOKEN"), "process"),
        (("models", 0, "args", 2), "process"),
        (("models", 0, "name"), None),
        (("topology", "platform", "labels", "env"), None),
        (("topology", "platform", "taints", 0, "key"), None),
        (("topology", "overrides", "env", "node_selector", "env"), None),
        (("topology", "platform", "node_affinity", "required", 0, "match_expressions", 0, "values"), None),
    ],
)
def test_a_field_is_sensitive_by_its_place_and_not_by_its_name(path, expected):
    assert sensitivity(path) == expected


CONFIG = {
    "topology": {"platform": {"node_selector": {"env": "prod"}}},
    "models": [{"name": "m", "env": {"name": "a", "value": "b"}, "args": ["--key=c"]}],
    "lws": {
        "values": {
            "podLabels": {"env": "stage"},
            "pods": [{"extraEnv": [{"name": "TOKEN", "value": "d"}]}],
            "replicas": 2,
        }
    },
}


SECURE = {"secure": "v1:abc"}


@pytest.mark.parametrize(
    ("written", "secret"),
    [
        ([{"env": {"A": "same", "B": SECURE}, "args": ["--x", SECURE]}], [False, True, False, True]),
        ([{"env": {"A": "same", "B": "same"}, "args": ["--x", "y"], "hf_token": SECURE}], [False] * 4),
        ([{"env": {"A": "same", "B": "of another file"}}], [False, True, True, True]),
        (SECURE, [True] * 4),
        (None, [True] * 4),
    ],
)
def test_a_value_is_secret_unless_the_stacks_file_has_it_in_plain_text_at_its_path(written, secret):
    given = [{"name": "same", "env": {"A": "same", "B": "same"}, "args": ["--x", "y"]}]
    (model,) = with_secrets_marked(given, written, ("models",))
    assert [isinstance(one, SecretText) for one in (*model["env"].values(), *model["args"])] == secret
    assert [model] == given and not isinstance(model["name"], SecretText)


def test_masking_keeps_labels_named_env():
    assert with_process_values_masked(CONFIG, lambda text: "*") == {
        "topology": CONFIG["topology"],
        "models": [{"name": "m", "env": {"name": "*", "value": "*"}, "args": ["*"]}],
        "lws": {
            "values": {
                "podLabels": {"env": "stage"},
                "pods": [{"extraEnv": [{"name": "TOKEN", "value": "*"}]}],
                "replicas": 2,
            }
        },
    }
