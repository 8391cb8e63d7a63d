import pytest

from node_topology.errors import ProblemsError
from node_topology.settings import load

MODELS = [
    {"name": "v1", "model": "a/b", "served_name": "chat", "adapters": [{"name": "sql", "model": "a/sql"}]},
    {"name": "v2", "model": "a/c"},
    {"name": "off", "model": "a/d", "replicas": 0},
    {"name": "vectors", "model": "a/e", "task": "embed"},
]


def test_public_names_has_models_adapters_and_routes():
    routes = [
        {"name": "chat", "models": {"v1": 90, "v2": 10, "off": 0}, "fallback": "sql"},
        {"name": "e", "models": "vectors"},
    ]
    names = load({"models": MODELS, "routes": routes}).public_names

    assert {name: (one.kind, one.task, one.running) for name, one in names.items()} == {
        "chat": ("route", "chat", True),
        "sql": ("adapter", "chat", True),
        "v2": ("model", "chat", True),
        "off": ("model", "chat", False),
        "vectors": ("model", "embed", True),
        "e": ("route", "embed", True),
    }
    behind = [(one.model.name, one.adapter) for one in names["chat"].targets]
    assert behind == [("v1", None), ("v2", None), ("v1", "sql")]


@pytest.mark.parametrize(
    ("route", "key", "words"),
    [
        ({"models": {"vector": 1}}, "models", "Did you mean vectors?"),
        ({"models": "v1", "fallback": "gone"}, "fallback", "is not the name of a model or an adapter"),
        ({"models": {"v1": 0}}, "models", "only weights of 0"),
        ({"models": {}}, "models", "is empty"),
        ({"models": {"v1": -1}}, "models.v1", "is too small"),
        ({"models": {"v1": 1, "off": 1}}, "models", "replicas: 0"),
        ({"models": "v1", "fallback": "vectors"}, "fallback", "has the task embed"),
        ({"models": {"v1": 1, "chat": 1}}, "models", "already among"),
    ],
)
def test_a_route_that_cannot_answer_is_refused(route, key, words):
    with pytest.raises(ProblemsError) as error:
        load({"models": MODELS, "routes": [{"name": "r", **route}]})

    (problem,) = error.value.problems
    assert problem.key == f"routes[0].{key}"
    assert words in str(problem)


@pytest.mark.parametrize("name", ["chat", "sql", "v1"])
def test_an_adapter_needs_a_name_of_its_own(name):
    more = {"name": "more", "model": "a/f", "adapters": [{"name": name, "model": "a/g"}]}

    with pytest.raises(ProblemsError, match=r"models\[4\].adapters\[0\].name"):
        load({"models": [*MODELS, more]})
