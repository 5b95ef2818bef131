"""Break the trainer's source in one place, train, and see the gate fail on the criterion that guards that place."""

import importlib
import inspect
import json
import textwrap
from operator import attrgetter

import pytest
from harness import cli, train

OBJECTIVE = "rshd.stages.policy.train.objective"
BREAKS = {
    "no step is taken": ("1-gradient", "rshd.stages.policy.train.optimizer:_sgd", "* rate", "* 0"),
    "only positive-lift tokens in the denominator": (
        "2-aux-loss",
        f"{OBJECTIVE}:distillation_terms",
        "(weights_T, tokens)",
        "(weights_T, max(1, int((weights_T > 0).sum())))",
    ),
    "no upper clip": ("2-aux-loss", f"{OBJECTIVE}:distillation_terms", ", max=clip", ""),
    "no lower clip": ("2-aux-loss", f"{OBJECTIVE}:distillation_terms", "min=0.0, ", ""),
    "a loss from nothing": ("3-nothing-admitted", "rshd.stages.policy.train.batch:loss_of", "+ 0.0", "+ 1e-30"),
    ">= for >": ("4-strict-admission", "rshd.stages.admit:_outcome", "group.size > group", "group.size >= group"),
    "leaks let through": (
        "4-strict-admission",
        "rshd.stages.screen:screen",
        "_judge(note, found,",
        "_judge(note, None,",
    ),
    "w not detached": ("5-frozen-teacher", f"{OBJECTIVE}:distillation_terms", ".detach()", ""),
    "the trainer's log-probs are a bit off": (
        "5-frozen-teacher",
        "rshd.stages.policy.engine:Engine.score",
        "self.temperature)",
        "self.temperature + 1e-7)",
    ),
    "weights move before scoring": (
        "5-frozen-teacher",
        "rshd.stages.update:update",
        "    scores = ",
        "    next(iter(trainer.policy.parameters.values())).data.add_(1e-9)\n    scores = ",
    ),
    "the writer sees the answer": (
        "6-blind-writer",
        "rshd.stages.note:_prompt",
        "note(question, response)",
        "note(question, response + ' ' + task.train[ask.failure.problem].answer)",
    ),
    "the reviser sees the answer": (
        "6-blind-writer",
        "rshd.stages.note:_prompt",
        "revision(question, response,",
        "revision(question, task.train[ask.failure.problem].answer,",
    ),
    "a dropped note": ("7-every-note-kept", "rshd.stages.note:write_notes", "    return notes", "    return notes[1:]"),
    "a dropped decision": (
        "7-every-note-kept",
        "rshd.stages.admit:admit",
        "return decisions",
        "return decisions[1:] or decisions",
    ),
}


def rewrite(monkeypatch, target, old, new):
    module_name, name = target.split(":")
    module = importlib.import_module(module_name)
    function = inspect.unwrap(attrgetter(name)(module))
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    scope = dict(vars(module))
    exec(source.replace(old, new), scope)
    monkeypatch.setattr(function, "__code__", inspect.unwrap(scope[function.__name__]).__code__)


def failed_checks(run):
    done = cli("gate", run.path, "--level", "files", "--json")
    return done.returncode, [check["name"] for check in json.loads(done.stdout)["checks"] if not check["passed"]]


@pytest.mark.parametrize("name", BREAKS)
def test_the_gate_names_the_broken_criterion(name, repository, monkeypatch):
    criterion, *edit = BREAKS[name]
    rewrite(monkeypatch, *edit)
    assert failed_checks(train(repository / "run", "seeds=42", "steps=1")) == (1, [criterion])


def test_the_unbroken_trainer_passes(repository):
    assert failed_checks(train(repository / "run", "seeds=42", "steps=1")) == (0, [])
