import hashlib

from harness import commit_all, write_problems
from projects import new_project

from rshd.receipts.run import Run


def test_a_temporary_experiment_finds_data_from_dvc_add(tmp_path):
    folder = tmp_path / "project"
    settings = ("data.train=sets/*.jsonl", "data.eval=null", "evaluation.split_by=null")
    project = new_project(folder, "--preset", "control", "--unroll", 0, settings=settings)
    (folder / "sets").mkdir()
    write_problems(folder / "sets/sums.jsonl", range(3))
    write_problems(folder / "other.jsonl", range(5))
    project.dvc("add", "sets", "other.jsonl")
    commit_all(folder)
    # Data that the settings do not name is not checked out, so it need not be in the cache.
    digest = hashlib.md5((folder / "other.jsonl").read_bytes()).hexdigest()
    (folder / "other.jsonl").unlink()
    (folder / ".dvc/cache/files/md5" / digest[:2] / digest[2:]).unlink()
    project.dvc("exp", "run", "--temp", "plan")
    (run,) = (Run(path) for path in (folder / "runs").iterdir())
    assert len(run.problems("train")) == 3
