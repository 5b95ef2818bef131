"""Batch mates, budgets and earlier calls change no bit."""

import random
from dataclasses import replace
from itertools import product

import pytest
import torch
from plain_policy import DEVICE, mixed_requests, moved_policy, pairs_of, scored, settings
from tiny_models import END, build_phi4_mini

from rshd.schemas.config import Config, SamplingConfig
from rshd.schemas.records import Finish
from rshd.stages.policy.decode.sampler import plan
from rshd.stages.policy.engine import PACK
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.network import Mode


def random_requests(rng, vocabulary=32):
    prompts = [tuple(rng.choices(range(vocabulary), k=rng.choice([1, 2, 5, 20]))) for _ in range(rng.randint(1, 9))]
    return [Request(rng.choice(prompts), rng.getrandbits(64), rng.randint(1, 9)) for _ in range(rng.randint(1, 30))]


def toy(budget=None, stop_ids=(3, 4)):
    policy = load_policy(Config(task="diagnostic", steps=1, token_budget=budget, device=DEVICE), None, stop_ids)
    policy.reset(7)
    return policy


def running_mean_logprobs(policy, pair):
    embedding, weight, bias = policy.parameters.values()
    tokens = pair.prompt + pair.response
    return [
        (weight @ embedding[list(tokens[:end])].mean(0) + bias).log_softmax(0)[tokens[end]].item()
        for end in range(len(pair.prompt), len(tokens))
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_schedule_gives_the_toy_policys_own_samples(seed):
    rng = random.Random(seed)
    requests, policy = random_requests(rng), toy(rng.choice([16, 24, 40, 1000]))
    completions = policy.sample(requests)
    pairs = pairs_of(requests, completions)
    evidence = policy.examine(pairs, [request.key for request in requests])
    for request, done, pair, seen in zip(requests, completions, pairs, evidence, strict=True):
        expected = running_mean_logprobs(policy, pair)
        assert done.logprobs == pytest.approx(expected, abs=1e-6)
        assert (seen.chosen, seen.logprobs) == (done.ids, done.logprobs)
        assert not {3, 4} & set(done.ids[:-1])
        assert done.finish is (Finish.STOP if done.ids[-1] in (3, 4) else Finish.LENGTH)
        assert len(done.ids) == request.max_tokens or done.finish is Finish.STOP


@pytest.mark.parametrize("seed", range(20))
def test_the_cache_exceeds_its_budget_only_for_one_row(seed):
    rng = random.Random(seed)
    requests, tokens = random_requests(rng), rng.choice([10, 60, 150])
    room, queue = plan(requests, tokens, most_sequences=12)
    assert room.tokens <= tokens or (room.prefixes, room.sequences) == (1, 1)
    assert max(len(group.members) for group in queue) <= room.sequences <= 12
    assert sorted(member for group in queue for member in group.members) == list(range(len(requests)))


def watched(policy, monkeypatch):
    """The tokens and mode of each forward pass."""
    passes, hidden = [], policy.network.hidden

    def recording(tokens, positions, attend, mode=Mode.PLAIN):
        passes.append((len(tokens), mode))
        return hidden(tokens, positions, attend, mode)

    monkeypatch.setattr(policy.network, "hidden", recording)
    return passes


def test_a_prompt_is_computed_once_and_a_finished_row_no_more(monkeypatch):
    policy = toy()
    passes = watched(policy, monkeypatch)
    requests = [Request(tuple(range(5, 25)), key, 30) for key in range(8)]
    pairs = pairs_of(requests, policy.sample(requests))
    needed = 19 + sum(len(pair.response) for pair in pairs)
    assert sum(tokens for tokens, _ in passes) == needed
    passes.clear()
    list(policy.score(pairs))
    policy.examine(pairs, range(8))
    assert passes == [(needed, Mode.PLAIN)] * 2


def test_the_beginning_of_several_prompts_is_computed_once(monkeypatch):
    policy, opening = toy(), tuple(range(5, 25))
    passes = watched(policy, monkeypatch)
    endings = (1, 2, 3, 9), (4, 9), (1, 2, 4, 4, 9)
    policy.sample([Request(opening + ending, 0, 1) for ending in endings])
    assert [tokens for tokens, _ in passes] == [20 + 3 + 1 + 2, 3]


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gemma4", "lfm2", "qwen3_5", "longrope"])
def test_prompts_that_begin_alike_give_the_bits_that_each_gives_alone(tiny, architecture, tmp_path):
    """Only the longest prompt reaches longrope's original context."""
    folder = build_phi4_mini(tmp_path, context=90) if architecture == "longrope" else tiny(architecture)
    config = settings(folder, precision="bfloat16", budget=80)
    config = config.model_copy(update={"sampling": SamplingConfig(max_tokens=2, note_tokens=2)})
    policy, opening = moved_policy(config, folder), tuple(range(100, 170))
    prompts = opening[:9], (*opening, 1, 2), (*opening, 1, 3), (*opening[:66], *range(30)), (7, *opening[:5])
    requests = [Request(prompt, key, 2) for key, prompt in enumerate(prompts)]
    found = policy.sample(requests)
    assert found == [policy.sample([request])[0] for request in requests]
    evidence = policy.examine(pairs_of(requests, found), range(len(requests)))
    assert [(one.chosen, one.logprobs) for one in evidence] == [(one.ids, one.logprobs) for one in found]


def test_the_budget_chooses_recomputation_and_never_the_packs(monkeypatch):
    pairs = [Pair((1, 2, 3), (5,) * length) for length in (600, 422, 30, PACK + 9, 7)]
    for budget, modes in ((16, "RRRP"), (PACK, "PPRP")):
        policy = toy(budget)
        passes = watched(policy, monkeypatch)
        list(policy.score(pairs))
        assert [tokens for tokens, _ in passes] == [PACK, 32, PACK + 11, 9]
        assert "".join(mode.name[0] for _, mode in passes) == modes


def test_empty_calls():
    policy = toy()
    assert policy.sample([]) == policy.examine([], []) == list(policy.score([])) == []


@pytest.mark.parametrize(
    ("architecture", "precision"),
    [*product(["gemma2", "gpt2"], ["bfloat16", "float32"]), ("gemma4", "bfloat16"), ("qwen3_5_moe", "bfloat16")],
)
def test_a_sequence_is_the_same_alone_in_a_batch_or_in_waves(tiny, architecture, precision):
    folder = tiny(architecture)
    policy = moved_policy(settings(folder, precision=precision), folder)
    narrow = replace(policy, budget=16)
    requests = mixed_requests(sizes=(9, 1, 5, 4), lengths=(60, 130, 1, 4), max_tokens=20)
    assert plan(requests, 16 * policy.network.shape.cache_ratio, 16)[0].sequences < len(requests)
    together = policy.sample(requests)
    assert narrow.sample(requests) == together
    assert [policy.sample([request])[0] for request in requests[:3]] == together[:3]
    pairs = pairs_of(requests, together)
    for found, expected in zip(scored(narrow, pairs), scored(policy, pairs), strict=True):
        assert torch.equal(found, expected)


@pytest.mark.parametrize(("precision", "tuning"), [("float32", "full"), ("bfloat16", "lora")])
def test_equal_calls_give_equal_bits_whatever_came_before(tiny, precision, tuning):
    folder = tiny()
    config = settings(folder, tuning, precision)
    fresh, used = moved_policy(config, folder), moved_policy(config, folder)
    used.sample([Request((9,) * 40, key, 30) for key in range(20)])
    requests = mixed_requests()
    completions = fresh.sample(requests)
    assert used.sample(requests) == completions
    assert any(done.ids[-1] == END for done in completions)
    pairs = pairs_of(requests, completions)
    assert all(map(torch.equal, scored(fresh, pairs), scored(used, pairs)))
