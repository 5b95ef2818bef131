"""What the gate finds, and how it is written for people and for CI."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

from rshd.read.text import plain


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class GateResult:
    results: tuple[Result, ...]
    remarks: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def headline(self) -> str:
        if self.passed:
            return f"Gate passed: all {len(self.results)} checks hold."
        return f"Gate failed: {', '.join(result.name for result in self.failures)}."


def as_text(gate: GateResult) -> str:
    width = max(len(result.name) for result in gate.results)
    lines = [f"{'pass' if one.passed else 'FAIL'}  {one.name:{width}}  {one.detail}" for one in gate.results]
    return "\n".join([*lines, *gate.remarks, gate.headline])


def _literal(text: str) -> str:
    """Markdown reads a backslash before any ASCII punctuation as that character itself."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(plain(text).split()))


def as_markdown(gate: GateResult) -> str:
    rows = [
        f"| {_literal(one.name)} | {'pass' if one.passed else '**FAIL**'} | {_literal(one.detail)} |"
        for one in gate.results
    ]
    head = [f"## {_literal(gate.headline)}", "", "| Check | Result | Found |", "|---|---|---|"]
    return "\n".join([*head, *rows, "", *(f"- {_literal(remark)}" for remark in gate.remarks), ""])


def as_junit(gate: GateResult) -> str:
    counts = {"tests": str(len(gate.results)), "failures": str(len(gate.failures)), "errors": "0"}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="rshd gate")
    for result in gate.results:
        case = ElementTree.SubElement(suite, "testcase", classname="rshd.gate", name=plain(result.name))
        if result.passed:
            ElementTree.SubElement(case, "system-out").text = plain(result.detail)
        else:
            ElementTree.SubElement(case, "failure", message=plain(result.detail))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode") + "\n"
