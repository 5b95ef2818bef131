"""rshd, installed outside its checkout. The libraries are borrowed from the test environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
from harness import ROOT, commit_all, git
from projects import Project

from rshd.receipts import source

PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


@pytest.fixture
def checkout(tmp_path):
    """A copy, since a build leaves its files in the tree."""
    folder = tmp_path / "checkout"
    for name in source.PACKAGES.values():
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def stranger(tmp_path):
    """An empty folder and a new environment. A .pth line does not run the borrowed folder's own .pth files."""
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "work").mkdir()
    path = os.pathsep.join([str(home / "bin"), sysconfig.get_path("scripts"), os.environ["PATH"]])
    return Project(tmp_path / "work", {"PATH": path, "PYTHONPATH": ""})


def install(stranger, requirement):
    stranger.call("python", *PIP, "install", *OFFLINE, "--force-reinstall", requirement)
    home = str(stranger.path.parent / "venv")
    assert stranger.call("sh", "-c", "command -v rshd").startswith(home)
    assert stranger.call("python", "-c", "import rshd.schemas as one; print(one.__file__)").startswith(home)


def test_from_a_wheel_the_default_project_passes_its_gate(checkout, stranger, tmp_path, diagnostic_run):
    expected = {
        f"{package.replace('.', '/')}/{path.relative_to(checkout / folder).as_posix()}"
        for package, folder in source.PACKAGES.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file() and "published" not in path.relative_to(checkout).parts
    }
    subprocess.run([sys.executable, *PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    install(stranger, wheel)

    output = stranger.call(
        "sh", "-c", "rshd init demo && cd demo && dvc repro", CXX=str(tmp_path / "no-compiler"), RSHD_COMPILE=""
    )
    assert diagnostic_run.seal.content_sha256 in output
    assert "Gate passed" in output
    assert "passed at level updates" in output
    demo = Project(stranger.path / "demo", stranger.env)
    assert demo.run.plan.commit == git(demo.path, "rev-parse", "HEAD")
    assert demo.run.plan.source_sha256 == diagnostic_run.plan.source_sha256
    assert demo.run.seal.content_sha256 == diagnostic_run.seal.content_sha256

    graph = demo.dvc("dag", "--mermaid")
    assert all(f"{name}@3" in graph for name in ("rollout", "note", "screen", "replay", "admit", "update"))
    shown = json.loads(demo.dvc("metrics", "show", "--json"))[""]["data"]
    for seed, metrics in diagnostic_run.seal.seeds.items():
        assert shown[f"metrics/seed-{seed}.json"]["data"]["notes_admitted"] == metrics["notes_admitted"]


def test_from_a_git_url_and_then_upgraded(checkout, stranger):
    git(checkout, "init", "-q")
    commit_all(checkout)
    install(stranger, f"git+{checkout.as_uri()}")
    stranger.call("rshd", "init", "demo", "--unroll", 0, "--audit-level", "files", "--github")
    demo = Project(stranger.path / "demo", stranger.env)
    assert 'RSHD_REQUIREMENT: ""' in (demo.path / ".github/workflows/rshd.yml").read_text()
    demo.set("seeds=42", "steps=1")
    demo.repro()
    first = demo.run

    # The version stays, as it does between two commits.
    with (checkout / "stages/admit.py").open("a") as file:
        file.write("# A later release.\n")
    commit_all(checkout)
    install(stranger, f"git+{checkout.as_uri()}")
    assert "rshd/stages/admit.py" in demo.repro()
    assert demo.ids - {first.plan.id} == {demo.run.plan.id}
    assert demo.run.plan.source_sha256 != first.plan.source_sha256
    assert demo.run.seal.content_sha256 == first.seal.content_sha256
