"""The stored forms of large values, as Zstandard frames. Release 0.1.0 stored them uncompressed, which is also read.

JSON is stored as a prefix and the Base64 of a frame. The prefix names a raw-content dictionary. Stored rows cannot be
read without its exact bytes, so another dictionary needs another prefix. A raw message is a frame with no dictionary.
"""

import threading
from binascii import a2b_base64, b2a_base64
from compression import zstd
from functools import cache
from importlib.resources import files

ADVICE_PREFIX, OBSERVATION_PREFIX = "zstd1:", "zstd2:"
DICTIONARY_FILES = {ADVICE_PREFIX: "advice_dictionary_1.jsonl", OBSERVATION_PREFIX: "observation_dictionary_1.jsonl"}
_PREFIX_LENGTH = len(ADVICE_PREFIX)
_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"  # no HL7 message starts with it
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


@cache
def load_dictionary(prefix: str) -> zstd.ZstdDict:
    return zstd.ZstdDict(files("cholewise_store").joinpath(DICTIONARY_FILES[prefix]).read_bytes(), is_raw=True)


class _Compressors(threading.local):
    """Each thread reuses its compressors, since creating one takes longer than compressing a row."""

    def __init__(self) -> None:
        self.plain = zstd.ZstdCompressor(options=_OPTIONS | {zstd.CompressionParameter.compression_level: 1})
        self.by_prefix = {
            prefix: zstd.ZstdCompressor(options=_OPTIONS, zstd_dict=load_dictionary(prefix).as_digested_dict)
            for prefix in DICTIONARY_FILES
        }


_get_compressors = cache(_Compressors)


def compress_json(encoded: bytes, prefix: str) -> str:
    frame = _get_compressors().by_prefix[prefix].compress(encoded, zstd.ZstdCompressor.FLUSH_FRAME)
    return prefix + b2a_base64(frame, newline=False).decode()


def decompress_text(stored: str) -> str:
    """Return the JSON of `stored`. A damaged value is returned as it is, so that it fails as invalid JSON does."""
    if (prefix := stored[:_PREFIX_LENGTH]) not in DICTIONARY_FILES:
        return stored
    try:
        return zstd.decompress(a2b_base64(stored[_PREFIX_LENGTH:]), load_dictionary(prefix)).decode()
    except ValueError, zstd.ZstdError:
        return stored


def compress_message(raw: bytes) -> bytes:
    return _get_compressors().plain.compress(raw, zstd.ZstdCompressor.FLUSH_FRAME)


def decompress_message(stored: bytes) -> bytes:
    """Return the message as it was received. A damaged value is returned as it is, and is then unreadable as HL7."""
    try:
        return zstd.decompress(stored) if stored.startswith(_FRAME_MAGIC) else stored
    except zstd.ZstdError:
        return stored


def get_message_size(stored: bytes) -> int:
    """Return the size of the message as it was received, without decompressing it."""
    try:
        size = zstd.get_frame_info(stored).decompressed_size if stored.startswith(_FRAME_MAGIC) else None
    except zstd.ZstdError:  # a damaged frame, which `decompress_message` returns as it is
        size = None
    return len(stored) if size is None else size
