"""What the auditor brings. Trust comes from here, never from the run."""

from dataclasses import dataclass
from pathlib import Path

from rshd.schemas.errors import Refused


@dataclass(frozen=True)
class AuditOptions:
    repo: Path | None = None
    """A folder of the git repository that should hold the run's commit."""
    data: tuple[Path, ...] = ()
    """The auditor's copies of the data files."""
    model: Path | str | None = None
    """The base model: a folder, or a hub name, which is then downloaded."""
    graders: tuple[str, ...] = ()
    """The auditor's copies of custom graders, each `FILE.py:NAME`."""
    signature: Path | None = None
    key: Path | None = None
    """The author's public key, obtained apart from the run."""
    plan: Path | None = None
    """A `plan.json` or a params file that the author handed over before the run."""
    parent: Path | None = None
    """The sealed run that this one started from."""
    sample: int | None = None
    """Check only this many steps with the model, drawn with the auditor's own randomness."""
    steps: tuple[int, ...] = ()
    """Check only these steps with the model."""
    patience: float = 60.0
    """CPU seconds allowed for grading one response or screening one note, whatever the run allowed."""
    token_budget: int | None = None
    """Bounds memory, and changes no result. By default set by device."""
    device: str | None = None
    """By default the run's, if this machine has one of its kind."""
    ancestors: tuple[Path, ...] = ()
    """The runs that the parent descends from. One that lies beside its child is found without this."""

    def __post_init__(self) -> None:
        if (self.signature is None) != (self.key is None):
            raise Refused("--signature and --key go together; pass both")
        if self.sample is not None and self.steps:
            raise Refused("--sample draws the steps at random and --step names them; pass one of the two")
        for name in ("sample", "patience", "token_budget"):
            if (value := getattr(self, name)) is not None and not 0 < value < 2**31:
                raise Refused(f"--{name.replace('_', '-')}: expected a positive number, found {value}")
        if self.device not in (None, "cpu", "cuda"):
            raise Refused(f"--device: expected cpu or cuda, found {self.device}")
