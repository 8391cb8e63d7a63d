"""What the gateways publish beyond the models' API and the login."""

from collections.abc import Iterator

from ..errors import Problem, listed
from ..kube.kinds import HTTP_ROUTE, INFERENCE_SERVICE
from ..kube.objects import controller_of
from ..names import PREDICTOR_NAMESPACE
from .survey import Survey


def published_by_default(survey: Survey) -> Iterator[Problem]:
    """These stay on for stacks that rely on them. Setting either key, to any value, ends its warning."""
    settings = survey.settings
    hosted = [
        model.name for model in settings.running.values() if not model.is_llm and settings.kserve.install
    ]
    if hosted and "model_hosts" not in settings.gateways.model_fields_set:
        found = f"is not set, so {listed(hosted)} can also be called under models.{settings.domain}"
        fix = f"Set it to false if clients call only {settings.domain}. Set it to true to keep those hosts."
        yield Problem("gateways.model_hosts", found, fix, warning=True)
    if settings.keycloak.install and "admin_console" not in settings.keycloak.model_fields_set:
        found = f"is not set, so Keycloak's admin console and master realm are public at {settings.auth_host}"
        fix = "Set it to false to publish only the login. Set it to true to keep them public."
        yield Problem("keycloak.admin_console", found, fix, warning=True)


def kserve_routes(survey: Survey) -> list[str]:
    """API paths of the routes that KServe made for our models, which it leaves once they are cluster-local."""
    ours = {
        (INFERENCE_SERVICE.name, model.name) for model in survey.settings.running.values() if not model.is_llm
    }
    routes = survey.cluster.items(HTTP_ROUTE.path(PREDICTOR_NAMESPACE), metadata_only=True, missing_ok=True)
    return [
        HTTP_ROUTE.path(PREDICTOR_NAMESPACE, route["metadata"]["name"])
        for route in routes
        if (owner := controller_of(route)) and (owner["kind"], owner["name"]) in ours
    ]
