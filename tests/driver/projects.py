"""Driving a project through the real `dvc`."""

import json
import os
import re
import subprocess
import sysconfig
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from harness import cli, commit_all, fingerprint

from rshd.plan import settings
from rshd.receipts.run import Run

VERDICTS = ("dvc-out/audit.json", "dvc-out/gate.xml", "dvc-out/gate.md")
WITHOUT_TORCH = {"check", "screen@1", "admit@1", "seal", "gate"}


@dataclass
class Project:
    path: Path
    env: dict = field(default_factory=dict)

    def call(self, *command, code=0, **env):
        """Its output, with stderr in between."""
        own = {
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "DVC_SITE_CACHE_DIR": str(self.path.parent / "site-cache"),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONUNBUFFERED": "1",
        }
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env=os.environ | own | self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == code, done.stdout[-4000:]
        return done.stdout

    def dvc(self, *arguments, **options):
        return self.call("dvc", *arguments, **options)

    def repro(self, *arguments, **env):
        """It must pass its gate, and leave every file of every earlier run as it was."""
        before = fingerprint(self.path / "runs").items()
        output = self.dvc("repro", *arguments, **env)
        assert "Gate passed" in output
        assert before <= fingerprint(self.path / "runs").items()
        return output

    def cli(self, *arguments):
        with chdir(self.path):
            return cli(*arguments)

    def set(self, *assignments):
        config = settings.load_config(self.path / "params.yaml", None, assignments)
        (self.path / "params.yaml").write_text(json.dumps(config.model_dump(mode="json", exclude_unset=True)))

    @property
    def ids(self):
        return {path.name for path in self.path.glob("runs/*")}

    @property
    def run(self):
        """The one that DVC's plan names."""
        plan = json.loads((self.path / "dvc-out/plan.json").read_text())
        return Run(self.path / "runs" / plan["predicate"]["id"])

    @property
    def verdicts(self):
        return [name for name in VERDICTS if (self.path / name).exists()]

    def keeps_its_run(self):
        """What the check stage decides, without computing anything."""
        done = self.cli("stage", "check")
        assert done.returncode == 0, done.stderr
        return (self.path / "dvc-out/key").read_text() == self.run.plan.key


def new_project(path, *options, settings=()):
    done = cli("init", path, *options)
    assert done.returncode == 0, done.stderr
    project = Project(path)
    if settings:
        project.set(*settings)
        commit_all(path)
    return project


def executed(output):
    return re.findall(r"^Running stage '(.*)':", output, re.M)


def importing_torch(output):
    """Of a `dvc repro` under PYTHONPROFILEIMPORTTIME."""
    parts = output.split("Running stage '")[1:]
    return {part.split("'")[0] for part in parts if re.search(r"^import time:.*\| +torch$", part, re.M)}
