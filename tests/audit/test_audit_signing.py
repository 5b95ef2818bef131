import base64
import json
import shutil
import subprocess

import pytest
from forger import clone, reissue
from harness import cli
from honest import make_keys

from rshd.receipts import layout, signing
from rshd.schemas.errors import Damaged


@pytest.fixture
def signature(toy, keys, tmp_path):
    assert cli("sign", toy.run.path, "--key", keys[0], "--out", tmp_path / "run.dsse").returncode == 0
    return tmp_path / "run.dsse"


def verify(run, signature, key):
    return cli("audit", run, "--level", "files", "--signature", signature, "--key", key)


def test_only_this_seal_under_this_key_verifies(toy, keys, signature, tmp_path):
    assert verify(toy.run.path, signature, keys[1]).returncode == 0
    assert base64.b64decode(json.loads(signature.read_bytes())["payload"]) == toy.run.read(layout.SEAL)
    wrong_key = verify(toy.run.path, signature, make_keys(tmp_path)[1])
    assert (wrong_key.returncode, "not signed with" in wrong_key.stdout) == (1, True)
    other = reissue(toy.run, tmp_path / "other", rewrite=lambda *_: {"seconds": 1.0})
    resealed = verify(other.path, signature, keys[1])
    assert (resealed.returncode, "signs another seal" in resealed.stdout) == (1, True)


@pytest.mark.parametrize(
    "change", [{"signatures": []}, {"signatures": 1}, {"signatures": [{}]}, {"payload": "e30="}, {"payloadType": 1}]
)
def test_a_changed_envelope_fails(toy, keys, signature, change):
    signature.write_text(json.dumps(json.loads(signature.read_bytes()) | change))
    assert verify(toy.run.path, signature, keys[1]).returncode == 1


def test_refusals_write_nothing(toy, keys, tmp_path):
    unfinished, out = clone(toy.run, tmp_path / "unfinished"), tmp_path / "out"
    (unfinished / layout.SEAL).unlink()
    for run, key, path in (
        (unfinished, keys[0], out),
        (toy.run.path, keys[1], out),
        (toy.run.path, tmp_path / "absent", out),
        (toy.run.path, keys[0], toy.run.path / "signature"),
    ):
        assert cli("sign", run, "--key", key, "--out", path).returncode == 2
        assert not path.exists()
    private = keys[0].read_bytes()
    assert cli("sign", toy.run.path, "--key", keys[0], "--out", keys[0]).returncode == 2
    assert keys[0].read_bytes() == private


def test_an_encrypted_key(toy, keys, signature, tmp_path, monkeypatch):
    locked, out = tmp_path / "locked.pem", tmp_path / "again.dsse"
    subprocess.run(["openssl", "pkey", "-in", keys[0], "-aes256", "-passout", "pass:word", "-out", locked], check=True)
    assert "RSHD_KEY_PASSWORD" in cli("sign", toy.run.path, "--key", locked, "--out", out).stderr
    monkeypatch.setenv("RSHD_KEY_PASSWORD", "word")
    cli("sign", toy.run.path, "--key", locked, "--out", out)
    assert out.read_bytes() == signature.read_bytes()


@pytest.mark.skipif(not shutil.which("cosign"), reason="cosign is not on PATH; conda-forge has it")
def test_cosign_verifies_the_envelope_offline(toy, keys, signature, tmp_path):
    def cosign(key, blob):
        options = ["--signature", signature, "--type", "urn:rshd:seal:1", "--insecure-ignore-tlog"]
        command = ["cosign", "verify-blob-attestation", "--key", key, *options, "--new-bundle-format=false", blob]
        return subprocess.run(command, capture_output=True, text=True)

    done = cosign(keys[1], toy.run.path / layout.PLAN)
    assert done.returncode == 0, done.stderr
    assert cosign(make_keys(tmp_path)[1], toy.run.path / layout.PLAN).returncode
    assert cosign(keys[1], toy.run.path / layout.problems("train")).returncode


@pytest.mark.parametrize("hint", [{}, {"keyid": "release-key"}, {"keyid": None}])
def test_a_key_id_is_only_a_hint(hint, keys, tmp_path):
    envelope, path = json.loads(signing.sign(b"seal", keys[0])), tmp_path / "run.dsse"
    right, wrong = envelope["signatures"][0], json.loads(signing.sign(b"other", keys[0]))["signatures"][0]
    path.write_text(json.dumps(envelope | {"signatures": [{"sig": one["sig"]} | hint for one in (wrong, right)]}))
    signing.verify(b"seal", path, keys[1])
    path.write_text(json.dumps(envelope | {"signatures": [{"sig": wrong["sig"]} | hint]}))
    with pytest.raises(Damaged, match="not signed with the key"):
        signing.verify(b"seal", path, keys[1])
