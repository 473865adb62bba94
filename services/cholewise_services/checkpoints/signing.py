"""The checkpoint document, its Ed25519 signature and key files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct, structs

from cholewise_model.errors import InvalidFileError
from cholewise_services.checkpoints.atomic_files import write_new_file

CheckpointKind = Literal["routine", "backup", "restart", "head", "purge"]
MAX_FILE_BYTES = 2**20
_CONTEXT = b"cholewise audit checkpoint 1\n"
_PUBLIC_KEY = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----")
_KEY_ERRORS = (ValueError, TypeError, UnsupportedAlgorithm)


class Checkpoint(Struct, frozen=True):
    """A signed statement that at time `at` the audit log of `database` had `position` events, ending in `hash`."""

    database: str  # its location, which cannot be changed from inside the database
    origin: str  # the hash of the first event, which identifies the database after a move
    generation: int  # incremented by each restart; earlier generations no longer apply
    kind: CheckpointKind
    position: Annotated[int, Meta(ge=1, le=2**53)]
    hash: str
    at: str
    note: str
    revoked: tuple[int, ...] = ()  # token ids, so that restoring an older backup does not make them valid again
    key: str = ""
    signature: str = ""

    def sign_with_key(self, key: Ed25519PrivateKey) -> Checkpoint:
        unsigned = structs.replace(self, key=format_public_key(key.public_key()))
        return structs.replace(unsigned, signature=key.sign(unsigned._encode_payload()).hex())

    def has_valid_signature(self) -> bool:
        """Return whether `signature` verifies under `key`, whether or not that key is trusted."""
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            key.verify(bytes.fromhex(self.signature), self._encode_payload())
        except InvalidSignature, ValueError:
            return False
        return True

    def is_trusted(self, trusted_keys: set[str]) -> bool:
        return self.key in trusted_keys and self.has_valid_signature()

    def _encode_payload(self) -> bytes:
        return _CONTEXT + msgspec.json.encode(structs.astuple(self)[:-1])


def read_checkpoint(file: Path) -> Checkpoint:
    """Decode `file` without verifying its signature. Raise `ValueError` if it holds no checkpoint."""
    with file.open("rb") as content:
        try:
            return _decode_checkpoint(content.read(MAX_FILE_BYTES))
        except RecursionError:
            raise ValueError(f"{file} is nested too deeply") from None


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    return msgspec.json.encode(checkpoint) + b"\n"


_decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


def format_public_key(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def get_public_key_path(key_file: Path) -> Path:
    return key_file.with_name(f"{key_file.name}.pub")


def create_key(file: Path) -> None:
    """Create a key pair at `file` unless it exists. If processes race, one creates it and all use it."""
    if file.exists():
        return
    key = Ed25519PrivateKey.generate()
    with suppress(FileExistsError):
        write_new_file(file, key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
        get_public_key_path(file).unlink(missing_ok=True)
        write_new_file(get_public_key_path(file), public)


def read_private_key(file: Path) -> Ed25519PrivateKey:
    with suppress(*_KEY_ERRORS):
        if isinstance(key := pem.load_pem_private_key(file.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise InvalidFileError(
        f"{file} is not an Ed25519 private key in PEM form without a passphrase. "
        "`openssl genpkey -algorithm ed25519` makes one."
    )


def read_public_keys(file: Path) -> set[str]:
    with suppress(*_KEY_ERRORS):
        keys = [pem.load_pem_public_key(block) for block in _PUBLIC_KEY.findall(file.read_bytes())]
        if hex_keys := {format_public_key(key) for key in keys if isinstance(key, Ed25519PublicKey)}:
            return hex_keys
    raise InvalidFileError(f"{file} holds no Ed25519 public key in PEM form. `openssl pkey -pubout` gives one.")
