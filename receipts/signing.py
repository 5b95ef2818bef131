"""A seal in a DSSE envelope, signed with Ed25519. Keys are PEM files as OpenSSL writes them."""

import json
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey  # type: ignore[attr-defined]

from rshd.receipts import digests, layout
from rshd.schemas.errors import Damaged, Refused

PAYLOAD_TYPE = "application/vnd.in-toto+json"
PASSWORD_VARIABLE = "RSHD_KEY_PASSWORD"

# DSSE's key id is an optional hint. Tools compute it in different ways, and skip a signature whose id is not theirs.
_KEY_ID = ""
_MAX_KEY_BYTES = 2**16


def _read(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise Refused(f"{path} is larger than {limit} bytes; check that it is the right file")
    return data


def _private(path: Path) -> Ed25519PrivateKey:
    password = os.environ.get(PASSWORD_VARIABLE, "").encode() or None
    try:
        key = load_pem_private_key(_read(path, _MAX_KEY_BYTES), password)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Refused(
            f"{path} cannot be read as an Ed25519 private key. Make one with `openssl genpkey -algorithm "
            f"ed25519 -out key.pem`; set {PASSWORD_VARIABLE} if, and only if, the key is encrypted."
        )
    return key


def _public(path: Path) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(_read(path, _MAX_KEY_BYTES))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Refused(
            f"{path} is not an Ed25519 public key; its owner makes one with "
            "`openssl pkey -in key.pem -pubout -out key.pub`"
        )
    return key


def sign(seal: bytes, private_key: Path) -> bytes:
    key, envelope = _private(private_key), Envelope(seal, PAYLOAD_TYPE, {})
    envelope.sign(CryptoSigner(key, _identified(key.public_key())))
    return json.dumps(envelope.to_dict()).encode() + b"\n"


def _identified(key: Ed25519PublicKey, keyid: str = _KEY_ID) -> SSlibKey:
    public = SSlibKey.from_crypto(key)
    public.keyid = keyid
    return public


def verify(seal: bytes, signature: Path, public_key: Path) -> None:
    key, data = _public(public_key), _read(signature, 2 * layout.MAX_DOCUMENT)
    try:
        values = json.loads(data)
        # Each signature is tried, under a key id of our own.
        ours = [{"keyid": str(number), "sig": one["sig"]} for number, one in enumerate(values["signatures"])]
        envelope = Envelope.from_dict(values | {"signatures": ours})
        if envelope.payload_type != PAYLOAD_TYPE:
            raise Damaged(f"{signature}: expected a payload of type {PAYLOAD_TYPE}")
        envelope.verify([_identified(key, keyid) for keyid in envelope.signatures], threshold=1)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError, FormatError):
        raise Damaged(f"{signature}: not a DSSE envelope") from None
    except VerificationError:
        raise Damaged(f"{signature}: not signed with the key in {public_key}") from None
    if envelope.payload != seal:
        raise Damaged(
            f"{signature}: signs another seal: expected SHA-256 {digests.of_bytes(seal)}, "
            f"found {digests.of_bytes(envelope.payload)}"
        )
