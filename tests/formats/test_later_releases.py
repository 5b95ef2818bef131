"""A copy of the source is changed as a later release would change it, and then reads every stored run."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT
from released import CONTENT, EXACT, UNFINISHED, brought
from test_rule_versions import PINS

from rshd.receipts.source import package_folders
from rshd.schemas import rules

# The rule whose version must rise, the file, and the edit.
CHANGES = {
    "a setting with a default": (
        None,
        "schemas/config.py",
        "    note_words: Positive",
        "    added: Positive = 3\n    note_words: Positive",
    ),
    "a metric": ("metrics", "metrics/stages.py", '"loss": update.loss,', '"loss": update.loss, "added": 1,'),
    "a remark": ("metrics", "metrics/remarks.py", "admitted by luck too", "admitted by chance as well"),
    "a verdict": (
        "graders",
        "stages/tasks/graders/built_in.py",
        "-> bool | tuple[str, ...]:",
        "-> bool | tuple[str, ...]:\n    if len(text) == 1:\n        return False",
    ),
}
READER = """
import json, sys
from harness import cli
from rshd import api
found = {}
for run, options in json.loads(sys.argv[1]).items():
    opened = api.open_run(run)
    assert all(opened.records(slot) is not None for slot in opened.slots())
    assert cli("show", run).returncode == cli("notes", run).returncode == 0
    done = cli("audit", run, *options)
    found[run] = done.returncode, done.stdout.splitlines()[-1]
print(json.dumps(found))
"""


def replace(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("name", CHANGES)
def test_stored_runs_outlive_a_change(name, stored, tmp_path):
    rule, file, old, new = CHANGES[name]
    for package, folder in package_folders().items():
        shutil.copytree(folder, tmp_path / package.replace(".", "/"), ignore=shutil.ignore_patterns("published"))

    def python(*arguments):
        path = os.pathsep.join(map(str, [tmp_path, ROOT / "tests"]))
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    replace(tmp_path / "rshd" / file, old, new)
    python("-m", "rshd.schemas.publish")
    if rule:
        version = getattr(rules.CURRENT, rule)
        assert python(ROOT / "tests/formats/behaviour.py", rule, stored, tmp_path) != PINS[rule, version]
        replace(tmp_path / "rshd/schemas/rules.py", f"{rule}={version}", f"{rule}={version + 1}")
    released = {str(stored / one): brought(stored, one) for one in [*CONTENT, *EXACT, UNFINISHED]}
    found = json.loads(python("-c", READER, json.dumps(released)))
    for run, (code, verdict) in found.items():
        release = "0.2.0" if "format-2" in run else "0.1.0"
        assert code == 0 or (code == 3 and f"install rshd {release}," in verdict), verdict
    # These two are not wholly checked even without the change.
    del found[str(stored / UNFINISHED)], found[str(stored / "text")]
    assert any(code for code, _ in found.values()) == bool(rule), "only a changed rule leaves a sealed run unchecked"
