"""The stand-in charts' pods have the labels of the real charts' pods, on which placement rules select."""

import pytest

pytestmark = pytest.mark.sandbox

NAME, PART, RELEASE = (f"app.kubernetes.io/{key}" for key in ("name", "component", "instance"))
TOOLS = {"controller-tools.k8s.io": "1.0"}
LLM = "llmisvc-controller-manager"


@pytest.mark.parametrize(
    ("namespace", "labels"),
    [
        ("cert-manager", {NAME: "webhook", PART: "webhook", RELEASE: "cert-manager", "app": "webhook"}),
        (
            "kserve",
            {NAME: "kserve-controller-manager", "control-plane": "kserve-controller-manager", **TOOLS},
        ),
        ("kserve", {NAME: LLM, "control-plane": LLM, PART: "controller", RELEASE: "llmisvc", **TOOLS}),
    ],
)
def test_a_controllers_pod_has_the_real_labels(operators, namespace, labels):
    (pod,) = operators.pods(f"{NAME}={labels[NAME]}", 1, namespace)
    del pod["metadata"]["labels"]["pod-template-hash"]
    assert pod["metadata"]["labels"] == labels


def test_the_speaker_is_on_the_hosts_network_and_so_tolerates_a_node_without_one(operators):
    pod = operators.pods(f"{PART}=speaker", 7, "metallb-system")[0]
    assert "node.kubernetes.io/network-unavailable" in {each["key"] for each in pod["spec"]["tolerations"]}
