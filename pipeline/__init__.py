"""Reinforcement-learning training that a stranger can verify. The Python API is `rshd.api`."""

import os
import sys

__version__ = "0.2.0"

# Started from a run's copy of the source, which must gain no file. Python has already cached this one.
if __path__[0].endswith("/source/rshd") and os.path.isfile(f"{__path__[0]}/../../plan.json"):  # noqa: PTH113
    import shutil

    sys.dont_write_bytecode, os.environ["PYTHONDONTWRITEBYTECODE"] = True, "1"
    shutil.rmtree(f"{__path__[0]}/__pycache__", ignore_errors=True)
