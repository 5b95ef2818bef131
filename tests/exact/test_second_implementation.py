"""docs/arithmetic.md is enough to repeat a run: an implementation written from it alone gets rshd's bits."""

import json
import math
import re

import numpy as np
import pytest
from harness import ROOT, train
from safetensors.numpy import load_file, save_file
from second_arithmetic import BLOCK, TILE, Arithmetic, draw, entropy, key_of, logprobs
from second_implementation import CHUNK, Llama, Sequence, advantages, loss, packs_of
from tiny_models import START, build_model

SEED = 9
# A placebo note is never malformed, so each failure is replayed. Powers of two would hide roundings.
SETTINGS = (
    f"seeds=[{SEED}]",
    "checkpoint_every=1",
    "data.eval=null",
    "method.arm=placebo",
    "method.group_size=5",
    "method.lift_clip=0.1",
    "model.lora_rank=3",
    "model.lora_alpha=10",
    "sampling.temperature=0.7",
    "sampling.max_tokens=70",
    "optimizer.weight_decay=0.1",
)
# The head's backward pass then sums over two blocks of unequal size.
WIDE_AND_TIED = {"vocab_size": BLOCK + 3, "tie_word_embeddings": True}
# Precision, tuning, optimiser, steps, whether the gradient is clipped, and changes to the model.
CASES = [
    ("bfloat16", "lora", "adamw", 2, True, {}),
    ("bfloat16", "full", "sgd", 1, False, WIDE_AND_TIED),
    ("float32", "lora", "sgd", 2, False, {}),
    ("float32", "full", "adamw", 1, True, {}),
    ("float64", "full", "adamw", 1, False, {}),
]


def bits(values):
    array = np.asarray(values)
    return array.dtype, array.shape, array.tobytes()


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    """Two prompts of one length, and a longer one."""
    path = tmp_path_factory.mktemp("problems") / "train.jsonl"
    texts = [f"{'Think first. ' * count}What is {n} + 3?" for n, count in enumerate([3, 8, 3])]
    path.write_text("".join(json.dumps({"problem": text, "answer": "3"}) + "\n" for text in texts))
    return path


def write_model(folder, changes):
    """Its config and tensors. Unlike torch's, these weights are the same on every machine, and so are the runs."""
    build_model(folder, pad_token_id=START, **changes)
    random, base = np.random.RandomState(0), {}
    for name, tensor in sorted(load_file(folder / "model.safetensors").items()):
        base[name] = np.float32(random.uniform(-0.25, 0.25, tensor.shape) + ("norm" in name))
    save_file(base, folder / "model.safetensors", {"format": "pt"})
    return json.loads((folder / "config.json").read_text()), base


def read_step(run, number):
    """The step's records by stage and round, and its checkpoint."""
    slots = {(slot.stage, slot.round): slot for slot in run.slots() if slot.step == number}
    return {key: run.records(slot) for key, slot in slots.items()}, load_file(run.checkpoint(slots["update", 0]))


def trained_on(records, config):
    """Each sequence of the gradient, with the name and the record of its sample."""
    rollouts = {rollout.place: rollout for rollout in records["rollout", 0]}
    for position in range(config.problems_per_step):
        group = [rollouts[position, index] for index in range(config.method.group_size)]
        for rollout, advantage in zip(group, advantages([one.grade.passed for one in group]), strict=True):
            if advantage:
                sequence = Sequence(rollout.sample.prompt_ids, rollout.sample.ids, advantage=advantage)
                yield sequence, f"rollout/0/{position}/{rollout.index}/0", rollout.sample
    for turn in range(1, config.method.rounds + 1):
        picked = {decision.place: decision.picked for decision in records["admit", turn]}
        for replay in records["replay", turn]:
            if replay.replay == picked[replay.place]:
                plain, sample = rollouts[replay.place].sample.prompt_ids, replay.sample
                sequence = Sequence(plain, sample.ids, teacher=np.array(sample.logprobs))
                yield sequence, f"replay/{turn}/{replay.position}/{replay.index}/{replay.replay}", sample


def check_step(run, model, first):
    """Take the model's next step, and hold it to the run's. Returns the record, the gradient and the packs."""
    number, before = model.steps + 1, model.weights
    records, checkpoint = read_step(run, number)
    [update] = records["update", 0]
    sequences, names, samples = zip(*trained_on(records, run.config), strict=True)

    for name, sample in zip(names, samples, strict=True):
        ids, scores = model.sample(sample.prompt_ids, sample.ids, f"rshd/{SEED}/{number}/{name}")
        assert ids == sample.ids
        assert bits(scores) == bits(np.float32(sample.logprobs))

    gradient, scored = model.gradient(sequences, len(records["rollout", 0]))
    rollouts, replays = scored[: len(update.scored)], scored[len(update.scored) :]
    for (scores, _), record, sequence in zip(rollouts, update.scored, sequences, strict=False):
        assert (sequence.advantage, math.fsum(scores) / len(scores)) == (record.advantage, record.mean_logprob)
    for (scores, _), target in zip(replays, update.targets, strict=True):
        assert bits(scores) == bits(target.student)
    assert (loss(rollouts), loss(replays)) == (update.loss_grpo, update.loss_aux)

    assert model.update(gradient) == update.gradient_norm
    assert (model.distance(before), model.distance(first)) == (update.step_l2, update.delta_l2)
    expected = model.checkpoint()
    assert checkpoint.keys() == expected.keys()
    assert [name for name in checkpoint if bits(checkpoint[name]) != bits(expected[name])] == []
    return update, gradient, packs_of(sequences)


@pytest.mark.parametrize(("precision", "tuning", "optimizer", "steps", "clipped", "changes"), CASES)
def test_a_run_has_the_same_bits(
    precision, tuning, optimizer, steps, clipped, changes, text_settings, problems, tmp_path
):
    shape, base = write_model(tmp_path / "model", changes)
    run = train(
        tmp_path / "run",
        *text_settings,
        *SETTINGS,
        f"steps={steps}",
        f"data.train={problems}",
        f"model.name={tmp_path / 'model'}",
        f"model.precision={precision}",
        f"model.tuning={tuning}",
        f"optimizer.name={optimizer}",
        f"optimizer.max_grad_norm={0.01 if clipped else 100}",
        preset="smol",
    )
    model = Llama(run.config, shape, base, SEED)
    first = model.weights
    for _ in range(steps):
        update, gradient, packs = check_step(run, model, first)

    # Without these, equal bits would say little about the definition.
    assert all(tensor.any() for tensor in gradient.values())
    assert (update.gradient_norm > run.config.optimizer.max_grad_norm) == clipped
    lifts = np.concatenate([np.subtract(target.teacher, target.student) for target in update.targets])
    assert set(np.digitize(lifts, [0, run.config.method.lift_clip], right=True)) == {0, 1, 2}
    assert len(packs) > 1
    assert packs[0].prefixes.keys() & packs[1].prefixes.keys(), "no group is split between packs"
    assert len({len(prompt) for pack in packs for prompt in pack.prefixes}) > 1
    assert all(len(prefix) > TILE for prefix in packs[0].prefixes.values())
    assert max(len(suffix) for pack in packs for suffix in pack.suffixes) > TILE
    assert sum(map(len, packs[0].suffixes)) > CHUNK
    assert shape["pad_token_id"] in packs[0].tokens


@pytest.mark.parametrize("precision", ["bfloat16", "float32"])
def test_the_test_vectors_of_the_page(precision):
    section = (ROOT / "docs/arithmetic.md").read_text().partition("## Test vectors")[2]
    a, b = (np.float32([row.split(",")]) for row in re.findall(r"the row `(.+?)`", section))
    header, _, *rows = (line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("|"))
    column = header.index(f"In `{precision}`")

    def hexadecimal(*results):
        return [f"{word:08x}" for result in results for word in result.ravel().view(np.uint32)]

    exact, x, both = Arithmetic(precision), np.float32([0.3]), np.concatenate([a, b])
    d, m = exact.masses(a, 3)
    name = "rshd/42/1/rollout/0/0/0/0"
    results = {
        "`total(a)`, `length(a)`": hexadecimal(exact.total(a), exact.length(a)),
        "`exp2(0.3)`, `tanh(0.3)`": hexadecimal(exact.exp2(x), exact.tanh(x)),
        "`by_length(a).integers`, in decimal": exact.by_length(a).integers[0],
        "`times(a, b)`": hexadecimal(exact.times(a, b)),
        "SiLU of `a`": hexadecimal(a * exact.sigmoid(a)),
        "Attention of the query `b` over the keys and values `a`, `b`, at scale 1/32": hexadecimal(
            exact.attention(b, both, both, 1 / 32)[0]
        ),
        "Log-probs of the logits `a` at T = 3": hexadecimal(logprobs(d, m)),
        "Their entropy": hexadecimal(entropy(d, m)),
        f"Tokens 0 to 7 from them, under `{name}`": [draw(m[0], key_of(name), t) for t in range(8)],
    }
    found = {label: f"`{' '.join(map(str, values))}`" for label, values in results.items()}
    assert found == {row[0]: row[column] for row in rows}
