"""The numbered checks, as in docs/auditing.md."""

from dataclasses import dataclass

from rshd.schemas.audit import AuditReport, Level, Tie


@dataclass(frozen=True)
class CheckSpec:
    number: str
    name: str
    tie: Tie | None = None
    required: bool = True
    rules: tuple[str, ...] = ()
    """The versioned rules that it repeats. Where a run names another version of one, a mismatch proves nothing."""

    @property
    def level(self) -> Level:
        return list(Level)[int(self.number[0]) - 1]


PLAN = CheckSpec("1.1", "plan, inputs and source")
SLOTS = CheckSpec("1.2", "slots match their receipts")
SCHEMAS = CheckSpec("1.3", "records fit their schemas")
CHAIN = CheckSpec("1.4", "chain of receipts")
UNLISTED = CheckSpec("1.5", "no unlisted file")
SEAL = CheckSpec("1.6", "complete and sealed")
COMMIT = CheckSpec("1.7", "source is the commit's", "commit", required=False)
SIGNATURE = CheckSpec("1.8", "signature", "signature", required=False)
HELD_PLAN = CheckSpec("1.9", "plan is the one handed over", "plan", required=False)
DATA = CheckSpec("1.10", "problems are the data's", "data", required=False, rules=("data",))
PARENT = CheckSpec("1.11", "first weights are the parent's", "parent", required=False)
HELD = CheckSpec("1.12", "no input withheld")

PLACES = CheckSpec("2.1", "every record due, and no other")
PROMPTS = CheckSpec("2.2", "problem order and prompts", rules=("prompts", "data"))
TEXTS = CheckSpec("2.3", "texts, endings and notes", rules=("prompts",))
GRADES = CheckSpec("2.4", "grades", rules=("graders",))
SCREEN = CheckSpec("2.5", "screen verdicts", rules=("screen",))
ADMISSION = CheckSpec("2.6", "admissions and picks")
LOSS = CheckSpec("2.7", "advantages and loss", rules=("arithmetic",))
LINEAGE = CheckSpec("2.8", "one line of weights", rules=("arithmetic",))
PROBES = CheckSpec("2.9", "probes")
METRICS = CheckSpec("2.10", "metrics", rules=("metrics",))
GRADER = CheckSpec("2.11", "graders are the run's", "grader", required=False)
ACCEPTED = CheckSpec("2.12", "a plan that the trainer accepts", rules=("data", "graders", "prompts"))
UNSEEN = CheckSpec("2.13", "no held-out problem trained on", rules=("data", "prompts"))
ANCESTORS = CheckSpec("2.14", "nor by an ancestor", "parent", required=False, rules=("data", "prompts"))

MODEL = CheckSpec("3.1", "base model and tokenizer", rules=("prompts",))
WEIGHTS = CheckSpec("3.2", "weights are the named ones", rules=("arithmetic",))
TOKENS = CheckSpec("3.3", "sampled tokens and log-probs", rules=("arithmetic",))
SCORES = CheckSpec("3.4", "teacher and student scores", rules=("arithmetic",))
EVALUATION = CheckSpec("3.5", "evaluation repeats", rules=("arithmetic",))

GRADIENT = CheckSpec("4.1", "gradient of the independent loss", rules=("arithmetic",))
CHANGE = CheckSpec("4.2", "distances moved", rules=("arithmetic",))
BITS = CheckSpec("4.3", "weights equal bit for bit", rules=("arithmetic",))
PROBED = CheckSpec("4.4", "probes repeat", rules=("arithmetic", "prompts", "screen"))


def checks_of(level: Level) -> list[CheckSpec]:
    """Those of this level and the ones before it."""
    return [one for one in globals().values() if isinstance(one, CheckSpec) and one.level.depth <= level.depth]


def checks_due(report: AuditReport) -> list[CheckSpec]:
    """Those that must hold for the report to reach its level. One by 0.1.0, which names no plan, had fewer."""
    younger = () if report.plan_sha256 else (HELD, ACCEPTED, UNSEEN)
    return [one for one in checks_of(report.level) if one.required and one not in younger]
