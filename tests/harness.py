"""Ways of driving the product that many tests share."""

import contextlib
import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).resolve().parent.parent


def train(out, *overrides, preset="diagnostic"):
    """A sealed `Run`, made in this process."""
    from rshd.plan import planning, settings
    from rshd.train import runner

    config = settings.load_config(None, preset, overrides)
    return runner.complete(planning.start(config, out), runner.RunOptions())


def cli(*arguments):
    """The command line, in this process, which saves importing torch again."""
    from rshd.__main__ import main

    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = ["rshd", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return subprocess.CompletedProcess(argv, code, out.getvalue(), err.getvalue())


def command(*arguments):
    """The command line, for a process of its own."""
    return [sys.executable, "-m", "rshd", *map(str, arguments)]


def as_options(overrides):
    return [part for override in overrides for part in ("--set", override)]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit_all(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Test")
    return git(folder, "rev-parse", "HEAD")


def fingerprint(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def write_problems(path, numbers):
    rows = [{"problem": f"What is {n} + 3?", "answer": str(n + 3), "level": n % 2} for n in numbers]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def unpack(archive, folder):
    with tarfile.open(ROOT / archive) as file:
        file.extractall(folder, filter="data")
    return folder


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is not beside this checkout")
    return path


LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def torchrun(port, *arguments, **environment):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*launcher, *map(str, arguments)], env=LOOPBACK | environment, text=True, **pipes)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
