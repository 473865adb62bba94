import pytest

from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import load_network
from cholewise_services.cli.bootstrap import open_service
from cholewise_services.usecases.audit import recompute
from cholewise_services.usecases.models import model_versions
from cholewise_store.repositories import configuration
from tests.services.usecases.models.test_model_versions import create_imaged_patient, get_model_uses
from tests.support.inprocess import InProcessService, open_in_process_service


def reopen_store(directory, **settings):
    """Return the model uses and the audit event count after opening the store with `settings`."""
    with open_service(directory, None, create=True, **settings) as context:
        service = InProcessService(context)
        return get_model_uses(service), service.verify_audit_log().events


def test_new_store_has_biliary_and_a_given_model_is_recorded_once(tmp_path):
    assert reopen_store(tmp_path)[0] == {"biliary:1": "active"}
    chosen = reopen_store(tmp_path, model="haddawy-1994")
    assert chosen[0] == {"haddawy-1994:1": "active"}
    for settings in ({}, {"model": "haddawy-1994"}, {"initial_model": "biliary"}):
        assert reopen_store(tmp_path, **settings) == chosen


def test_restart_with_the_same_setting_does_not_undo_a_rollback(service, tmp_path):
    assert reopen_store(tmp_path, model="meta-analytic-2024")[0]["meta-analytic-2024:1"] == "active"
    service.call(model_versions.roll_back_model)
    assert reopen_store(tmp_path, model="meta-analytic-2024")[0]["haddawy-1994:1"] == "active"


def test_model_file_that_cannot_advise_leaves_the_store_unchanged(tmp_path):
    before, file = reopen_store(tmp_path), tmp_path / "model.yaml"
    file.write_text(load_network().changed(name="local").text.replace("anorexia:", "hiccups:"), encoding="utf-8")
    for directory in (tmp_path, tmp_path / "new"):
        with pytest.raises(CholewiseError, match="hiccups is not a finding"):
            reopen_store(directory, model=str(file))
    assert reopen_store(tmp_path) == before


@pytest.mark.parametrize(("fixture", "other"), [("service", "biliary"), ("biliary_service", "haddawy-1994")])
def test_either_network_shadows_is_compared_with_and_replaces_the_other(request, fixture, other):
    service = request.getfixturevalue(fixture)
    service.call(model_versions.register_model, load_network(other))
    service.call(model_versions.set_shadow_model, other)
    patient = create_imaged_patient(service, "Gallstones. A stone is seen in the dilated common bile duct.")
    first = service.get_recommendation(patient).model.name
    comparison = service.call(model_versions.compare_versions)
    assert (comparison.encounters, comparison.model.name, comparison.against.name) == (1, other, first)
    assert "cholecystitis" in comparison.shifts
    assert "cholangitis" not in comparison.shifts

    service.call(model_versions.promote_model, other)
    promoted = service.get_recommendation(patient)
    assert (promoted.model.name, "The model has changed." in promoted.changes) == (other, True)
    service.call(model_versions.roll_back_model)
    assert service.get_recommendation(patient).model.name == first
    result = service.call(recompute.recompute_advice)
    assert result.identical == result.checked >= 4


@pytest.mark.parametrize(
    ("starts", "expected_mode"),
    [
        ([{"initial_mode": "silent"}], "silent"),
        ([{}, {}, {"initial_mode": "silent"}], "silent"),  # `migrate` and `token create` record no mode
        ([{"initial_mode": "silent"}, {"initial_mode": "live"}], "silent"),
        ([{"initial_mode": "live"}, {"initial_mode": "silent"}], "live"),
        ([{}, {"mode": "live", "initial_mode": "silent"}, {"initial_mode": "silent"}], "live"),
        ([{"initial_mode": "silent"}, {"mode": "live"}, {"initial_mode": "silent"}], "live"),
    ],
)
def test_initial_mode_applies_only_until_a_mode_is_recorded(tmp_path, starts, expected_mode):
    for settings in starts:
        with open_in_process_service(tmp_path, **settings) as service:
            mode = service.context.read(configuration.get_active_configuration).mode
    assert mode == expected_mode
