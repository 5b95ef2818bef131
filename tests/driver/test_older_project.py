"""A project that 0.1.0 made and reproduced."""

from harness import commit_all, fingerprint, git, unpack
from projects import Project

from rshd.schemas.statements import FORMAT


def test_it_reproduces_without_an_edit_and_keeps_its_runs(tmp_path):
    project = Project(unpack("tests/fixtures/format-1-project.tar.xz", tmp_path) / "project")
    git(project.path, "init", "-q")
    commit_all(project.path)
    earlier, before = project.run, fingerprint(project.run.path)
    project.repro()
    assert (earlier.plan.format, project.run.plan.format, len(project.ids)) == (1, FORMAT, 2)
    assert fingerprint(earlier.path) == before
    assert not git(project.path, "diff", "--name-only", "dvc.yaml", "params.yaml", "acceptance.yaml")
