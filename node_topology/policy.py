"""TopologyPolicy: the only place where a placement rule is written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar, cast

from .catalog.entry import COMPONENT_LABEL, Workload
from .errors import Problem, ProblemsError
from .kube.objects import pruned
from .names import (
    CLASS_LABEL,
    CLASSES,
    CONTROL_PLANE_LABEL,
    FALLBACK_LABEL,
    GROUP_LABEL,
    HOSTNAME_LABEL,
    INFERENCE,
    INFERENCE_LABEL,
    LLM_NAMESPACE,
    NO_PLACE,
    OS_LABEL,
    PLACE_PREFIX,
    PLATFORM,
    PREDICTOR_LABEL,
    PREDICTOR_NAMESPACE,
    PROJECT,
    ZONE_LABEL,
    Json,
    NodeClass,
)
from .nodes.published import Kept, Layout, PublishedPolicy
from .nodes.roles import ROLE_TAINTS, SPOT_VALUES, is_spot
from .scheduler import terms
from .settings import Settings, Topology
from .settings.rules import PodAffinity, PodTerm, PreferredPodTerm, Rules, Spread
from .settings.topology import Override

_Keyed = TypeVar("_Keyed", bound=PodTerm | Spread)

UNSUPPORTED_FIELD = "unsupported-field"
_DEDICATED_TAINT: Json = {"key": CLASS_LABEL, "value": INFERENCE, "effect": "NoSchedule"}
_WEIGHT_PER_GPU = 14
"""The most at which a node of eight GPUs that holds a model's own replica still scores below an empty one."""


def _serving_pods() -> list[Json]:
    """Terms for the node of any model's pod. Only those with GPUs carry them, but no label singles those out.

    KServe would put a label of ours into a Deployment's selector, which cannot change while the model runs.
    """
    llm = [
        terms.expression("app.kubernetes.io/part-of", "In", "llminferenceservice"),
        terms.expression(COMPONENT_LABEL, "NotIn", "llminferenceservice-router-scheduler"),
    ]
    kinds = {LLM_NAMESPACE: llm, PREDICTOR_NAMESPACE: [terms.expression(PREDICTOR_LABEL, "Exists")]}
    return [
        {"labelSelector": {"matchExpressions": one}, "namespaces": [namespace], "topologyKey": HOSTNAME_LABEL}
        for namespace, one in kinds.items()
    ]


@dataclass(frozen=True)
class TopologyPolicy:
    """A pure value, handed to every component. With no arguments it is the reference policy."""

    enabled: bool = True
    topology: Topology = field(default_factory=Topology)
    high_availability: bool = False
    layout: Layout = field(default_factory=Layout)
    kept: Mapping[str, Kept] = field(default_factory=dict)
    """By model, where preflight has found room for whole copies. It changes nodes' labels, and never a pod."""

    def __post_init__(self) -> None:
        kinds = {"enabled": bool, "topology": Topology, "high_availability": bool, "layout": Layout}
        for name, kind in kinds.items():
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(
                    f"TopologyPolicy's `{name}` must be a {kind.__name__}, not a {type(value).__name__}. "
                    "Pass arguments by name, as in TopologyPolicy(topology=Topology(...))."
                )

    @classmethod
    def from_settings(cls, settings: Settings, layout: Layout | None = None) -> Self:
        return cls(
            settings.node_topology_enabled, settings.topology, settings.high_availability, layout or Layout()
        )

    def placement(self, workload: Workload | NodeClass) -> Json:
        """The fields of a pod spec that place a workload, or any pod of a class. Unset ones are absent."""
        if isinstance(workload, str):
            if workload not in CLASSES:
                raise ProblemsError(
                    [Problem("class", f'"{workload}" is not a node class', "Use platform or inference.")]
                )
            workload = Workload("", workload)
        if errors := [problem for problem in self.problems(workload) if not problem.warning]:
            raise ProblemsError(errors)
        fields: Json = {"nodeSelector": {OS_LABEL: "linux"}, "tolerations": self._tolerations(workload)}
        if workload.kind != "DaemonSet":
            fields["nodeSelector"] |= self._node_selector(workload)
            fields["affinity"] = self._affinity(workload)
            fields["topologySpreadConstraints"] = self._spread(workload)
        if "priority_class" not in workload.lacks:
            fields["priorityClassName"] = self._priority_class(workload)
        return pruned(fields)

    def replicas(self, workload: Workload) -> int:
        return workload.replicas or (2 if self.high_availability and workload.scalable else 1)

    def rollout(self, workload: Workload) -> Json | None:
        """A Deployment's strategy. A surge pod that finds no room on its class's nodes would stay off them."""
        if self.replicas(workload) == 1:
            return None
        return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}

    def is_strict(self, workload: Workload) -> bool:
        """Whether the workload may run only on its class's nodes."""
        if asked := self._override(workload).enforcement:
            return self.enabled and asked == "strict"
        # The database's volume may be tied to a node of the other class.
        strict = self.topology.enforcement in ("strict", "dedicated")
        return self.enabled and strict and workload.kind != "Database"

    def is_bounded(self, workload: Workload) -> bool:
        """Whether the workload may run only on platform nodes and on the fallback nodes."""
        if self._override(workload).enforcement or (
            workload.kind == "Database" and self.layout.database_outside
        ):
            return False
        return self.enabled and self.topology.enforcement == "bounded" and workload.node_class == PLATFORM

    def node_marks(self) -> dict[NodeClass, Json]:
        """The `labels` and `taints` of each class's nodes."""
        if not self.enabled:
            return {}
        marks: dict[NodeClass, Json] = {
            name: {
                "labels": {CLASS_LABEL: name, **self.topology.of(name).labels},
                "taints": [pruned(taint.model_dump()) for taint in self.topology.of(name).taints],
            }
            for name in CLASSES
        }
        if self._models_need_more_weight:
            marks[INFERENCE]["labels"][INFERENCE_LABEL] = "true"
        if self.topology.enforcement == "dedicated":
            marks[INFERENCE]["taints"].append(dict(_DEDICATED_TAINT))
        return marks

    def priority_classes(self) -> dict[NodeClass, Json]:
        """Each class's PriorityClass. Its fields cannot change, so its name holds them."""
        priority = self.topology.priority
        return {
            name: {
                "name": f"{PROJECT}-{name}-{getattr(priority, name)}{'-preempting' * priority.preempt}",
                "value": getattr(priority, name),
                "preemptionPolicy": "PreemptLowerPriority" if priority.preempt else "Never",
            }
            for name in CLASSES
            if priority.enabled
        }

    def published(self) -> PublishedPolicy:
        topology = self.topology
        return PublishedPolicy(
            self.enabled,
            topology.enforcement,
            topology.platform.choice,
            topology.inference.choice,
            self.high_availability,
            self.layout,
            topology.rack_label,
            tuple(pool.published for pool in topology.pools),
            self.kept,
        )

    def problems(self, workload: Workload) -> Iterator[Problem]:
        """What the config asks of this workload that cannot be had, or that works against the class."""
        if workload.kind in ("Job", "DaemonSet"):
            return
        rules, override = self.topology.of(workload.node_class), self._override(workload)
        class_key, own_key = f"topology.{workload.node_class}", f"topology.overrides.{workload.component}"
        for name in workload.lacks:
            what = "topology spread constraints" if name == "spread" else "a priority class"
            found = f"the Helm chart of {workload.component} cannot set {what}"
            others = f"{found}, so the setting applies only to the other components"
            if getattr(override, name):
                yield Problem(f"{own_key}.{name}", found, "Remove this key.", code=UNSUPPORTED_FIELD)
            elif getattr(rules, name):
                yield Problem(f"{class_key}.{name}", others, warning=True, code=UNSUPPORTED_FIELD)
            elif name == "priority_class" and self.topology.priority.enabled:
                yield Problem("topology.priority", others, warning=True, code=UNSUPPORTED_FIELD)
        if override.spread and not workload.labels:
            found = f"a spread counts pods by their labels, and those of {workload.component} are not known"
            fix = "Add match_labels to each entry of that workload's `paths`."
            yield Problem(f"{own_key}.spread", found, fix)
        wanted = dict(rules.pod_node_selector)
        for key, value in (
            *override.node_selector.items(),
            *self._pool_labels(workload),
            *workload.pins.items(),
        ):
            if wanted.setdefault(key, value) != value:
                found = (
                    f"the node label {key} must be both {wanted[key]} and {value}, so no node can run the pod"
                )
                fix = (
                    f"Ask for the same value here, in {class_key}.pod_node_selector and in the model's keys."
                )
                yield Problem(f"{own_key}.node_selector", found, fix)

    def _override(self, workload: Workload) -> Override:
        return self.topology.overrides.get(workload.component) or Override()

    def _layers(self, workload: Workload) -> tuple[Rules, Rules]:
        return self.topology.of(workload.node_class), self._override(workload)

    def _exists(self, label: str) -> bool:
        """False for a label that only the policy sets, while the policy is off."""
        return self.enabled or all(label not in self.topology.of(name).labels for name in CLASSES)

    def _pool_labels(self, workload: Workload) -> list[tuple[str, str]]:
        pool = self.topology.pool(workload.pool)
        return list(pool.labels.items()) if pool else []

    def _packs(self, workload: Workload) -> bool:
        return self.topology.pack_gpus and workload.gpus > 0

    @property
    def _models_need_more_weight(self) -> bool:
        """Whether the rules between models' pods could otherwise outweigh their preference for the class."""
        topology = self.topology
        asked = topology.pack_gpus or topology.rack_label is not None
        return self.enabled and asked and self.layout.platform_open_to_models

    def _node_selector(self, workload: Workload) -> dict[str, str]:
        wanted = (
            self.topology.of(workload.node_class).pod_node_selector | self._override(workload).node_selector
        )
        pins = dict(self._pool_labels(workload)) | dict(workload.pins)
        return {key: value for key, value in wanted.items() if self._exists(key)} | pins

    def _tolerations(self, workload: Workload) -> list[Json]:
        # A DaemonSet serves both classes, and the database may have spilled to where its volume now is.
        reach = CLASSES if workload.kind in ("DaemonSet", "Database") else (workload.node_class,)
        keys = [*(ROLE_TAINTS if PLATFORM in reach else ()), *workload.device_taints]
        keys += [taint.key for name in reach for taint in self.topology.of(name).taints]
        if pool := self.topology.pool(workload.pool):
            keys += [taint.key for taint in pool.taints]
        found: list[Json] = [{"key": key, "operator": "Exists"} for key in keys]
        if self.enabled and self.topology.enforcement == "dedicated" and INFERENCE in reach:
            found.append({"operator": "Equal", **_DEDICATED_TAINT})
        layers = [
            *map(self.topology.of, CLASSES if workload.kind == "DaemonSet" else ()),
            *self._layers(workload),
        ]
        found += [terms.toleration(entry) for rules in layers for entry in rules.tolerations]
        return [entry for index, entry in enumerate(found) if entry not in found[:index]]

    def _affinity(self, workload: Workload) -> Json:
        layers = self._layers(workload)
        away = [rules.pod_anti_affinity for rules in layers]
        away += [
            PodAffinity(preferred=(PreferredPodTerm(weight=100, topology_key=key),))
            for key in self._apart(workload)
        ]
        near = self._pod_affinity([rules.pod_affinity for rules in layers], workload)
        apart = self._pod_affinity(away, workload)
        if self._packs(workload):
            # The scheduler adds up the terms of the pods that a node holds, so the fullest node draws most.
            weight = min(100, _WEIGHT_PER_GPU * workload.gpus)
            near[terms.PREFERRED] += [{"weight": weight, "podAffinityTerm": one} for one in _serving_pods()]
        if copy := workload.copy:
            place = PLACE_PREFIX + workload.component
            first = {"labelSelector": copy.first, "topologyKey": self.topology.label_of(copy.within)}
            if copy.role == "leader":  # each place has room for one copy
                apart[terms.REQUIRED].append(first | {"topologyKey": place})
            elif copy.role == "worker":
                leader = first | {"matchLabelKeys": [GROUP_LABEL]}
                near[terms.REQUIRED].append(leader)
                near[terms.PREFERRED].append(
                    {"weight": 100, "podAffinityTerm": leader | {"topologyKey": place}}
                )
            else:
                near[terms.REQUIRED].append(first)
        nodes = self._node_affinity(workload) if self.enabled else None
        return pruned({"nodeAffinity": nodes, "podAffinity": pruned(near), "podAntiAffinity": pruned(apart)})

    def _apart(self, workload: Workload) -> list[str]:
        """The topology keys by which replicas prefer to differ.

        Such a term outweighs the node affinity, so it is set only where it cannot push a pod off its class's nodes.
        """
        layout, racks = self.layout, [self.topology.rack_label] if self.topology.rack_label else []
        if workload.node_class == INFERENCE:
            if workload.follows or workload.kind == "Job":
                return []
            if racks or self._packs(workload) or self._models_need_more_weight:
                return [HOSTNAME_LABEL, *racks]
            safe = not self.enabled or self.is_strict(workload) or not layout.platform_open_to_models
            return (
                [HOSTNAME_LABEL] if self.high_availability and safe and workload.kind == "Deployment" else []
            )
        if self.replicas(workload) == 1:
            return []
        # The database's operator keeps its instances on different hosts itself.
        hosts = workload.kind != "Database" and (layout.several_platform_nodes or not self.enabled)
        wider = racks * layout.several_platform_racks + [ZONE_LABEL] * layout.several_platform_zones
        return [HOSTNAME_LABEL] * hosts + list(dict.fromkeys(wider))

    def _node_affinity(self, workload: Workload) -> Json:
        def of_class() -> list[Json]:
            return [terms.expression(CLASS_LABEL, "In", workload.node_class)]

        preferred = [terms.preference(100, of_class())]
        if workload.node_class == INFERENCE:
            worker = [terms.expression(CONTROL_PLANE_LABEL, "DoesNotExist")]
            if self.layout.platform_outside_control_plane:  # such a node would collect this term's points
                worker.append(terms.expression(CLASS_LABEL, "NotIn", PLATFORM))
            preferred.append(terms.preference(90, worker))
        elif lasting := self._not_spot():
            # Scores are relative to the best node that has room, so this decides once no platform node has.
            preferred.append(terms.preference(1, lasting))
        required = [[of_class()]] if self.is_strict(workload) else []
        if workload.copy and workload.copy.role != "worker":
            domain = terms.expression(self.topology.label_of(workload.copy.within), "Exists")
            required.append(
                [[domain, terms.expression(PLACE_PREFIX + workload.component, "NotIn", NO_PLACE)]]
            )
        if self.is_bounded(workload):
            required.append([of_class(), [terms.expression(FALLBACK_LABEL, "Exists")]])
        for own in (rules.node_affinity for rules in self._layers(workload)):
            preferred += [
                terms.preference(term.weight, terms.expressions(term.match_expressions))
                for term in own.preferred
            ]
            if own.required:
                required.append([terms.expressions(term.match_expressions) for term in own.required])
        return pruned({terms.REQUIRED: terms.all_of(required), terms.PREFERRED: preferred})

    def _not_spot(self) -> list[Json]:
        """Nothing, where there are no spot nodes."""
        pools = [pool for pool in self.topology.pools if pool.is_spot]
        if not (pools or self.layout.spot_nodes):
            return []
        pairs = list(SPOT_VALUES)
        for pool in (pool for pool in pools if not is_spot(pool.labels)):
            # Other nodes share a pool's zone and architecture.
            own = [pair for pair in pool.labels.items() if "kubernetes.io/" not in pair[0]]
            pairs += sorted(own or pool.labels.items())
        return [terms.expression(key, "NotIn", value) for key, value in dict.fromkeys(pairs)]

    def _keyed(self, entries: Iterable[_Keyed]) -> Iterator[_Keyed]:
        """The entries with `rack` spelt as its label, and without those whose label no node can have."""
        for entry in entries:
            if self._exists(label := self.topology.label_of(entry.topology_key)):
                yield cast(_Keyed, entry.model_copy(update={"topology_key": label}))

    def _pod_affinity(self, layers: list[PodAffinity], workload: Workload) -> Json:
        required = [
            term
            for layer in layers
            for entry in self._keyed(layer.required)
            if (term := terms.pod_term(entry, workload))
        ]
        preferred = [
            {"weight": entry.weight, "podAffinityTerm": term}
            for layer in layers
            for entry in self._keyed(layer.preferred)
            if (term := terms.pod_term(entry, workload))
        ]
        return {terms.REQUIRED: required, terms.PREFERRED: preferred}

    def _spread(self, workload: Workload) -> list[Json]:
        if "spread" in workload.lacks or not workload.labels:
            return []
        latest = {
            (s.topology_key, s.when_unsatisfiable): s
            for rules in self._layers(workload)
            for s in self._keyed(rules.spread)
        }
        found = [terms.spread(entry, workload) for entry in latest.values()]
        if workload.node_class == INFERENCE and self._models_need_more_weight:
            # It counts no pods. A node that lacks its key gets none of the 200 points of spreading, which is
            # as much as pod affinity can give, so the preference for the class decides again.
            found.append(
                {"maxSkew": 1, "topologyKey": INFERENCE_LABEL, "whenUnsatisfiable": "ScheduleAnyway"}
            )
        return found

    def _priority_class(self, workload: Workload) -> str | None:
        rules, override = self._layers(workload)
        ours: str | None = self.priority_classes().get(workload.node_class, {}).get("name")
        return override.priority_class or rules.priority_class or ours
