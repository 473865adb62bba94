"""The normal form in which names and numbers are searched, so that both databases match them alike."""

import unicodedata


def normalize_search_text(*values: str | None) -> str:
    """Return the words of `values` without case, accents or punctuation: `O'Néil, Ann` gives `oneil ann`."""
    text = unicodedata.normalize("NFKD", " ".join(filter(None, values)).replace(",", " ")).casefold()
    return " ".join(filter(None, ("".join(filter(str.isalnum, word)) for word in text.split())))
