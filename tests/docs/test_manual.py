"""Every config, command and link that the docs show is valid. tests/stack runs their kubectl checks."""

import re
import shlex
import subprocess
from types import SimpleNamespace

import click
import jsonschema
import pytest
import yaml

from components import outputs
from node_topology import settings
from node_topology.cli import main
from node_topology.names import COMPONENTS
from node_topology.settings import reference
from node_topology.settings.loading import section_in
from node_topology.settings.schema import stack_schema
from tests.components import mocks
from tests.docs.manual import PAGES, ROOT, blocks
from tests.reference import BASE, OPERATED, PLATFORM_TERMS

TEXT = "\n".join(page.read_text() for page in PAGES)
SHELL = "\n".join(blocks("sh")).replace("\\\n", "")
STACKS = [text for text in blocks("yaml") if text.startswith("config:")] + [
    (ROOT / "Pulumi.dev.yaml").read_text()
]


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "configuration.md").read_text() == reference.markdown(), "run `make docs`"


@pytest.mark.parametrize("text", STACKS, ids=range(len(STACKS)))
def test_each_config_fits_the_schema_and_wires_up(text):
    stack = yaml.safe_load(text)
    jsonschema.validate(stack, stack_schema())
    own = {
        key.partition(":")[2]: value
        for key, value in stack["config"].items()
        if key.startswith("node-topology:")
    }
    assert mocks.register(own)


def test_each_command_and_flag_exists():
    found = re.findall(
        r"(?:^|`|\.venv/bin/)node-topology ([a-z][^`|>#;&\n]*)", TEXT.replace("\\\n", ""), re.M
    )
    assert len(found) > 10
    for line in found:
        words, command = shlex.split(line.partition(" -- ")[0]), main
        while isinstance(command, click.Group) and words:
            command = command.get_command(None, words.pop(0))
            assert command, line
        flags = {flag for one in command.params for flag in one.opts} | {"--help"}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, line


def test_each_shell_block_parses_and_each_make_target_exists():
    subprocess.run(["bash", "-n"], input=SHELL, text=True, check=True)
    targets = set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M))
    assert (
        {"demo", "test"}
        <= set(re.findall(r"(?:^|`)make (\w+)", SHELL + "".join(re.findall("`[^`\n]+`", TEXT)), re.M))
        <= targets
    )


def test_each_key_that_a_command_sets_exists():
    paths = re.findall(r"pulumi config set (?:--secret )?--path '?([\w.\[\]]+)", TEXT)
    assert len(paths) > 3
    for path in paths:
        section = settings.Settings
        for key in re.sub(r"\[\d+\]", "", path).split("."):
            section = section_in(section.model_fields[key].annotation)


def test_each_output_that_a_command_reads_exists():
    exported = {}
    cluster = SimpleNamespace(find=lambda path: None)
    mocks.register(OPERATED, extend=lambda platform: exported.update(outputs.outputs(platform, cluster)))
    assert (
        {"client_secret", "token_url"}
        <= set(re.findall(r"pulumi stack output (\w+)", SHELL))
        <= exported.keys()
    )


def test_the_python_example_places_its_deployment(monkeypatch):
    registered = []
    monkeypatch.setattr(
        "node_topology.components.run", lambda extend: registered.extend(mocks.register(BASE, extend=extend))
    )
    exec(*blocks("python", "placement.md"), {})
    (exporter,) = [one for one in registered if one.name == "exporter"]
    assert exporter.inputs["spec"]["template"]["spec"]["affinity"] == {"nodeAffinity": PLATFORM_TERMS}


def test_what_the_manual_lists_on_platform_exists():
    given = set()
    mocks.register(OPERATED, extend=lambda platform: given.update(dir(platform)))
    table = (ROOT / "docs" / "python-api.md").read_text().partition("| On `platform`")[2].partition("\n\n")[0]
    documented = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])}
    assert {"options", "policy", "model_gateway", "monitoring"} <= documented <= given


def test_every_component_is_documented():
    assert [
        name for name in COMPONENTS if f"`{name}`" not in (ROOT / "docs" / "placement.md").read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
