"""Do the nodes suit the policy: are the classes filled, and will the scheduler follow the preference?"""

from collections import defaultdict
from collections.abc import Iterator

from ..catalog.recognise import identify
from ..errors import Problem, did_you_mean, listed, nearest
from ..kube.objects import labels_of, taints_of, workload_of
from ..kube.taints import CONDITION_TAINTS
from ..names import CLASSES, HOSTNAME_LABEL, PLATFORM
from ..nodes.roles import labelled_class, runs_linux_pods
from ..scheduler import scheduling
from .facts import Facts

_SAMPLING_STARTS = 100  # above this many nodes, the scheduler scores only some of them
_TEMPORARY_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    *CONDITION_TAINTS,
)


def chosen_nodes(facts: Facts) -> Iterator[Problem]:
    if not facts.policy.enabled:
        return
    nodes = {node["metadata"]["name"]: node for node in facts.nodes}
    for name in CLASSES:
        key, choice = f"topology.{name}", facts.settings.topology.of(name).choice
        before = getattr(facts.published, name, None)
        for node in choice.nodes:
            if node not in nodes and before and node in before.nodes:
                yield Problem(
                    f"{key}.nodes",
                    f'"{node}" has left the cluster',
                    "Remove it from the list, unless it will return.",
                    warning=True,
                )
            elif node not in nodes:
                fix = did_you_mean(node, nodes, f"The nodes are {listed(nodes)}.")
                yield Problem(f"{key}.nodes", f'"{node}" is not a node of this cluster', fix)
            elif not runs_linux_pods(nodes[node]):
                yield Problem(
                    f"{key}.nodes",
                    f'"{node}" is a Windows or virtual node, which cannot run these pods',
                    "Remove it from the list.",
                )
        present = [*map(labels_of, facts.nodes), *(pool.labels for pool in facts.settings.topology.pools)]
        if choice.node_selector and not any(map(choice.selects, present)):
            known = before is not None and before.node_selector == choice.node_selector
            yield Problem(
                f"{key}.node_selector",
                f"{dict(choice.node_selector)} matches no node",
                "Compare it with `kubectl get nodes --show-labels`.",
                warning=known or not facts.settings.preflight.check_fit,
            )
    choices = [facts.settings.topology.of(name).choice for name in CLASSES]
    named = {node for choice in choices for node in choice.nodes}
    if both := [n for n in nodes if n not in named and all(c.selects(labels_of(nodes[n])) for c in choices)]:
        found = f"matches {listed(both)}, which topology.platform.node_selector matches too"
        yield Problem(
            "topology.inference.node_selector",
            found,
            "Change the selectors, so that each node matches only one of them.",
        )


def empty_classes(facts: Facts) -> Iterator[Problem]:
    empty = facts.classes.empty
    if not facts.policy.enabled or not empty:
        return
    usable = [node["metadata"]["name"] for node in facts.nodes if runs_linux_pods(node)]
    found = f"no node belongs to the class {' or '.join(empty)}"
    example = usable[0 if empty[0] == PLATFORM else -1] if usable else "NODE"
    choose = f"`pulumi config set --path 'topology.{empty[0]}.nodes[0]' {example}`"
    policy = facts.policy
    if strict := [one for one in facts.every_workload if policy.is_strict(one) or policy.is_bounded(one)]:
        mode = facts.settings.topology.enforcement
        key = "topology.enforcement"
        if mode == "soft":  # so it is an override that is strict
            key, mode = f"topology.overrides.{strict[0].component}.enforcement", "strict"
        fix = f"Choose the class's nodes, as in {choose}" if len(usable) > 1 else "Add a node"
        fix += f", or set {key}: soft."
        yield Problem(key, f"{found}, so {mode} enforcement would leave pods Pending", fix)
    elif len(facts.nodes) > 1:
        fix = f"Choose the class's nodes, as in {choose}, or set topology.{empty[0]}.node_selector."
        yield Problem(
            f"topology.{empty[0]}",
            f"{found}, so no node will be labelled, and pods may run on any node",
            fix,
            warning=True,
        )


def racks(facts: Facts) -> Iterator[Problem]:
    if not (label := facts.settings.topology.rack_label):
        return
    nodes = [node for node in facts.nodes if runs_linux_pods(node)]
    lacking = [node["metadata"]["name"] for node in nodes if label not in labels_of(node)]
    if len(lacking) == len(nodes):
        keys = {key for node in nodes for key in labels_of(node)}
        fix = did_you_mean(label, keys, f"Run `kubectl label node NODE {label}=RACK` for each node.")
        known = facts.published is not None and facts.published.rack_label == label
        coming = any(label in pool.labels for pool in facts.settings.topology.pools)
        yield Problem("topology.rack_label", f"no node has the label {label}", fix, known or coming)
    elif lacking:
        found = f"the label {label} is missing on {listed(lacking)}, so replicas there may share a rack"
        yield Problem("topology.rack_label", found, "Label those nodes.", warning=True)


def platform_taints(facts: Facts) -> Iterator[Problem]:
    tolerations = facts.policy.placement(PLATFORM)["tolerations"]
    tainted = defaultdict(list)
    for node in facts.future_nodes:
        for taint in taints_of(node) if labelled_class(node) == PLATFORM else ():
            if not taint["key"].startswith(_TEMPORARY_TAINTS) and not scheduling.tolerates(
                tolerations, taint
            ):
                tainted[taint["key"], taint["effect"]].append(node["metadata"]["name"])
    for (key, effect), nodes in tainted.items():
        found = f"the taint {key}:{effect} keeps platform pods off {listed(nodes)}"
        yield Problem(
            "topology.platform.tolerations",
            found,
            f"Add the toleration {{key: {key}}} here, or remove the taint.",
            True,
        )


def pinned_hosts(facts: Facts) -> Iterator[Problem]:
    hosts = {node["metadata"]["name"]: labels_of(node).get(HOSTNAME_LABEL, "") for node in facts.nodes}
    for index, model in facts.settings.running.items():
        if model.node and model.node not in hosts.values():
            close = hosts.get(model.node) or nearest(model.node, hosts.values())
            fix = f"Did you mean {close}?" if close else f"The hosts are {listed(hosts.values())}."
            spec = (facts.live(model) or {}).get("spec", {})
            pinned = (spec.get("template") or spec.get("predictor") or {}).get("nodeSelector", {})
            found = f'no node has the {HOSTNAME_LABEL} "{model.node}"'
            yield Problem(
                f"models[{index}].node", found, fix, warning=pinned.get(HOSTNAME_LABEL) == model.node
            )


def weak_preference(facts: Facts) -> Iterator[Problem]:
    policy, topology = facts.policy, facts.settings.topology
    if not policy.enabled or facts.classes.empty:
        return
    if policy.high_availability and not policy.layout.several_platform_nodes:
        found = "there is only one platform node, so all replicas will run on it and fail with it"
        yield Problem(
            "high_availability", found, "List a second node in topology.platform.nodes.", warning=True
        )
    if topology.enforcement in ("strict", "dedicated"):
        return
    if topology.enforcement == "soft" and len(facts.nodes) > _SAMPLING_STARTS:
        found = (
            f"with {len(facts.nodes)} nodes the scheduler scores only a sample of them, "
            "so platform pods will often land on other nodes"
        )
        fix = "Set it to bounded, under which the scheduler scores every node that they may use."
        yield Problem("topology.enforcement", found, fix, warning=True)
    soft = {
        f"overrides.{name}": one for name, one in topology.overrides.items() if one.enforcement != "strict"
    }
    for key, rules in (("platform", topology.platform), *soft.items()):
        if any(spread.max_skew < 3 for spread in rules.spread):
            found = (
                "a max_skew below 3 can outweigh the node affinity, and put pods on nodes of the other class"
            )
            fix = "Set max_skew to 3 or more, or set topology.enforcement: strict."
            yield Problem(f"topology.{key}.spread", found, fix, warning=True)


def shut_out(facts: Facts) -> Iterator[Problem]:
    """Other people's workloads on the nodes that are about to be tainted."""
    new = {}
    for old, future in zip(facts.nodes, facts.future_nodes, strict=True):
        hard = (taint for taint in taints_of(future) if taint["effect"] != "PreferNoSchedule")
        if added := [taint for taint in hard if taint not in taints_of(old)]:
            new[old["metadata"]["name"]] = added
    if not new:
        return
    ours = {one.component for one in facts.every_workload}
    releases = {chart.name for chart in facts.settings.workloads} | (ours & {"metallb"})  # its speakers
    affected = defaultdict(set)
    for pod in facts.pods:
        identity, release = identify(pod), labels_of(pod).get("app.kubernetes.io/instance")
        if (identity and identity.component in ours) or release in releases:
            continue
        for taint in new.get(pod["spec"]["nodeName"], ()):
            if not scheduling.tolerates(pod["spec"].get("tolerations"), taint):
                kind, name = workload_of(pod)
                affected[taint["key"], taint["effect"]].add(f"{kind} {pod['metadata']['namespace']}/{name}")
    for (key, effect), owners in affected.items():
        fate = (
            "evict these workloads"
            if effect == "NoExecute"
            else "keep these workloads off their nodes once their pods restart"
        )
        found = f"the new taint {key}:{effect} will {fate}: {listed(sorted(owners), 50)}"
        yield Problem(
            "topology",
            found,
            f"Add a toleration for {key} to those that must stay on these nodes.",
            warning=True,
        )
