"""Routes for model versions, advice recomputation and record access reports."""

from typing import Annotated, Literal, cast

from fastapi import Path, Query
from msgspec import Meta, Struct

from cholewise_model import yaml_io
from cholewise_model.errors import CholewiseError
from cholewise_model.inference.network import CHALLENGER_MODEL, load_network, parse_network
from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import Cursor, IdQuery, Text
from cholewise_services.usecases.audit import readers, recompute
from cholewise_services.usecases.models import model_versions
from cholewise_services.usecases.models.model_comparison import ModelComparison
from cholewise_services.usecases.models.model_versions import ModelVersion
from cholewise_services.values import Note
from cholewise_store.repositories.model_registry import Stage

router = JsonRouter(prefix="/v1")
MAX_RECOMPUTED = 2000  # per request, which then takes about a second
ModelReference = Annotated[str, Path(max_length=200, description="An id, a name, or NAME:VERSION.")]
_NOTE, _STAGE = {"note": "Agreed at the March review"}, {"stage": "lab_test"}  # request examples


class ModelVersions(Struct):
    items: list[ModelVersion]


class NewModel(Struct, frozen=True, forbid_unknown_fields=True):
    """A model to register. Exactly one of `text` and `shipped` is required."""

    text: Annotated[str, Meta(description="A model file's YAML.")] = ""
    shipped: Literal["meta-analytic-2024", "biliary", "haddawy-1994"] | None = None
    note: Note = ""


class Why(Struct, frozen=True, forbid_unknown_fields=True):
    note: Note = ""


class NewStage(Struct, frozen=True, forbid_unknown_fields=True):
    stage: Stage
    note: Note = ""


@router.define_route("GET /models", model_versions.list_versions, tags=["auditor", "admin"])
def list_models(caller: Authenticated) -> ModelVersions:
    """Return every registered version with its use, stage and stage history."""
    return ModelVersions(caller.run_use_case(model_versions.list_versions))


@router.define_route(
    "POST /models",
    model_versions.register_model,
    status=201,
    example={"shipped": CHALLENGER_MODEL},
    max_body_bytes=2 * yaml_io.MAX_BYTES,
    tags=["admin"],
)
def register_model(caller: Authenticated, body: NewModel) -> ModelVersion:
    """Store a model version. It is unused until it is put in shadow or promoted."""
    if bool(body.text) == bool(body.shipped):
        raise CholewiseError("Give either the model's text or the name of a shipped model.")
    network = parse_network(body.text) if body.text else load_network(body.shipped)
    return caller.run_use_case(model_versions.register_model, network, body.note)


@router.define_route("POST /models/{model}/shadow", model_versions.set_shadow_model, tags=["admin"])
def shadow_model(caller: Authenticated, model: ModelReference) -> ModelVersion:
    """Run `model` in shadow: its advice is stored with the active model's and never served."""
    return cast(ModelVersion, caller.run_use_case(model_versions.set_shadow_model, model))


@router.define_route("DELETE /models/shadow", model_versions.stop_shadow_model, tags=["admin"])
def stop_shadow(caller: Authenticated, model: Text = None) -> ModelVersions:
    """Stop the shadow model, only if it is `model` where that is given. Its stored advice is retained."""
    caller.run_use_case(model_versions.stop_shadow_model, model)
    return list_models(caller)


@router.define_route("GET /models/{model}/comparison", model_versions.compare_versions, tags=["auditor", "admin"])
def compare_model(caller: Authenticated, model: ModelReference, against: Text = None) -> ModelComparison:
    """Compare `model` with `against` (default: the active version) on encounters where one shadowed the other."""
    return caller.run_use_case(model_versions.compare_versions, model, against)


@router.define_route("POST /models/{model}/promotion", model_versions.promote_model, example=_NOTE, tags=["admin"])
def promote_model(caller: Authenticated, model: ModelReference, body: Why) -> ModelVersion:
    """Activate `model` in every process and recompute the advice of open encounters."""
    return caller.run_use_case(model_versions.promote_model, model, body.note)


@router.define_route("POST /models/rollback", model_versions.roll_back_once, example=_NOTE, tags=["admin"])
def roll_back_model(caller: Authenticated, body: Why, to: Text = None) -> ModelVersion:
    """Undo the latest promotion that is not yet rolled back. A retry within 2 minutes undoes no second one."""
    return caller.run_use_case(model_versions.roll_back_once, body.note, to)


@router.define_route("POST /models/{model}/stage", model_versions.set_stage, example=_STAGE, tags=["admin"])
def set_model_stage(caller: Authenticated, model: ModelReference, body: NewStage) -> ModelVersion:
    """Record the life cycle stage of `model`."""
    return caller.run_use_case(model_versions.set_stage, model, body.stage, body.note)


@router.define_route("GET /audit/replay", recompute.recompute_advice, tags=["auditor"])
def recompute_advice(
    caller: Authenticated,
    advice: IdQuery = None,
    encounter: IdQuery = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=MAX_RECOMPUTED)] = MAX_RECOMPUTED,
) -> recompute.Recomputation:
    """Recompute one `advice`, one `encounter`'s advice or all advice, and compare it with the stored advice."""
    return caller.run_use_case(
        recompute.recompute_advice, advice_id=advice, encounter_id=encounter, cursor=cursor, limit=limit
    )


@router.define_route("GET /audit/readers", readers.list_readers, tags=["auditor"])
def list_readers(
    caller: Authenticated, mrn: Text = None, authority: Text = None, encounter: IdQuery = None
) -> readers.Readers:
    """Return who has read `encounter`, or any encounter of `mrn`, including merged encounters."""
    return caller.run_use_case(readers.list_readers, mrn=mrn, authority=authority, encounter_id=encounter)
