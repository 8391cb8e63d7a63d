"""Which pods this `up` will create. Only they are checked: what already runs cannot fail it."""

from ..kube.objects import annotations_of
from ..names import Json
from ..records.inventory import Item
from ..serving import model_pods
from ..serving.model_pods import FINGERPRINT_ANNOTATION, Pods
from ..settings import Model
from .facts import Facts


def platform_changes(facts: Facts) -> bool:
    return facts.platform_fingerprint != facts.record.fingerprint


def model_changes(facts: Facts, model: Model) -> bool:
    """Whether its pods are new or will be replaced."""
    live = facts.live(model)
    return not live or fingerprint(live) != model_pods.fingerprint(model, facts.serving_pods[model.name])


def models_with_new_pods(facts: Facts) -> list[Model]:
    """Those that change, and those that gain replicas."""
    return [m for m in facts.settings.running.values() if model_changes(facts, m) or _grows(m, facts.live(m))]


def new_pods(facts: Facts) -> list[Pods]:
    models = [pods for model in models_with_new_pods(facts) for pods in facts.serving_pods[model.name]]
    return [*(facts.platform_pods if platform_changes(facts) else ()), *models]


def config_key(facts: Facts, component: str) -> str:
    """Where the config has a model, or else the platform's placement."""
    keys = {model.name: f"models[{index}]" for index, model in facts.settings.running.items()}
    return keys.get(component, "topology.platform")


def fingerprint(live: Json) -> str | None:
    """None for a model that this program did not make."""
    return annotations_of(live).get(FINGERPRINT_ANNOTATION)


def is_own(facts: Facts, live: Json) -> bool:
    """Another program's model may look like one of this stack's."""
    item, known = Item.of(live), facts.inventory
    listed = not known.items or item.key in {*known.items, *known.attempted} or facts.state.holds(item)
    return bool(fingerprint(live)) and listed


def live_replicas(live: Json, path: str) -> int:
    """Of the stage of a model's resource that has the pods at `path`."""
    spec = live["spec"].get("prefill", {}) if path.startswith("prefill.") else live["spec"]
    return int(spec.get("replicas") or spec.get("predictor", {}).get("minReplicas") or 1)


def _grows(model: Model, live: Json | None) -> bool:
    if not live or (model.is_llm and model.autoscale):
        return False
    more_prefill = model.prefill is not None and model.prefill.replicas > live_replicas(live, "prefill.")
    return model.replicas > live_replicas(live, "") or more_prefill
