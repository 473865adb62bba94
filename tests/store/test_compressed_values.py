import random
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from cholewise_store.compressed_values import (
    ADVICE_PREFIX,
    DICTIONARY_FILES,
    OBSERVATION_PREFIX,
    compress_json,
    compress_message,
    decompress_message,
    decompress_text,
    get_message_size,
    load_dictionary,
)


def test_dictionaries_that_stored_rows_depend_on_are_unchanged():
    assert {prefix: sha256(load_dictionary(prefix).dict_content).hexdigest() for prefix in DICTIONARY_FILES} == {
        ADVICE_PREFIX: "2e28aa4aab939d9defb50bcdc7622893e528aac3ecabc406089c3f10453e9ff0",
        OBSERVATION_PREFIX: "dd3e03d0d64ea12534bb763d1f9a3668ecd5bd68518e30a66e86c97224d784a0",
    }


@pytest.mark.parametrize("prefix", DICTIONARY_FILES)
@pytest.mark.parametrize("text", ["", "{}", '{"text":"µmol/L"}', "zstd1:", "9" * 1_000_000], ids=len)
def test_text_survives_compression(text, prefix):
    assert decompress_text(compress_json(text.encode(), prefix)) == text


def test_plain_and_damaged_values_are_returned_unchanged():
    for stored in ('{"status":"ready"}', compress_json(b'{"status":"ready"}', ADVICE_PREFIX)[:-8], "zstd1:é"):
        assert decompress_text(stored) == stored
    for stored in (b"MSH|^~\\&|", compress_message(b"MSH|^~\\&|")[:-2]):
        assert decompress_message(stored) == stored
    assert get_message_size(compress_message(b"MSH|^~\\&|")[:5]) == 5


def test_messages_survive_compression_in_concurrent_threads():
    rng = random.Random(1)
    messages = [b"MSH" + rng.randbytes(rng.randrange(200)) * 4 ** rng.randrange(7) for _ in range(200)]
    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(compress_message, messages))
    assert list(map(decompress_message, stored)) == messages
    assert list(map(get_message_size, stored)) == list(map(get_message_size, messages)) == list(map(len, messages))
