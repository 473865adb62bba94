"""Model version pages. An auditor reads and compares versions; an admin also activates them."""

from fastapi import Response
from msgspec import Struct

from cholewise_services.api.serialization import Id
from cholewise_services.console.context import RowId, SignedIn, create_router, parse_fields, redirect_to
from cholewise_services.usecases.models import model_versions
from cholewise_services.values import Note

router = create_router()


class _ShadowForm(Struct, frozen=True):
    model: RowId
    stop: bool = False


class _NoteForm(Struct, frozen=True):
    note: Note
    active: RowId | None = None  # the model that was active when the page was rendered


@router.get("/models")
def list_models(context: SignedIn) -> Response:
    return context.render_page("models", versions=context.run_use_case(model_versions.list_versions))


@router.post("/models/{id}/comparison")
def compare_model(context: SignedIn, id: Id) -> Response:
    return context.render_page("model_comparison", comparison=context.run_use_case(model_versions.compare_versions, id))


@router.post("/models/shadow")
def set_shadow_model(context: SignedIn) -> Response:
    model_versions.set_shadow_model.check_roles(context.actor)
    form = parse_fields(context.form, _ShadowForm)
    if form.stop:
        context.run_use_case(model_versions.stop_shadow_model, form.model)
    else:
        context.run_use_case(model_versions.set_shadow_model, form.model)
    return redirect_to("/models")


@router.post("/models/{id}/promotion")
def promote_model(context: SignedIn, id: Id) -> Response:
    form = parse_fields(context.form, _NoteForm)
    context.run_use_case(model_versions.promote_model, id, form.note, form.active)
    return redirect_to("/models")


@router.post("/models/{id}/roll-back")
def roll_back_model(context: SignedIn, id: Id) -> Response:
    context.run_use_case(model_versions.roll_back_model, parse_fields(context.form, _NoteForm).note, id)
    return redirect_to("/models")
