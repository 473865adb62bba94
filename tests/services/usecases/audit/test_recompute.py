import json
import math
import sqlite3
from contextlib import closing

import pytest

from cholewise_model.inference.network import CHALLENGER_MODEL, load_network
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.audit import recompute
from cholewise_services.usecases.models import model_versions
from cholewise_store.compressed_values import decompress_text
from cholewise_store.schema import advice
from tests.support.messages import Patient


def create_advised_encounter(service):
    patient = Patient.create()
    for message in (
        patient.build_registration(),
        patient.build_wbc(13),
        patient.build_ultrasound("Probable gallbladder wall thickening."),
    ):
        service.send(message)
        service.compute_pending_advice()
    return service.get_encounter_id(patient)


def rewrite_last_advice(service, column, change):
    """Apply `change` to `column` of the newest advice, as if another machine or release had stored it."""
    with closing(sqlite3.connect(service.database.file)) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        advice_id, old = database.execute(f"SELECT id, {column} FROM advice ORDER BY id DESC").fetchone()
        database.execute(f"UPDATE advice SET {column} = ? WHERE id = ?", (change(decompress_text(old)), advice_id))
    return advice_id


def make_json_editor(path, change):
    def edit_json(text):
        parent = document = json.loads(text)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = change(parent[path[-1]])
        return json.dumps(document)

    return edit_json


def test_advice_recomputes_identically_under_its_stored_model(each_service, monkeypatch):
    service = each_service
    monkeypatch.setattr(recompute, "BATCH_SIZE", 2)
    encounter_id = create_advised_encounter(service)
    challenger = service.call(model_versions.register_model, load_network(CHALLENGER_MODEL))
    service.call(model_versions.set_shadow_model, challenger.id)
    create_advised_encounter(service)
    service.call(model_versions.promote_model, challenger.id)
    service.compute_pending_advice()
    progress_calls, row_count = [], service.count_rows(advice)
    result = service.call(recompute.recompute_advice, progress=lambda *counts: progress_calls.append(counts))
    assert (result.checked, result.identical, result.next, progress_calls[-1]) == (
        row_count,
        row_count,
        None,
        (row_count, row_count),
    )
    assert service.call(recompute.recompute_advice, encounter_id=encounter_id).identical == 6

    pages = [service.call(recompute.recompute_advice, limit=5)]
    while pages[-1].next:
        pages.append(service.call(recompute.recompute_advice, limit=5, cursor=int(pages[-1].next)))
    assert ([page.checked for page in pages], row_count) == ([5, 5, 3], 13)


@pytest.mark.parametrize(
    ("column", "change", "category", "where"),
    [
        (
            "body",
            make_json_editor(["probabilities", "cholecystitis"], lambda p: math.nextafter(p, 1)),
            "within_rounding",
            None,
        ),
        (
            "body",
            make_json_editor(["treatment", "options", 0, "qalys_lost"], lambda p: round(p + 1e-4, 4)),
            "within_rounding",
            None,
        ),
        ("body", make_json_editor(["treatment", "reason"], str.upper), "reworded", None),
        (
            "body",
            make_json_editor(["probabilities", "gallstones"], lambda p: p + 1e-7),
            "different",
            "probabilities.gallstones",
        ),
        ("body", make_json_editor(["next_step", "action"], lambda _: "mri"), "different", "next_step.action"),
        (
            "body",
            make_json_editor(["evidence", "us_thick_wall", "text"], str.upper),
            "different",
            "evidence.us_thick_wall.text",
        ),
        (
            "body",
            make_json_editor(["treatment", "options"], lambda options: options[1:]),
            "different",
            "treatment.options",
        ),
        ("inputs", make_json_editor(["findings", "wbc", "value"], lambda _: 8.0), "different", "evidence.wbc.state"),
        ("inputs", lambda text: text[:-1], "different", "the stored record"),
        ("treatment", lambda _: "drainage", "different", "the recorded actions"),
    ],
)
def test_rounding_and_rewording_are_distinguished_from_real_differences(service, column, change, category, where):
    create_advised_encounter(service)
    advice_id = rewrite_last_advice(service, column, change)
    result = service.call(recompute.recompute_advice, advice_id=advice_id)
    assert (result.checked, getattr(result, category)) == (1, 1)
    assert [(difference.advice_id, difference.where) for difference in result.differences] == (
        [(advice_id, where)] if where else []
    )


def test_recomputing_missing_advice_raises_not_found(service):
    for filters in ({"advice_id": 1}, {"encounter_id": 1}):
        with pytest.raises(NotFoundError):
            service.call(recompute.recompute_advice, **filters)


@pytest.mark.parametrize(
    ("column", "change", "category"),
    [
        ("body", str, "earlier_rules"),
        ("body", make_json_editor(["warnings"], lambda _: [{"code": "peritonitis", "text": ""}]), "earlier_rules"),
        ("body", make_json_editor(["probabilities", "gallstones"], lambda value: value + 1e-7), "different"),
        ("body", make_json_editor(["policy_sha256"], str.upper), "different"),
        ("inputs", make_json_editor(["findings", "wbc", "value"], lambda _: 8.0), "different"),
        ("treatment", lambda _: "drainage", "different"),
    ],
)
def test_advice_under_earlier_rules_must_keep_its_probabilities(service, monkeypatch, column, change, category):
    create_advised_encounter(service)
    advice_id = rewrite_last_advice(service, column, change)
    monkeypatch.setattr(recompute, "RULES_VERSION", recompute.RULES_VERSION + 1)
    report = service.call(recompute.recompute_advice, advice_id=advice_id)
    assert (report.checked, getattr(report, category)) == (1, 1)
