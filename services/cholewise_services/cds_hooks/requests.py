"""The CDS Hooks request fields that the service reads. Other fields, including `fhirServer`, are ignored."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from cholewise_model.catalog import EXAMINATIONS, Examination
from cholewise_model.errors import CholewiseError
from cholewise_services.fhir.terms import V2_SYSTEMS
from cholewise_services.terminology.concepts import resolve_concept
from cholewise_services.terminology.site_file import Site
from cholewise_services.terminology.studies import classify_study, classify_treatment
from cholewise_services.values import Note, Timestamp

MAX_ITEMS = 200
type BoundedList[T] = Annotated[tuple[T, ...], Meta(max_length=MAX_ITEMS)]
type NonEmptyList[T] = Annotated[tuple[T, ...], Meta(min_length=1, max_length=MAX_ITEMS)]
BoundedText = Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00]*$")]
Id = Annotated[str, Meta(pattern=r"^[!-~]{1,200}$(?!\n)")]
_HISTORY = re.compile(r"/_history/[^/]*$")


class MissingPrefetchError(CholewiseError):
    pass


class _RequestStruct(Struct, frozen=True, rename="camel"):
    pass


class FhirCoding(_RequestStruct, frozen=True):
    system: BoundedText = ""
    code: BoundedText = ""
    display: BoundedText = ""


class FhirConcept(_RequestStruct, frozen=True):
    coding: BoundedList[FhirCoding] = ()
    text: BoundedText = ""


class FhirReference(_RequestStruct, frozen=True):
    reference: BoundedText = ""
    display: BoundedText = ""

    def contradicts_patient(self, patient_id: str) -> bool:
        """Return whether this relative or absolute reference points to anything other than `patient_id`."""
        return bool(self.reference) and not f"/{_HISTORY.sub('', self.reference)}".endswith(f"/Patient/{patient_id}")


class FhirIdentifier(_RequestStruct, frozen=True):
    use: BoundedText = ""
    type: FhirConcept = FhirConcept()
    system: BoundedText = ""
    value: BoundedText = ""
    assigner: FhirReference = FhirReference()


class _Resource(_RequestStruct, frozen=True, tag_field="resourceType"):
    pass


class FhirPatient(_Resource, frozen=True, tag="Patient"):
    id: Id
    identifier: BoundedList[FhirIdentifier] = ()
    birth_date: Annotated[str, Meta(pattern=r"^([0-9]{4}(-[0-9]{2}){0,2})?$")] = ""


class FhirEncounter(_Resource, frozen=True, tag="Encounter"):
    id: Id
    identifier: BoundedList[FhirIdentifier] = ()
    subject: FhirReference = FhirReference()


class FhirOperationOutcome(_Resource, frozen=True, tag="OperationOutcome"):
    """A failed prefetch."""


class _ServiceRequest(_RequestStruct, frozen=True):
    id: Id = ""
    code: FhirConcept = FhirConcept()
    subject: FhirReference = FhirReference()


class FhirEntry(_RequestStruct, frozen=True):
    resource: dict[str, Any] = {}
    full_url: BoundedText = ""


class FhirBundle(_Resource, frozen=True, tag="Bundle"):
    entry: Annotated[tuple[FhirEntry, ...], Meta(max_length=1000)] = ()


class HookPrefetch(_RequestStruct, frozen=True):
    """Prefetched resources. A key is omitted if it was not fetched, and null if the resource does not exist."""

    patient: FhirPatient | FhirOperationOutcome | UnsetType | None = UNSET
    encounter: FhirEncounter | FhirOperationOutcome | None = None


class HookContext(_RequestStruct, frozen=True, kw_only=True):
    user_id: Id
    patient_id: Id
    encounter_id: Annotated[str, Meta(pattern=r"^[!-~]{0,200}$(?!\n)")] | None = None


class SigningContext(HookContext, frozen=True, kw_only=True):
    draft_orders: FhirBundle


class OrderContext(SigningContext, frozen=True, kw_only=True):
    selections: BoundedList[Id]


class HookCall(_RequestStruct, frozen=True, kw_only=True):
    hook_instance: Id
    context: HookContext
    prefetch: HookPrefetch | None = None

    def list_patient_numbers(self) -> set[str]:
        """Return the values of all identifiers of the prefetched patient, of any type and authority."""
        patient = self.prefetch and self.prefetch.patient
        return {item.value.strip() for item in patient.identifier} if isinstance(patient, FhirPatient) else set()

    def validate_prefetch(self) -> tuple[FhirPatient | None, FhirEncounter | None]:
        """Return the prefetched patient and encounter. Raise if they do not match `context`."""
        prefetch = self.prefetch or HookPrefetch()
        patient, encounter, context = prefetch.patient, prefetch.encounter, self.context
        if patient is None:
            return None, None
        if not isinstance(patient, FhirPatient):
            raise MissingPrefetchError("Prefetch `patient`: Cholewise does not call the FHIR server itself.")
        if context.patient_id.removeprefix("Patient/") != patient.id:
            raise CholewiseError("The prefetched patient is not the one that context.patientId names.")
        if not isinstance(encounter, FhirEncounter):
            return patient, None
        if context.encounter_id and context.encounter_id.removeprefix("Encounter/") != encounter.id:
            raise CholewiseError("The prefetched encounter is not the one that context.encounterId names.")
        if encounter.subject.contradicts_patient(patient.id):
            raise CholewiseError("The prefetched encounter's subject is not the patient in context.")
        return patient, encounter


class PatientView(HookCall, frozen=True, kw_only=True):
    hook: Literal["patient-view"]


class OrderSelect(HookCall, frozen=True, kw_only=True):
    hook: Literal["order-select"]
    context: OrderContext


class OrderSign(HookCall, frozen=True, kw_only=True):
    hook: Literal["order-sign"]
    context: SigningContext


DraftAction = Examination | Literal["ercp"]


class DraftOrder(Struct, frozen=True):
    reference: str  # empty if the order has no id
    action: DraftAction
    selected: bool


def parse_draft_orders(context: SigningContext, patient_id: str, site: Site) -> list[DraftOrder]:
    """Return the drafts of biliary imaging and ERCP. Raise if an order's subject is not `patient_id`."""
    drafts = []
    selections = context.selections if isinstance(context, OrderContext) else None  # all are being signed
    for entry in context.draft_orders.entry:
        if entry.resource.get("resourceType") != "ServiceRequest":
            continue
        try:
            order = msgspec.convert(entry.resource, _ServiceRequest)
        except msgspec.ValidationError as error:
            raise CholewiseError(f"A ServiceRequest in draftOrders is malformed: {str(error)[:300]}.") from None
        if order.subject.contradicts_patient(patient_id):
            raise CholewiseError("A draft order's subject is not the patient in context.")
        if action := _identify_action(order.code, site):
            reference = f"ServiceRequest/{order.id}" if order.id else entry.full_url
            selected = selections is None or any(name in selections for name in (reference, order.id, entry.full_url))
            drafts.append(DraftOrder(reference, action, selected))
    return drafts


def _identify_action(code: FhirConcept, site: Site) -> DraftAction | None:
    """Map `code` as the feed maps orders: site file codes take precedence over standard codes and names."""
    sent = {(coding.system, coding.code) for coding in code.coding}
    actions: tuple[DraftAction, ...] = (*EXAMINATIONS, "ercp")
    for action in actions:
        if (order := site.orders.get(action)) and (order.system, order.code) in sent:
            return action
    concepts = []
    for coding in code.coding[:10] or (FhirCoding(),):
        systems = dict.fromkeys((V2_SYSTEMS.get(coding.system, coding.system), coding.system))
        codings = [(coding.code.strip(), system) for system in systems]
        concepts.append(resolve_concept(codings, (coding.display or code.text).strip(), site))
    for concept in sorted(concepts, key=lambda candidate: (not candidate.local, not candidate.names)):
        if classify_treatment(concept):
            return "ercp"
        if (study := classify_study(concept)) or concept.local:
            return None if study == "other" else study
    return None


class AcceptedSuggestion(_RequestStruct, frozen=True):
    id: Id


class OverrideExtension(Struct, frozen=True):
    """How Epic reports a reason that was configured in Epic."""

    display: BoundedText = msgspec.field(default="", name="com.epic.cdshooks.feedback.overrideReason.reasonDisplay")


class OverrideReason(_RequestStruct, frozen=True):
    reason: FhirCoding = FhirCoding()
    user_comment: Note = ""
    extension: OverrideExtension = OverrideExtension()


class CardFeedback(_RequestStruct, frozen=True):
    card: Id
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Timestamp
    accepted_suggestions: BoundedList[AcceptedSuggestion] = ()
    override_reason: OverrideReason | None = None
    override_reasons: OverrideReason | None = None  # the spelling in Epic's documentation


class HookFeedback(_RequestStruct, frozen=True):
    feedback: NonEmptyList[CardFeedback]
