"""Warnings about a valid config that may not mean what its author thinks: empty keys, and keys without effect."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from ..errors import Problem
from .base import Section, beside_written, key_at
from .loading import decoded, empty_keys
from .model_checks import scales_on_the_wrong_thing, unknown_parsers
from .schedule import in_words
from .stack import Settings

_RESPELT = re.compile(r"0\d+|0[xo]\w+|[1-9]\d*\.\d*0|\d+[eE]\d+|\d{17,}")
"""Such as 0755, 1.10 or a commit like 12e4567, which do not come back from a number as they were written."""
_LIMITS = ("tokens_per_hour", "tokens_per_day", "requests_per_minute")


def doubts(config: Mapping[str, Any], settings: Settings) -> Iterator[Problem]:
    """`settings` is what `load` made of `config`."""
    typed = {to_snake(key): decoded(value) for key, value in config.items()}
    for key in empty_keys(typed):
        yield Problem(key, "is empty, so its default applies", "Give it a value, or remove the key.", True)
    for path, section, keys, why in _without_effect(settings):
        for key in sorted(section.model_fields_set if keys is None else section.model_fields_set & keys):
            if getattr(section, key) not in (None, (), {}):
                yield Problem(f"{path}.{key}", f"has no effect, because {why}", warning=True)
    for name in ("platform", "inference"):
        rules = getattr(settings.topology, name)
        for key in sorted(rules.model_fields_set & {"nodes", "node_selector"}):
            if not (rules.nodes or rules.node_selector):
                found = "is empty, so the nodes' roles decide which nodes this class has"
                yield Problem(f"topology.{name}.{key}", found, "Choose some nodes, or remove the key.", True)
    for index, model in settings.running.items():
        yield from unknown_parsers(f"models[{index}]", model)
        yield from scales_on_the_wrong_thing(f"models[{index}]", model)
    if backup := settings.postgresql.backup:
        fields = str(_under(_under(typed["postgresql"], "backup"), "schedule")).split()
        # AWS writes the year last, and a question mark for the day or the weekday.
        if len(fields) == 6 and (fields[2] in ("*", "?") or fields[4] == "?"):
            found = (
                "has six fields, which CloudNativePG reads as second, minute, hour, day, month and weekday. "
                f"So a full backup runs {in_words(backup.schedule)}"
            )
            fix = 'Write five fields, the minute first: "0 2 * * *" is 02:00 every day, and "2 * * * *" is hourly.'
            yield Problem("postgresql.backup.schedule", found, fix, True)


def misread_numbers(value: Any, written: Any, path: tuple[int | str, ...]) -> Iterator[Problem]:
    """Where YAML has made another number of what the stack's file has. `written` is the file's text at `path`."""
    for number, text, at in beside_written(value, written, path):
        if not (isinstance(number, int | float) and isinstance(text, str) and _RESPELT.fullmatch(text)):
            continue
        found = f"is written {text}, which YAML reads as the number {number}"
        if to_snake(str(at[-1])) in _LIMITS and re.fullmatch(r"\d{1,3}\.000", text):
            yield Problem(key_at(at), found, f"Write digits only: {text.replace('.', '')}.")
        elif at[-1] != "cpu" and text != str(number):
            yield Problem(key_at(at), found, f'Write "{text}" in quotes, or {number} if you mean that.', True)


def _under(section: Mapping[str, Any], name: str) -> Any:
    """What was typed for that key, in whichever spelling `load` took."""
    return next((one for key, one in section.items() if to_snake(key) == name and one is not None), None)


def _without_effect(settings: Settings) -> Iterator[tuple[str, Section, set[str] | None, str]]:
    """A section's path, the section, those of its keys that nothing reads (None for all), and why."""
    monitoring, keycloak, cluster = settings.monitoring, settings.keycloak, settings.cluster
    if "enabled" not in monitoring.model_fields_set:
        yield "monitoring", monitoring, None, "monitoring.enabled is not true"
    elif monitoring.enabled and not monitoring.install:
        keys = {"storage", "storage_class", "retention", "retention_size"}
        yield "monitoring", monitoring, keys, "monitoring.install is false"
    if not keycloak.install:
        keys = {"admin_password", "client_secret", "changed_by_hand", "replicas", "image"}
        keys |= {"memory", "env", "login_duration", "signing_key_version"}
        yield "keycloak", keycloak, keys, "keycloak.install is false"
        keys = set(type(settings.postgresql).model_fields) - {"install", "protect"}
        yield "postgresql", settings.postgresql, keys, "keycloak.install is false, so there is no database"
    if not settings.kserve.install:
        yield "kserve", settings.kserve, {"llm_values", "runtime_values"}, "kserve.install is false"
    for name, why in (("lws", "no model has workers"), ("barman_cloud", "postgresql.backup is not set")):
        if name not in settings.services:
            yield name, getattr(settings, name), {"values", "version"}, why
    if "keda" not in settings.services:
        why = "no model has autoscale.requests_per_replica"
        yield "keda", settings.keda, {"values", "version"}, why
        if monitoring.enabled:
            yield "monitoring", monitoring, {"prometheus_url"}, why
    if "rate_limit" not in settings.installs:
        why = "no client has a limit" if settings.rate_limit.install else "rate_limit.install is false"
        yield "rate_limit", settings.rate_limit, {"fail_closed"}, why
    if "enabled" not in settings.topology.priority.model_fields_set:
        yield "topology.priority", settings.topology.priority, None, "topology.priority.enabled is not true"
    if not (settings.tls.issuer or settings.tls.certificate):
        yield "tls", settings.tls, {"ca_certificate"}, "neither tls.issuer nor tls.certificate is set"
    if not cluster.proxy:
        yield "cluster", cluster, {"no_proxy"}, "cluster.proxy is not set"
    stores = (settings.postgresql.backup, *(model.s3 for model in settings.models))
    if not any(store and (store.endpoint or "").startswith("https:") for store in stores):
        yield "cluster", cluster, {"s3_ca_certificate"}, "no model or backup has an https endpoint"
    for index, model in settings.running.items():
        path = f"models[{index}]"
        if model.router and not model.is_llm:
            yield path, model, {"router"}, "its kind is InferenceService"
        if model.autoscale and model.scales_on_requests:
            yield f"{path}.autoscale", model.autoscale, {"cpu_percent"}, "requests_per_replica is set"
        if model.gpus or model.prefill or not model.exclusive_cpus:
            why = "only a model on CPUs, with exclusive_cpus and without prefill, is bound"
            yield path, model, {"bind_threads"}, why
        if not any(source.startswith("hf://") for source in model.sources):
            yield path, model, {"hf_token"}, "the model does not come from Hugging Face"
