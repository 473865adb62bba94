"""Console pages for the site file: the active version, its history, and new entries with a preview."""

from fastapi import Response
from msgspec import Struct

from cholewise_model.errors import CholewiseError
from cholewise_services.api.serialization import Id, IdQuery
from cholewise_services.console.context import RowId, SignedIn, create_router, parse_fields, redirect_to
from cholewise_services.terminology.site_edits import EntryKind, SiteEntry
from cholewise_services.terminology.units import UNITS
from cholewise_services.terminology.vocabulary import CONCEPT_NAMES
from cholewise_services.usecases.feed import replays, site_mappings

router = create_router()
_UNIT_CODES = sorted({unit.code for unit in UNITS.values()}, key=str.lower)


class _EntryKindField(Struct, frozen=True):
    kind: EntryKind = "code"


class _RestoreForm(Struct, frozen=True):
    active: RowId  # the version that was active when the page was rendered


@router.get("/site")
def read_site_file(context: SignedIn, saved: bool = False) -> Response:
    site, position = (
        context.run_use_case(site_mappings.get_active_site),
        context.run_use_case(replays.get_audit_position),
    )
    return context.render_page("site_file", site=site, position=position, saved=saved)


@router.get("/site/site.yaml")
def download_site_file(context: SignedIn) -> Response:
    text = context.run_use_case(site_mappings.get_active_site).text
    return Response(text, headers={"content-disposition": "attachment"}, media_type="application/yaml")


@router.get("/site/entry")
def preview_entry(context: SignedIn, message: IdQuery = None) -> Response:
    """Render the form for a new entry and, once it is complete, the preview with the button that saves it."""
    site_mappings.preview_entry.check_roles(context.actor)
    form = {name: text.strip() for name, text in context.request.query_params.items()}
    kind, previews, error_text = parse_fields(form, _EntryKindField).kind, None, ""
    if form.get("sent") and form.get("means"):
        try:
            previews = context.run_use_case(
                site_mappings.preview_entry, parse_fields(form | {"kind": kind}, SiteEntry), message
            )
        except CholewiseError as error:
            error_text = str(error)
    return context.render_page(
        "site_entry",
        422 if error_text else 200,
        kind=kind,
        form=form,
        previews=previews,
        error_text=error_text,
        concepts=sorted(CONCEPT_NAMES),
        units=_UNIT_CODES,
    )


@router.post("/site/entry")
def save_entry(context: SignedIn) -> Response:
    site_mappings.save_entry.check_roles(context.actor)
    context.run_use_case(site_mappings.save_entry, parse_fields(context.form, SiteEntry))
    return redirect_to("/site", saved=True)


@router.post("/site/versions/{id}")
def restore_version(context: SignedIn, id: Id) -> Response:
    site_mappings.restore_version.check_roles(context.actor)
    context.run_use_case(site_mappings.restore_version, id, parse_fields(context.form, _RestoreForm).active)
    return redirect_to("/site", saved=True)
