"""Several processes on one run, under torchrun, all on this host's loopback address."""

import time

import psutil
from harness import as_options, cli, free_port, torchrun, train

from rshd.plan.parent import final_checkpoint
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


def launched(tmp_path, patch, processes, *arguments):
    """With this code run in every process first."""
    (tmp_path / "launch.py").write_text(f"import os\n{patch}\nfrom rshd.__main__ import main\nmain()\n")
    job = torchrun(free_port(), f"--nproc-per-node={processes}", tmp_path / "launch.py", *arguments)
    return job.communicate(timeout=200)[1], job.returncode


def test_shards_give_one_processs_bits_through_many_rounds_a_parent_and_a_reference(text_settings, tiny, tmp_path):
    changes = (
        *text_settings, f"model.name={tiny('qwen3_moe')}", "model.tuning=full", "method.arm=grpo", "method.beta=0.1",
        "data.eval=null", "problems_per_step=16", "steps=1",
    )  # fmt: skip
    parent = train(tmp_path / "parent", *changes, preset="smol")
    child = *changes, f"parent={parent.path}", "continue=true"
    patch = "from rshd.stages.policy.train import shards\nshards.BUCKET['cpu'] = 3000"
    errors, code = launched(
        tmp_path, patch, 3, "run", "--preset", "smol", *as_options(child), "--out", tmp_path / "team"
    )
    assert code == 0, errors
    runs = Run(tmp_path / "team"), train(tmp_path / "alone", *child, preset="smol")
    assert len({(run.seal.content_sha256, final_checkpoint(run, 42).read_bytes()) for run in runs}) == 1
    assert sum(len(one.sample.ids) + 9 for one in runs[0].step(42, 1).rollouts) > 1024, "several packs"


def test_one_process_that_fails_in_a_collective_stops_them_all(tmp_path):
    patch = (
        "from rshd.train.distributed import group, member\nmember.REPORT_SECONDS = 1\n"
        "def fail(*_): raise MemoryError('injected')\nif os.environ['RANK'] == '1': group.TorchPeers.reduce = fail"
    )
    errors, code = launched(tmp_path, patch, 2, "run", "--seeds", 1, "--out", tmp_path / "run")
    assert code != 0 and "process 1 failed with MemoryError: injected" in errors
    assert cli("resume", tmp_path / "run").returncode == 0
