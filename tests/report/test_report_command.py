import random
import shutil
import subprocess
import sys

import pytest
from harness import cli, fingerprint, train
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from rshd import api
from rshd.report.charts import _mean, _points, _smoothed
from rshd.report.evidence import examine
from rshd.report.lift import Pieces
from rshd.report.series import gather
from rshd.schemas.statements import ChatFormat
from rshd.stages.tasks.chat import Chat
from rshd.stages.tasks.prompts import TextPrompter
from rshd.train.task import stored_prompter


def test_it_needs_neither_torch_nor_transformers(text_run, tmp_path):
    code = "import sys; sys.modules.update(torch=None, transformers=None); from rshd.__main__ import main; main()"
    before, out = fingerprint(text_run.path), tmp_path / "new" / "report.html"
    subprocess.run([sys.executable, "-c", code, "report", text_run.path, "--out", out], check=True)
    assert "Held-out pass rate: test" in out.read_text(encoding="utf-8")
    assert fingerprint(text_run.path) == before and list(out.parent.iterdir()) == [out]


def test_it_replaces_only_a_report(grpo_run, tmp_path):
    out = tmp_path / "report.html"
    assert cli("report", grpo_run.path, "--out", out).returncode == 0
    first = out.read_bytes()
    assert cli("report", grpo_run.path, grpo_run.path, "--out", out).returncode == 0
    assert out.read_bytes() == first
    out.write_text("<!doctype html> my thesis")
    for target in (out, tmp_path):
        done = cli("report", grpo_run.path, "--out", target)
        assert done.returncode == 2 and "is not a report" in done.stderr
    assert out.read_text() == "<!doctype html> my thesis"


def test_it_is_never_written_inside_a_run(grpo_run, tmp_path):
    other = shutil.copytree(grpo_run.path, tmp_path / "other")
    (tmp_path / "link.html").symlink_to(other / "report.html")
    before = fingerprint(other)
    for out in (other / "report.html", other / "new" / "report.html", tmp_path / "link.html"):
        done = cli("report", grpo_run.path, "--out", out)
        assert done.returncode == 2 and "inside the run" in done.stderr
    assert fingerprint(other) == before


def test_what_is_not_a_run_or_not_its_audit_is_refused(diagnostic_run, grpo_run, tmp_path):
    audit, out = tmp_path / "audit.json", tmp_path / "report.html"
    audit.write_text(api.audit(grpo_run, "files").model_dump_json())
    for arguments, reason in [
        ([tmp_path], "is not a run"),
        ([diagnostic_run.path, "--audit", audit], "none of these runs"),
        ([diagnostic_run.path, "--audit", diagnostic_run.path / "plan.json"], "not an audit report"),
    ]:
        done = cli("report", *arguments, "--out", out)
        assert done.returncode == 2 and reason in done.stderr and not out.exists()


def test_only_further_seeds_of_one_experiment_share_a_curve(tmp_path):
    settings = {"a": ["seeds=1"], "b": ["seeds=2"], "again": ["seeds=1"], "hot": ["seeds=3", "sampling.temperature=2"]}
    runs = [train(tmp_path / name, "steps=2", *changes) for name, changes in settings.items()]
    series = gather(examine([run.path for run in runs], []))
    assert [[member.name for member in one.members] for one in series] == [["a", "b"], ["again"], ["hot"]]
    assert len({one.colour for one in series}) == len({one.label for one in series}) == 3
    curve = _mean([_points(one, "pass_rate", by_tokens=True) for one in series[0].trainings])
    steps = [run.step(seed, 2) for run, seed in zip(runs[:2], (1, 2), strict=True)]
    rate = sum(one.grade.passed for step in steps for one in step.rollouts) / 80
    tokens = sum(run.seal.summary["tokens_training"].mean for run in runs[:2]) / 2
    assert len(curve) == 2 and curve[-1] == pytest.approx((tokens, rate))


def test_smoothing_neither_lags_nor_moves_the_ends():
    curve = list(enumerate([9, 0, 0, 0, 0, 0, 10, 0, 0, 0, 5]))
    assert _smoothed(curve) == list(enumerate([9, 3, 1.8, 0, 2, 2, 2, 2, 3, 5 / 3, 5]))


def test_tokens_that_share_a_character_form_one_piece(text_run):
    prompter = stored_prompter(text_run)
    ids = Tokenizer.from_file(str(text_run.path / "inputs/tokenizer.json")).encode("aé😀b").ids
    pieces = Pieces(prompter).split([*ids, prompter.stop_ids[0]], [1, 2, -3, 4, 7, 6, 5, -8, 9])
    assert pieces == [("a", 1), ("é", 2), ("😀", 7), ("b", -8), ("", 9)]


@pytest.mark.parametrize("kind", ["bytes", "metaspace", "words"])
def test_pieces_add_up_to_the_text(text_run, kind):
    tokenizer = Tokenizer(models.WordLevel() if kind == "words" else models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder, trainer = {
        "bytes": (pre_tokenizers.ByteLevel(), decoders.ByteLevel(), trainers.BpeTrainer(vocab_size=50)),
        "metaspace": (pre_tokenizers.Metaspace(), decoders.Metaspace(), trainers.BpeTrainer(vocab_size=50)),
        "words": (pre_tokenizers.Whitespace(), None, trainers.WordLevelTrainer()),
    }[kind]
    trainer.show_progress = False
    tokenizer.train_from_iterator(["the naïve 数学 answer , 😀 the  answer\nis π"], trainer)
    chat = Chat(tokenizer.to_str().encode(), ChatFormat(template=None, special_tokens={}, stop_ids=(), context=99))
    pieces, choose = Pieces(TextPrompter(chat, text_run.config)), random.Random(0)
    for length in range(200):
        ids = choose.choices(range(tokenizer.get_vocab_size()), k=length % 30)
        assert "".join(text for text, _ in pieces.split(ids, [0.0] * len(ids))) == chat.decode([ids])[0]
