"""From a sealed run to its audit, and to an export that transformers reads as the run's own policy."""

import pytest
import torch
from peft import PeftModel
from plain_policy import (
    mixed_requests,
    pairs_of,
    picked,
    plain_logits,
)
from safetensors.torch import load_file
from tiny_models import END

from rshd import api
from rshd.plan.parent import final_checkpoint
from rshd.read.export import export
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.pretrained import base_model
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.trainer import trained_weights


def assert_audits_and_exports(run, folder, scratch):
    report = api.audit(run.path, "updates", api.AuditOptions(graders=(run.config.grader,), token_budget=64))
    assert [one for one in report.checks if not one.tie and one.status not in ("passed", "does_not_apply")] == []
    assert run.seal.seeds["42"]["updates_unmoved"] == 0

    config = run.config.model_copy(update={"model": run.config.model.model_copy(update={"precision": "float32"})})
    policy, requests = load_policy(config, folder, (END,)), mixed_requests(sizes=(1,), lengths=(20,))
    trained = trained_weights(weights.load(final_checkpoint(run, 42)))
    for name, parameter in policy.parameters.items():
        parameter.data.copy_(trained[name])
    [done] = policy.sample(requests)
    [pair] = pairs_of(requests, [done])

    def gives_the_policys_logprobs(model):
        model.set_attn_implementation("eager")
        found = picked(plain_logits(model, pair, config.sampling.temperature), pair)
        return found.tolist() == pytest.approx(done.logprobs, abs=1e-4)

    export(run, scratch / "merged")
    assert load_file(scratch / "merged/model.safetensors").keys() == load_file(folder / "model.safetensors").keys()
    assert gives_the_policys_logprobs(base_model(scratch / "merged", torch.float32))
    assert not gives_the_policys_logprobs(base_model(folder, torch.float32))
    if config.model.tuning == "lora":
        export(run, scratch / "adapter", adapter=True)
        assert gives_the_policys_logprobs(
            PeftModel.from_pretrained(base_model(folder, torch.float32), scratch / "adapter")
        )
