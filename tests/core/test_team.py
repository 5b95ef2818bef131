"""Several processes on one run, under torchrun, all on this host's loopback address."""

import json
import os
import socket
import subprocess
import sys
import time

import psutil
from harness import as_options, cli

from rshd.receipts.run import Run
from rshd.train.distributed.leader import share_out

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def torchrun(port, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*launcher, *map(str, arguments)], env=LOOPBACK, text=True, **pipes)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def two_nodes(*arguments):
    port = free_port()
    return [torchrun(port, "--nnodes=2", f"--node-rank={rank}", "-m", "rshd", *arguments) for rank in (0, 1)]


def test_shares_are_balanced_and_keep_a_prompt_together():
    assert share_out("aaabbcd", 2, key=str, cost=lambda item: 1) == [[0, 1, 2, 6], [3, 4, 5]]
    assert share_out("a", 3, key=str, cost=lambda item: 1) == [[0], [], []]


def test_two_processes_match_one_and_one_audits_them(text_run, text_settings, tmp_path):
    arguments = ["run", "--preset", "smol", *as_options(text_settings), "--out", tmp_path / "run"]
    launch = torchrun(free_port(), "--nproc-per-node=2", "-m", "rshd", *arguments)
    _, errors = launch.communicate(timeout=300)
    assert launch.returncode == 0, errors
    run = Run(tmp_path / "run")
    assert run.receipt(run.slots()[-1]).predicate.environment.processes == 2
    found = json.loads(cli("diff", run.path, text_run.path, "--json").stdout)
    assert found["same_tokens"]
    assert found["weights_l2"].get("42", 0) < 1e-3 * run.seal.seeds["42"]["parameter_delta_l2"]
    audit = cli(
        "audit", run.path, "--level", "updates", "--grader", run.config.grader, "--model", run.config.model.name
    )
    assert audit.returncode == 0, audit.stdout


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
    found = json.loads(cli("diff", tmp_path / "run", tmp_path / "alone", "--json").stdout)
    assert found["same_tokens"]
    assert max(found["weights_l2"].values(), default=0) < 1e-12
    assert cli("audit", tmp_path / "run", "--level", "updates").returncode == 0
