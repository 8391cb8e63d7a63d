"""Finding, installing and caching programs, with small scripts in place of the installers."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import rattler
from rattler.exceptions import SolverError

from node_topology.catalog import versions
from node_topology.errors import UserError
from node_topology.sandbox import cache, charts, plugins, programs

TO_OUTPUT = 'while test "$1" != -o; do shift; done'  # in a fake `go build`, leaves the output path in $2


@pytest.fixture
def script(tmp_path, monkeypatch):
    """An empty cache, and a PATH of only the scripts that a test writes."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in ("mkdir", "cat"):
        (folder / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("NODE_TOPOLOGY_CACHE", str(tmp_path / "cache"))

    def write(name, body=""):
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >> {tmp_path}/calls\n{body}\n')
        (folder / name).chmod(0o755)
        return (folder / name).resolve()

    return write


def calls(tmp_path, start):
    return [line for line in (tmp_path / "calls").read_text().splitlines() if line.startswith(start)]


def test_a_recent_program_on_path_is_used(script):
    etcd = script("etcd", "echo 'etcd Version: 3.5.9'")
    assert programs.find("etcd") == etcd


@pytest.fixture
def conda_forge(monkeypatch):
    """Stands for rattler's two calls. It notes each install, and raises what `errors` has for a call."""
    forge = SimpleNamespace(installs=[], errors={})

    async def solve(channels, specs, *_, **__):
        assert channels == ["conda-forge"]
        if "solve" in forge.errors:
            raise forge.errors["solve"]
        return [SimpleNamespace(name=rattler.MatchSpec(spec).name) for spec in (*specs, "python")]

    async def install(records, prefix, **_):
        (prefix / "bin").mkdir(parents=True)
        if "install" in forge.errors:
            raise forge.errors["install"]
        forge.installs.append([record.name.normalized for record in records])

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    return forge


def test_an_old_program_is_passed_over_and_the_install_happens_once(script, conda_forge, tmp_path):
    script("etcd", "echo 'etcd Version: 3.3.1'")
    assert programs.find("etcd") == programs.find("etcd") == tmp_path / "cache/programs/etcd-3/bin/etcd"
    assert conda_forge.installs == [["etcd"]]


def test_a_lone_kubectl_is_never_run(script, conda_forge, tmp_path):
    script("kubectl", "echo v1.34.0")
    assert programs.find("kubectl").is_relative_to(tmp_path / "cache")
    assert not (tmp_path / "calls").exists()


def test_a_program_that_conda_forge_lacks_is_named_with_where_to_get_it(script, conda_forge):
    conda_forge.errors["solve"] = SolverError("No candidates")
    with pytest.raises(UserError, match=r"conda-forge has no etcd for \w+-\w+\. .*3\.4 from etcd\.io"):
        programs.find("etcd")


def test_a_failed_install_shows_its_output_and_leaves_nothing(script, conda_forge, tmp_path):
    conda_forge.errors["install"] = RuntimeError("no route")
    with pytest.raises(UserError, match=r"(?s)no route.*Check that conda-forge"):
        programs.find("helm")
    assert not (tmp_path / "cache/programs/helm-4").exists()


def test_an_entry_is_made_once_however_many_ask(script):
    made, together = [], threading.Barrier(4)

    def ask(_):
        together.wait()
        return cache.entry("thing", lambda folder: (made.append(folder), folder.mkdir()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(4))) == set(made)
    assert len(made) == 1


def test_a_cache_that_cannot_be_written_is_explained(script, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UserError, match="NODE_TOPOLOGY_CACHE"):
        cache.entry("thing", lambda folder: folder.mkdir())


def test_a_step_that_overruns_is_ended(script):
    endless = script("endless", "while :; do :; done")
    with pytest.raises(UserError, match="Spinning failed"):
        cache.step("Spinning", [endless], fix="", timeout=0.1)


def test_go_build_applies_the_modules_own_replacements(script, tmp_path):
    replace = (
        '{"Replace": [{"Old": {"Path": "a"}, "New": {"Path": "b", "Version": "v2"}},'
        ' {"Old": {"Path": "c"}, "New": {"Path": "./c"}}]}'
    )
    script(
        "go",
        f"""case "$1 $2" in
        "version ") echo go1.26.1;;
        "mod download") echo '{{"GoMod": "upstream.mod"}}';;
        "mod edit") echo '{replace}';;
        build*) {TO_OUTPUT}; cat go.mod > "$2";;
        esac""",
    )
    built = programs.go_build("tool", "example.com/tool", "v1.0.0", package="cmd/tool", replacements=True)
    assert built.read_text().splitlines()[2:] == ["require example.com/tool v1.0.0", "replace a => b v2"]
    assert calls(tmp_path, "go build")[0].endswith(" example.com/tool/cmd/tool")


def test_real_charts_are_pulled_at_their_pins(script, tmp_path):
    script("helm", "echo v4.0.0")
    assert charts.describe(charts.best(offline=False)) == "Charts: the real ones"
    pulls = calls(tmp_path, "helm pull")
    assert len(pulls) == len(versions.CHARTS)
    assert f"metallb --repo {versions.METALLB.source} --version {versions.METALLB.version}" in pulls[1]


def test_a_failed_pull_gives_stand_ins_and_is_not_tried_again(script, tmp_path):
    script("helm", 'echo v4.0.0; test "$1" = version')
    assert charts.best(offline=False) == charts.best(offline=False) == charts.stand_ins()
    assert len(calls(tmp_path, "helm pull")) == 1


def test_offline_nothing_is_downloaded(script, tmp_path):
    for name in ("helm", "pulumi", "pulumi-language-python"):
        script(name, "echo v3.200.0")
    script("go", f'echo go1.26.1; test "$1" = version || {{ {TO_OUTPUT}; : > "$2"; }}')
    assert charts.describe(charts.best(offline=True)) == "Charts: stand-ins"
    built, stand_in = plugins.install(tmp_path / "home", offline=True)
    assert "built from source" in built and "stand-in" in stand_in
    assert not calls(tmp_path, ("helm", "pulumi"))


def test_plugins_that_download_need_no_substitute(script, tmp_path):
    script("pulumi-language-python")
    plugin = "$PULUMI_HOME/plugins/resource-$4-v$5"
    script(
        "pulumi",
        f"echo v3.200.0; test $1 = version || {{ mkdir -p {plugin}; : > {plugin}/pulumi-resource-$4; }}",
    )
    assert plugins.install(tmp_path / "home", offline=False) == []
    assert [path.exists() for path in tmp_path.glob("home/plugins/*/*")] == [True, True]
