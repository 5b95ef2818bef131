"""The manual's table of what fits comes from a formula, which is held here to the tensors that a trainer really has."""

import gc
import runpy

import pytest
import torch
from harness import ROOT
from plain_policy import settings
from transformers import AutoModelForCausalLM

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.train import shards
from rshd.stages.policy.train.batch import Batch, Rewarded
from rshd.stages.policy.train.trainer import Start, Trainer

MEMORY = runpy.run_path(str(ROOT / "benchmarks/memory.py"))


class FirstOf(shards.Peers):
    """The others only ever agree with it. It notes the most that it holds when it hands sums over."""

    def __init__(self, size):
        self.size, self.most = size, 0

    def gather(self, value):
        self.most = max(self.most, live_bytes())
        return [value] * self.size


def live_bytes():
    tensors = [one for one in gc.get_objects() if type(one) in (torch.Tensor, torch.nn.Parameter)]
    plain = {one.untyped_storage().data_ptr(): one.untyped_storage().nbytes() for one in tensors if not one.is_mkldnn}
    return sum(plain.values()) + sum(one.numel() * one.element_size() for one in tensors if one.is_mkldnn)


@pytest.mark.parametrize(("tuning", "processes"), [("lora", 1), ("full", 1), ("full", 2), ("full", 3)])
def test_the_formula_gives_what_a_process_holds(tuning, processes, tiny, monkeypatch):
    monkeypatch.setitem(shards.BUCKET, "cpu", 2**19)
    folder = tiny("llama", hidden_size=256, intermediate_size=768, num_hidden_layers=6, dtype="bfloat16")
    gc.collect()
    before, config, peers = live_bytes(), settings(folder, tuning, "bfloat16"), FirstOf(processes)
    trainer = Trainer(load_policy(config, folder, ()), config.optimizer, peers)
    trainer.begin(0, Start())
    trainer.backward(Batch((Rewarded(Pair((1,), (2,)), 1.0, 1),), (), 2.0, 0.2))
    sizes = [one.numel() for one in AutoModelForCausalLM.from_pretrained(folder).parameters()]
    due = (
        MEMORY["full_tuning"](sum(sizes), max(sizes), processes, "cpu")
        if tuning == "full"
        else MEMORY["lora"](sum(sizes), sum(one.numel() for one in trainer.policy.parameters.values()))
    )
    # A CPU without bfloat16 kernels carries the integers in float32.
    wider = (route.current.carrier.itemsize - 2) * sum(sizes) * (2 if tuning == "lora" else 1)
    assert peers.most - before == pytest.approx(due + wider, rel=0.1)


def test_the_manuals_table_is_the_formulas(capsys):
    MEMORY["table"]()
    assert capsys.readouterr().out in (ROOT / "docs/scaling.md").read_text()
