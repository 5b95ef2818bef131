"""Several processes on one run, under torchrun, all on this host's loopback address."""

import time

import psutil
from harness import cli, free_port, torchrun

from rshd.receipts.run import Run
from rshd.train.distributed.leader import share_out


def two_nodes(*arguments):
    port = free_port()
    return [torchrun(port, "--nnodes=2", f"--node-rank={rank}", "-m", "rshd", *arguments) for rank in (0, 1)]


def test_shares_are_balanced_and_keep_a_prompt_together():
    assert share_out("aaabbcd", 2, key=str, cost=lambda item: 1) == [[0, 1, 2, 6], [3, 4, 5]]
    assert share_out("a", 3, key=str, cost=lambda item: 1) == [[0], [], []]


def test_when_a_node_dies_the_other_stops_and_the_run_resumes(tmp_path):
    arguments = ["run", "--seeds", "1,2,3,4", "--steps", "8", "--set", "checkpoint_every=3", "--out"]
    first, second = two_nodes(*arguments, tmp_path / "run")
    deadline = time.monotonic() + 200
    while not (tmp_path / "run/seed-1/step-0005").exists():
        assert first.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)
    for process in [*psutil.Process(second.pid).children(recursive=True), second]:
        process.kill()
    second.communicate()
    _, errors = first.communicate(timeout=60)
    assert "another process of this run died" in errors
    assert not Run(tmp_path / "run").sealed
    for node in two_nodes("resume", tmp_path / "run"):
        _, errors = node.communicate(timeout=300)
        assert node.returncode == 0, errors
    assert cli(*arguments, tmp_path / "alone").returncode == 0
    assert Run(tmp_path / "run").seal.content_sha256 == Run(tmp_path / "alone").seal.content_sha256
    assert cli("audit", tmp_path / "run", "--level", "updates").returncode == 0
