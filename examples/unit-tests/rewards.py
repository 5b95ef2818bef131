import re
import subprocess
import sys
import tempfile

# CPU seconds, not the clock's, so that a busy machine gives the same grades.
LIMITS = "import resource as r; r.setrlimit(r.RLIMIT_CPU, (2, 2)); r.setrlimit(r.RLIMIT_AS, (2**30, 2**30))"
# An ordinary exit, which the code under test could make by itself, is no pass.
PASSED = 42


def _passes(code, test):
    program = f"{LIMITS}\n{code}\nassert {test}\nraise SystemExit({PASSED})"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as folder:
        # With no environment but this, it sees no key, and its sets have one order.
        environment = {"PYTHONHASHSEED": "0"}
        done = subprocess.run([sys.executable, "-S", "-"], input=program.encode(), cwd=folder, env=environment, **quiet)
    return done.returncode == PASSED


def tests_passed(completions, tests, **kwargs):
    blocks = (re.findall(r"```(?:python)?\n(.*?)```", completion, re.S) for completion in completions)
    return [
        sum(_passes(found[-1], test) for test in cases) / len(cases) if found else 0.0
        for found, cases in zip(blocks, tests, strict=True)
    ]
