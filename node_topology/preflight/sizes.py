"""Sizes each new or changed model from the hub.

What the hub said is kept in an annotation of the model's resource. So an unchanged model costs no request, and
its pods stay as they are whether or not the hub can be reached. Until the hub has given a size, every run asks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import Problem, listed
from ..kube.objects import annotations_of, digest, is_ready
from ..names import Json
from ..policy import TopologyPolicy
from ..serving import cache, fit, hardware, hub, model_pods
from ..serving.model_pods import FINGERPRINT_ANNOTATION, SIZE_ANNOTATION
from ..serving.size import Size
from ..serving.weights import FORMAT, Weights
from ..settings import Model, Settings

_SIZED_KEYS = {
    *("model", "memory", "gpus", "mig", "gpu_product", "node", "tensor_parallel", "max_model_len", "disk"),
    *("prefill", "args", "env", "hf_token", "adapters"),
}


@dataclass
class Sizes:
    by_model: dict[str, Size] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def size_models(
    settings: Settings,
    live: Callable[[Model], Json | None],
    nodes: Iterable[Json],
    policy: TopologyPolicy | None = None,
) -> Sizes:
    policy, every = policy or TopologyPolicy.from_settings(settings), list(nodes)
    models = [
        _Sizing(f"models[{index}]", model, live(model) or {"metadata": {}}, settings, policy, every)
        for index, model in settings.running.items()
    ]
    answers = hub.ask([one.at_cached_commit for one in models if one.asks])
    sizes, unchecked = Sizes(), defaultdict(list)
    for one in models:
        name = one.model.name
        sizes.by_model[name] = one.size(answers.get(name))
        sizes.problems += () if one.keeps_pods else hardware.unsuited(one.key, one.model, one.nodes)
        if name in answers:
            found = one.problems(answers[name])
            sizes.problems += found
            if all(problem.warning for problem in found) and (why := one.unchecked(answers[name])):
                unchecked[why].append(name)
    if unchecked:
        reasons = "; ".join(f"for {listed(names)}, {why}" for why, names in unchecked.items())
        fix = "Check memory, disk and max_model_len yourself. preflight.check_size: false turns sizing off."
        sizes.problems.append(Problem("models", f"not every size was checked: {reasons}", fix, True))
    return sizes


@dataclass(frozen=True)
class _Sizing:
    key: str
    model: Model
    live: Json
    """Its resource in the cluster, which is empty for a new model."""
    settings: Settings
    policy: TopologyPolicy
    every_node: list[Json]

    @cached_property
    def stored(self) -> Size | None:
        size = Size.read(annotations_of(self.live).get(SIZE_ANNOTATION, ""))
        return size if size and size.source == self.model.model else None

    @property
    def known(self) -> Weights | None:
        return self.stored.weights if self.stored else None

    @cached_property
    def nodes(self) -> list[Json]:
        (workload, _), *_ = model_pods.workloads(self.model).values()
        return hardware.allowed(self.policy.placement(workload), self.every_node)

    @cached_property
    def keeps_pods(self) -> bool:
        """Whether its pods would stay as they are with the stored size."""
        if not self.stored:
            return False
        settings, model = self.settings, self.model
        pods = model_pods.serving(
            model, self.policy, settings.images, settings.gateways, self.stored, settings.cluster
        )
        return annotations_of(self.live).get(FINGERPRINT_ANNOTATION) == model_pods.fingerprint(model, pods)

    @cached_property
    def keeps_keys(self) -> bool:
        """Whether the stored size was made for these keys. The first format's digest had all of `cache`."""
        digests = (_digest(self.model), digest(_dumped(self.model, "cache")))
        return self.stored is not None and self.stored.keys_digest in digests

    @property
    def is_proven(self) -> bool:
        """Whether it runs with these keys, and so has shown that it can."""
        unchanged = self.keeps_keys or self.keeps_pods or SIZE_ANNOTATION not in annotations_of(self.live)
        return unchanged and is_ready(self.live)

    @property
    def asks(self) -> bool:
        checked = self.known and self.known.format >= FORMAT and (self.keeps_keys or self.keeps_pods)
        checked = checked and self.known and self.known.adapters == hub.adapters_of(self.model)
        return not checked and self.settings.preflight.check_size and hub.may_ask(self.model)

    @property
    def at_cached_commit(self) -> Model:
        """A cache keeps the commit that its branch had when it was first filled."""
        source = cache.source(self.model, self.known if self.model.cache else None)
        return self.model.model_copy(update={"model": source})

    def size(self, answer: hub.Answer) -> Size:
        fresh = answer if isinstance(answer, Weights) else None
        # A size that comes late would restart pods that serve, so it waits for their next change.
        stays = self.keeps_pods and self.is_proven if fresh else self.keeps_pods or self.keeps_keys
        if self.stored and stays:
            return self.stored
        return Size(self.model.model, _digest(self.model), fresh or self.known)

    def problems(self, answer: hub.Answer) -> list[Problem]:
        found, weights = [], answer if isinstance(answer, Weights) else self.known
        if isinstance(answer, hub.Refusal):
            found.append(Problem(f"{self.key}.{answer.key}", answer.found, answer.fix))
        if weights:
            more = not self.settings.preflight.check_fit
            for one in fit.problems(self.key, self.model, weights, self.nodes, more_nodes=more):
                found.append(replace(one, warning=one.warning or weights.format < FORMAT))
        return [replace(one, warning=one.warning or self.is_proven) for one in found]

    def unchecked(self, answer: hub.Answer) -> str | None:
        if isinstance(answer, hub.NoAnswer):
            return f"the Hugging Face hub did not answer ({answer.why})"
        if isinstance(answer, Weights):
            return fit.unchecked(self.model, answer, self.nodes)
        said = answer or self.keeps_keys
        return None if said else "the repository has no readable config.json, or no weights in a known form"


def _digest(model: Model) -> str:
    return digest([_dumped(model, "workers", "image"), bool(model.cache)])


def _dumped(model: Model, *more: str) -> Json:
    """A secret counts as set or unset: its value is masked here."""
    return model.model_dump(mode="json", include={*_SIZED_KEYS, *more}, exclude_defaults=True)
