from dataclasses import dataclass, replace

import pytest
from harness import train
from honest import Text, make_keys, quickly

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.receipts import layout, signing
from rshd.receipts.run import Run


@pytest.fixture(scope="module", autouse=True)
def _quickly():
    with quickly():
        yield


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return make_keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    return Text(tmp_path_factory.mktemp("audited"))


@dataclass
class Case:
    """An honest run of two steps, and what its auditor holds."""

    run: Run
    options: AuditOptions
    keys: tuple

    def audit(self, run, level, **options):
        """Of a run that its author has just signed."""
        signature = run.path.with_name(f"{run.path.name}.sig")
        signature.write_bytes(signing.sign(run.read(layout.SEAL), self.keys[0]))
        return audit(run.path, level, replace(self.options, signature=signature, key=self.keys[1], **options))


@pytest.fixture(scope="session")
def toy(tmp_path_factory, keys):
    run = train(tmp_path_factory.mktemp("toy") / "run", "seeds=42", "steps=2", "method.group_size=4", "method.rounds=2")
    return Case(run, AuditOptions(), keys)


@pytest.fixture(scope="session")
def llama(text, tmp_path_factory, keys):
    return Case(text.train(tmp_path_factory.mktemp("llama") / "run"), AuditOptions(graders=(text.grader,)), keys)


@pytest.fixture(params=["toy", "llama"])
def case(request):
    return request.getfixturevalue(request.param)
