import pytest

from node_topology.kube.quantity import parse, show


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("500m", 500),
        ("2", 2000),
        (2, 2000),
        (0.1, 100),
        (1e-7, 1),
        (".5", 500),
        ("5.", 5000),
        ("+1", 1000),
        ("1500u", 2),
        ("100n", 1),
        ("1k", 10**6),
        ("129M", 129 * 10**9),
        ("129e6", 129 * 10**9),
        ("1E3", 10**6),
        ("1e-3", 1),
        ("1E", 10**21),
        ("1Ki", 1024_000),
        ("1.5Gi", 3 * 2**29 * 1000),
        ("1Ei", 2**60 * 1000),
        ("128974848000m", 123 * 2**20 * 1000),
    ],
)
def test_every_spelling(text, thousandths):
    assert parse(text) == thousandths


@pytest.mark.parametrize(
    "text", ["", "16GB", "1K", "1ki", "Gi", "1 Gi", "1,5", "1e", "1e99999", "nan", True, "٣"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        parse(text)


@pytest.mark.parametrize(
    ("resource", "text", "shown"),
    [
        ("cpu", "0", "0"),
        ("cpu", "250m", "250m"),
        ("cpu", "1500m", "1.5"),
        ("cpu", "100", "100"),
        ("cpu", "-250m", "-250m"),
        ("memory", "1700Mi", "1.7Gi"),
        ("memory", "10Gi", "10Gi"),
        ("memory", "512", "512"),
        ("hugepages-2Mi", "64Mi", "64Mi"),
        ("nvidia.com/gpu", "2", "2"),
    ],
)
def test_show(resource, text, shown):
    assert show(resource, parse(text)) == shown
