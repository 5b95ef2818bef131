"""Ways of doing the same work, none of which may change a bit. The long campaign uses them too."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field

from harness import as_options, free_port, torchrun

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
# torch's own kernels then use no vector instructions. Its matrix libraries cannot go below SSE4.
NO_VECTORS = {"ATEN_CPU_CAPABILITY": "default", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2", "ONEDNN_MAX_CPU_ISA": "SSE41"}
_AUDITOR = """
import json, sys
from rshd import api
runs, graders, budget = json.loads(sys.argv[1])
options = api.AuditOptions(graders=tuple(graders), token_budget=budget)
print(json.dumps([api.audit(run, "updates", options).model_dump(mode="json") for run in runs]))
"""


def _parsed(code, out, errors):
    """It must not have left its way for a slower one."""
    assert code == 0, out[-2000:] + errors[-2000:]
    assert "without torch.compile" not in errors and "known-answer" not in errors, errors
    return json.loads(out)


@dataclass(frozen=True)
class Way:
    threads: int = 1
    budget: int | None = None
    processes: int = 1
    compiled: bool = False
    instructions: dict = field(default_factory=dict)
    python: str = sys.executable

    @property
    def environment(self):
        return self.instructions | {"OMP_NUM_THREADS": str(self.threads), "RSHD_COMPILE": str(int(self.compiled))}

    def start(self, *arguments):
        if self.processes > 1:
            launch = f"--nproc-per-node={self.processes}", "-m", "rshd", *arguments
            return torchrun(free_port(), *launch, **self.environment)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.python, "-m", "rshd", *map(str, arguments)]
        return subprocess.Popen(command, env=os.environ | self.environment, text=True, **pipes)

    def finish(self, *arguments):
        process = self.start(*arguments, "--json")
        out, errors = process.communicate()
        return _parsed(process.returncode, out, errors)

    def _run(self, out, preset, settings):
        budget = [f"token_budget={self.budget}"] if self.budget else []
        return "run", "--preset", preset, *as_options([*settings, *budget]), "--out", out

    def train(self, out, preset, settings):
        """What `rshd show --json` says of the run."""
        return self.finish(*self._run(out, preset, settings))

    def train_until_killed(self, out, preset, settings, slot):
        process = self.start(*self._run(out, preset, settings))
        while not (out / slot).exists():
            assert process.poll() is None, process.communicate()[1]
            time.sleep(0.002)
        process.kill()
        process.communicate()

    def resume(self, run):
        return self.finish("resume", run, *(["--token-budget", self.budget] if self.budget else []))

    def audit(self, runs, graders=()):
        """In one process. Every check but the ties must pass, on all that there is to check."""
        arguments = json.dumps([list(map(str, runs)), graders, self.budget])
        done = subprocess.run(
            [self.python, "-c", _AUDITOR, arguments], env=os.environ | self.environment, capture_output=True, text=True
        )
        reports = _parsed(done.returncode, done.stdout, done.stderr)
        own = [check for report in reports for check in report["checks"] if not check["tie"]]
        assert all(check["status"] in ("passed", "does_not_apply") for check in own), own
        return reports
