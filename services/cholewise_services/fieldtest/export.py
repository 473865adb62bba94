"""Export the field test as a pseudonymized table that `evaluate --cases` and `model learn` accept."""

import csv
import hashlib
import io
import re
import secrets
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice

import msgspec
from msgspec import Raw, Struct

from cholewise_model.catalog import DISEASES
from cholewise_model.evaluation.trial import EncounterRecord, Link, Selection
from cholewise_model.evidence.case import Value
from cholewise_model.evidence.findings import list_findings
from cholewise_model.evidence.values import parse_bounds
from cholewise_model.inference.network import DEFAULT_MODEL, load_network, parse_network
from cholewise_services.fieldtest.records import ProgressCallback, read_record_batches, resolve_scope
from cholewise_store.repositories import configuration
from cholewise_store.transaction import Snapshot

SHUFFLE_BATCH_SIZE = 10_000
MAX_EXPORTED_AGE = 90  # greater ages are rare enough to identify someone
_YES_NO, _PRESENCE = {True: "yes", False: "no", None: ""}, {True: "present", False: "absent", None: ""}
_ENCOUNTER_COLUMNS = ("encounter", "patient", "simulated", "site", "date")
_CONTEXT_COLUMNS = (*_ENCOUNTER_COLUMNS, "model", "model_version", "mode", "index_advice")
_LINK_COLUMNS = ("advised", "chosen", "standing", "agrees", "reason_code")


class _FindingValue(Struct, gc=False):
    value: Value
    state: str | None = None
    upper_limit: float | None = None


_decode_evidence = msgspec.json.Decoder(dict[str, _FindingValue]).decode


def generate_csv_chunks(
    snapshot: Snapshot, selection: Selection, progress: ProgressCallback | None = None
) -> Iterator[str]:
    """Yield the CSV text for `selection`. Findings come from the index advice, so no later evidence is included."""
    scope = resolve_scope(snapshot, selection)
    model_id = configuration.get_active_configuration(snapshot).model_id
    network = parse_network(configuration.get_model_text(snapshot, model_id))
    names = [finding.name for finding in list_findings(network) if finding.name not in ("age", "sex")]
    # Include the diseases that the active network lacks, so that any other can be evaluated on the table.
    diseases = list(dict.fromkeys([*network.diseases, *DISEASES]))
    nodes = {**load_network(DEFAULT_MODEL).nodes, **network.nodes}
    limits = {name: node.measure.upper_limit for name, node in nodes.items() if node.measure}
    findings = {name: limits.get(name) for name in names}
    links = [f"{kind}_{column}" for kind in ("test", "treatment") for column in _LINK_COLUMNS]
    links += [f"{kind}_{column}" for kind in ("test", "treatment") for column in ("choice_count", "override_count")]
    risks = [f"predicted_{name}" for name in diseases]
    outcomes = [*diseases, "complications", "recurrence", "outcome_source", "provisional_outcomes", "unblinded"]
    yield _format_csv([map(_sanitize_text, [*_CONTEXT_COLUMNS, "age", "sex", *names, *risks, *links, *outcomes])])
    key = secrets.token_bytes(32)  # never stored, so a guessed identifier cannot be tested against a pseudonym
    entries = chain.from_iterable(read_record_batches(snapshot, scope, progress))
    rows = (_build_row(*entry, key, findings, diseases) for entry in entries)
    # Sort by pseudonym, since the order of arrival would reveal the day of admission.
    while shuffled := sorted(islice(rows, SHUFFLE_BATCH_SIZE)):
        yield _format_csv(shuffled)


def _build_row(
    record: EncounterRecord,
    mrn: str,
    evidence_json: Raw,
    key: bytes,
    findings: dict[str, float | None],
    diseases: list[str],
) -> list[object]:
    evidence = _decode_evidence(evidence_json)
    model, outcomes = record.model, record.outcomes
    return [
        _derive_pseudonym(key, "E", str(record.encounter_id)),
        _derive_pseudonym(key, "P", f"{record.site}\0{mrn}"),
        _YES_NO[record.simulated],
        _sanitize_text(record.site),
        record.started_at[:7],
        *((_sanitize_text(model.name), _sanitize_text(model.version)) if model else ("", "")),
        record.mode,
        record.timing,
        None if record.age is None else min(record.age, MAX_EXPORTED_AGE),
        record.sex,
        *[_format_cell(evidence[name], limit) if name in evidence else "" for name, limit in findings.items()],
        *[record.probabilities.get(name) for name in diseases],
        *_format_link(record.test),
        *_format_link(record.treatment),
        *_count_choices(record.test_choices),
        *_count_choices(record.treatment_choices),
        *[_PRESENCE[outcomes.diagnoses.get(name)] for name in diseases],
        _YES_NO[outcomes.complications],
        _YES_NO[outcomes.recurrence],
        outcomes.source,
        " ".join(name for name, source in outcomes.sources.items() if source == "feed"),
        _YES_NO[record.is_unblinded],
    ]


def _format_link(link: Link) -> tuple[str | None, ...]:
    return link.advised, link.chosen, link.standing, _YES_NO[link.agrees], link.reason_code


def _count_choices(links: tuple[Link, ...]) -> tuple[int, int]:
    return len(links), sum(link.standing == "overridden" for link in links)


def _format_cell(finding: _FindingValue, model_limit: float | None) -> str | float:
    """Return a censored number as its state. Soft evidence, or a range that spans states, is `equivocal`.

    The table has no reference ranges, so a number is rescaled from the sender's upper limit of normal to `model_limit`.
    """
    value = finding.value
    if isinstance(value, float) and model_limit and finding.upper_limit:
        return round(value * model_limit / finding.upper_limit, 3)
    if isinstance(value, str):
        return _sanitize_text((finding.state or "equivocal") if parse_bounds(value) else value)
    return "equivocal" if isinstance(value, dict) else value


def _derive_pseudonym(key: bytes, prefix: str, identity: str) -> str:
    return prefix + hashlib.blake2b((prefix + identity).encode(), key=key, digest_size=10).hexdigest()


@lru_cache(1024)
def _sanitize_text(text: str) -> str:
    """Remove the characters of `text` that could start a spreadsheet formula under any separator."""
    return re.sub(r"[^\w.-]+", " ", text).lstrip(" -").rstrip()


def _format_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
