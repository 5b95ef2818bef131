"""The tally of each check: how much was looked at, and the first thing found false."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rshd.audit import checks
from rshd.audit.checks import CheckSpec, checks_of
from rshd.schemas import rules
from rshd.schemas.audit import Check, Level, SpotCheck, Status
from rshd.schemas.errors import Damaged, Refused, Unsupported
from rshd.schemas.records import Record
from rshd.schemas.slots import Slot
from rshd.schemas.statements import Plan, release_to_install

NOT_REACHED = "not reached, because of another check"
_LEFT_OUT = "the spot check left steps out"
# Later checks start from what these found on record, so they can go on where a rule has another version.
_TAKEN_AS_RECORDED = (checks.DATA, checks.ACCEPTED, checks.GRADES, checks.SCREEN, checks.LOSS, checks.METRICS)
_SHOWN_CHARACTERS = 160
_MESSAGE_CHARACTERS = 1000

Compare = Callable[[object, str, float | None, float | None], None]


class Unchecked(Exception):
    """The auditor lacks something. The message names what to supply."""


class Halt(Exception):
    """A record is false or cannot be derived here, so neither can what was made from it."""


def _shown(value: object) -> str:
    text = repr(str(value) if isinstance(value, str) else value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."


def expect(where: object, what: str, expected: object, found: object) -> None:
    """Sequences and mappings are reported at their first difference."""
    if expected == found:
        return
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in expected | found:
            expect(where, f"{what}[{_shown(key)}]", expected.get(key), found.get(key))
    if isinstance(expected, list | tuple) and isinstance(found, list | tuple) and len(expected) + len(found) > 8:
        for number, pair in enumerate(zip(expected, found, strict=False)):
            expect(where, f"{what}[{number}]", *pair)
        expect(where, f"length of {what}", len(expected), len(found))
    raise Damaged(f"{where}: {what}: expected {_shown(expected)}, found {_shown(found)}")


def near(where: object, what: str, expected: float | None, found: float | None) -> None:
    """For the figures of format 1, which were summed in torch's order. No such run passes a level above `rules`."""
    if expected is None or found is None or not math.isclose(expected, found, rel_tol=1e-10, abs_tol=1e-12):
        expect(where, what, expected, found)


def figures_of(exact: bool) -> Compare:
    return expect if exact else near


@contextmanager
def computable(where: object) -> Iterator[None]:
    """A stranger's numbers can be finite and still overflow, and their rows can differ in length."""
    try:
        yield
    except (ArithmeticError, ValueError) as error:
        raise Damaged(f"{where}: the recorded numbers cannot be computed with: {_shown(str(error))}") from None


@contextmanager
def blaming(where: object) -> Iterator[None]:
    """What the trainer would refuse, an honest run cannot hold."""
    try:
        yield
    except Unsupported:
        raise
    except Refused as error:
        raise Damaged(f"{where}: {error}") from None


def named(slot: Slot, record: Record) -> str:
    """Seed, step, stage and record, as every message gives them."""
    fields = ("set", "position", "index", "replay")
    return ", ".join([str(slot), *(f"{one} {getattr(record, one)}" for one in fields if hasattr(record, one))])


@dataclass
class _Tally:
    checked: int = 0
    total: int = 0
    failure: str = ""
    lacking: str = ""
    unsupported: str = ""
    """Why only another release can make the check. That leaves the audit incomplete, even for a tie."""


class Results:
    def __init__(self) -> None:
        self._tallies: dict[CheckSpec, _Tally] = defaultdict(_Tally)
        self._other_rules: dict[str, str] = {}
        self.tokens = 0
        self.spot_check: SpotCheck | None = None

    def planned(self, plan: Plan) -> None:
        """Take note of the rules whose versions are not this release's."""
        self._other_rules = {
            name: f"The run has version {theirs} of the {name} rule, and this release has {ours}; "
            + release_to_install(plan.source.version)
            for (name, theirs), (_, ours) in zip(plan.rules, rules.CURRENT, strict=True)
            if theirs != ours
        }

    def has_our(self, rule: str) -> bool:
        return rule not in self._other_rules

    @contextmanager
    def check(self, check: CheckSpec, count: int = 1) -> Iterator[None]:
        """The block fails the check by raising `Damaged`, and leaves it open with `Unchecked` or `Unsupported`."""
        tally = self._tallies[check]
        try:
            yield
        except Unchecked as reason:
            self.skip(check, str(reason), count)
        except Unsupported as reason:
            self.skip(check, "", count)
            tally.unsupported = tally.unsupported or str(reason)
        except Damaged as error:
            if other := next((self._other_rules[name] for name in check.rules if name in self._other_rules), ""):
                self.skip(check, "", count)
                tally.unsupported = tally.unsupported or f"{error!s:.{_MESSAGE_CHARACTERS // 2}}. {other}"
            else:
                self.count(check, count)
                tally.failure = tally.failure or str(error)
        else:
            self.count(check, count)

    @contextmanager
    def must(self, check: CheckSpec, count: int = 1) -> Iterator[None]:
        """A check whose failure ends the audit."""
        with self.check(check, count):
            yield
        tally = self._tallies[check]
        if tally.failure:
            raise Halt(NOT_REACHED)
        if tally.unsupported and check not in _TAKEN_AS_RECORDED:
            raise Halt(f"not reached, because of check {check.number}: {tally.unsupported}")

    def begin(self, level: Level) -> None:
        """From now on, a check of this level that finds nothing to look at does not apply."""
        for check in checks_of(level):
            if check.level is level and not check.tie:
                self.count(check, 0)

    def abandon(self, level: Level, reason: str) -> None:
        """The checks of this level and deeper ones did not get to their end."""
        for check in checks_of(Level.UPDATES):
            if check.level.depth >= level.depth and not check.tie:
                self.skip(check, reason, 0)

    def count(self, check: CheckSpec, count: int) -> None:
        self._tallies[check].checked += count
        self._tallies[check].total += count

    def skip(self, check: CheckSpec, reason: str, count: int = 1) -> None:
        """Without a reason, the part was left out by a spot check."""
        self._tallies[check].total += count
        self._tallies[check].lacking = self._tallies[check].lacking or reason

    def failure(self, *specs: CheckSpec) -> str:
        """The first among these checks, or among all."""
        failures = (one.failure for check, one in self._tallies.items() if check in specs or not specs)
        return next(filter(None, failures), "")

    def result(self, check: CheckSpec) -> Check:
        tally = self._tallies.get(check, _Tally(lacking=NOT_REACHED))
        message = tally.failure or tally.unsupported or tally.lacking
        status = Status.FAILED if tally.failure else Status.covering(tally.checked, tally.total, whole=not message)
        left_out = not (message or status.holds)
        return Check(
            number=check.number,
            name=check.name,
            level=check.level,
            status=status,
            checked=tally.checked,
            total=tally.total,
            # It may quote a stranger's file name, of any length and in any encoding.
            message=_LEFT_OUT if left_out else message[:_MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode(),
            tie=check.tie,
            required=(check.required and not left_out) or bool(tally.unsupported),
        )
