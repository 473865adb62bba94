"""Maps orders and their cancellations, and builds the keys that link results to them."""

from cholewise_model.catalog import Treatment
from cholewise_model.evidence.observations import Order, Procedure, Result
from cholewise_model.evidence.result_versions import UNNUMBERED_PREFIX, build_timed_key, build_untimed_key
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.complaints import build_bedside_findings, collect_field_mentions, emit_enrollment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.segment_groups import ABSENT, RequestGroup
from cholewise_services.hl7.mapping.statuses import describe_unavailability, get_order_effect
from cholewise_services.radiology import is_withdrawn
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.mapped_message import shorten_key
from cholewise_services.terminology.panels import find_panel_findings
from cholewise_services.terminology.studies import Study, classify_study, classify_treatment

ORDER_TYPES = frozenset(("ORM", "OMG", "OMI", "OML", "ORR", "ORG", "ORI"))


class ObservationRequest:
    """The values of one ORC, OBR and TXA group that apply to all of its observations."""

    def __init__(self, context: MappingContext, group: RequestGroup) -> None:
        obr, orc, txa = group.obr, group.orc, group.txa
        self.group = group
        self.placer = obr.get(2) or orc.get(2) or txa.get(14)
        self.filler = obr.get(3) or orc.get(3) or txa.get(15)
        number = self.filler or (self.placer and f"placer {self.placer}")
        self.order_key = number and context.build_key(number)
        self.status = obr.get(25).upper()
        self.service: Concept = context.resolve_concept(obr.get_raw(4))
        self.study: Study | None = classify_study(self.service, obr.get(24)[:8]) if self.service.code else None
        self.panel = self.study if self.study and self.study != "other" else self.service.code.upper()
        self.unavailability = describe_unavailability(self.status, txa.get(19).upper())
        self.service_text, self.specimen = obr.get_raw(4)[:300], f"{obr.get_raw(15)}{group.specimen}"[:300]
        self.named_specimen = ""  # from an OBX
        self._issued_at = ""
        self._observation_times: dict[str, tuple[str, str]] = {}  # by OBX-14

    def get_issue_time(self, context: MappingContext) -> str:
        """Return OBR-22, else MSH-7. It is parsed on first use, so that an unused invalid time is no problem."""
        self._issued_at = self._issued_at or context.get_timestamp((self.group.obr, 22))
        return self._issued_at

    def get_observation_times(self, context: MappingContext, obx: Segment) -> tuple[str, str]:
        """Return the time at which `obx` was taken, empty if it is not stated, and the best estimate of that time."""
        if not (times := self._observation_times.get(field := obx.get_raw(14))):
            obr = self.group.obr
            observed_at = context.get_timestamp((obx, 14), (obr, 7), (obr, 22), (context.message.header, 7))
            times = self._observation_times[field] = context.find_timestamp((obx, 14), (obr, 7)), observed_at
        return times

    def get_cancellation_scope(self, context: MappingContext) -> str:
        """Return the key that OBR-25 `X` cancels: the order's or, with no order number, the test code and time."""
        if self.order_key or self.group.obr is ABSENT:
            return self.order_key
        taken_at = context.find_timestamp((self.group.obr, 7))
        return shorten_key(f"{UNNUMBERED_PREFIX}{context.message.sender}|{self.service.code}|{taken_at}")

    def build_result_key(self, context: MappingContext, name: str, taken_at: str, serial: bool = False) -> str:
        """Return the key shared by the versions of result `name`, timed if `serial` or there is no order number."""
        series = shorten_key(f"{self.order_key or context.message.sender}|{name}")
        if self.order_key and not serial:
            return series
        if taken_at:
            return build_timed_key(series, taken_at)
        return build_untimed_key(series, f"{context.sent_at} {context.message.fingerprint[:16]}")

    def list_order_numbers(self) -> tuple[str, ...]:
        """Return the order's numbers with and without the sender, since placer and filler are different senders."""
        numbers = (self.placer and f"placer {self.placer}", self.filler and f"filler {self.filler}", self.order_key)
        return tuple(shorten_key(number) for number in numbers if number)


def _get_order_time(context: MappingContext, group: RequestGroup) -> str:
    """Return when the order was placed, at the latest MSH-7: an order's OBR-7 is often a future appointment."""
    return min(context.get_timestamp((group.orc, 9), (group.obr, 6), (group.obr, 7)), context.sent_at)


def map_order(context: MappingContext, request: ObservationRequest, is_result_message: bool) -> None:
    """Emit an examination's order. A report emits it again, since only the report may carry both order numbers."""
    group, study = request.group, request.study
    is_order_message = context.type in ORDER_TYPES
    treatment = classify_treatment(request.service)
    if not (study or treatment or is_order_message):
        return
    effect = "cancel" if request.status == "X" else get_order_effect(group.control, group.orc.get(5).upper())
    if effect == "ignore":
        return
    numbers = request.list_order_numbers()
    if treatment:
        study = None
    elif study == "other":
        if group.control not in ("XO", "XX"):
            return
        study, effect = None, "cancel"  # changed, perhaps from a study of the gallbladder
    elif not study and (request.service.code or effect == "place"):
        context.add_unmapped_code(request.service)
        return
    if not numbers and (effect == "cancel" or is_result_message):
        return
    numbers, ordered_at = numbers or (context.build_key(str(study or treatment)),), _get_order_time(context, group)
    order = Order(
        numbers=numbers,
        study=study,
        treatment=treatment,
        cancelled=effect == "cancel",
        action="place" if effect == "cancel" else effect,
        observed_at=ordered_at,
        **context.origin,
    )
    context.emit_observation(order)
    if treatment and is_result_message and group.body and not order.cancelled and request.status in ("", "P", "F", "C"):
        _map_treatment_report(context, request, treatment)


def _map_treatment_report(context: MappingContext, request: ObservationRequest, treatment: Treatment) -> None:
    """Emit the procedure that a report shows to be done, and the report, whose retraction undoes the procedure."""
    obr, segments = request.group.obr, [context.get_segment(index) for index in request.group.body]
    results = [segment for segment in segments if segment.fields[0] == "OBX"]
    is_retracted = bool(results) and all(obx.get(11).upper() in ("D", "W") for obx in results)
    is_retracted = is_retracted or is_withdrawn(" ".join(obx.get_text(5)[:2000] for obx in results[:200]))
    performed_at = context.get_timestamp((obr, 7))
    report = Result(
        key=request.build_result_key(context, treatment, context.find_timestamp((obr, 7))),
        order=request.get_cancellation_scope(context),
        status="retracted" if is_retracted else "corrected" if request.status == "C" else "final",
        issued_at=request.get_issue_time(context),
        panel=request.panel,
        observed_at=performed_at,
        **context.origin,
    )
    context.emit_observation(report)
    if not is_retracted:
        code, origin = request.service.code, context.origin
        context.emit_observation(
            Procedure(treatment=treatment, code=code, report_key=report.key, observed_at=performed_at, **origin)
        )
    elif request.order_key:
        context.emit_observation(build_cancellation(context, request.order_key, performed_at, request.panel))


def map_reason(context: MappingContext, request: ObservationRequest) -> None:
    """Map OBR-31, the reason for the study, to an enrollment and findings."""
    if not (mentions := collect_field_mentions(context, request.group.obr, 31)):
        return
    observed_at = _get_order_time(context, request.group)
    emit_enrollment(context, mentions, observed_at)
    if findings := build_bedside_findings(mentions):
        key = shorten_key(f"placer {request.placer}|OBR-31" if request.placer else f"{request.order_key}|OBR-31")
        context.emit_observation(Result(key=key, findings=findings, observed_at=observed_at, **context.origin))


def cancel_results(context: MappingContext, request: ObservationRequest, active_tests: set[tuple[str, str]]) -> None:
    """Cancel the results of the test in OBR-4 (OBR-25 `X`), unless the same message has it in `active_tests`."""
    order = request.get_cancellation_scope(context)
    if request.group.obr is not ABSENT and (order, request.panel) not in active_tests:
        observed_at, subjects = context.get_timestamp((request.group.obr, 7)), _list_cancelled_subjects(request)
        context.emit_observation(build_cancellation(context, order, observed_at, request.panel, subjects))


def _list_cancelled_subjects(request: ObservationRequest) -> tuple[str, ...]:
    """Return the study or findings that the test reports: `other` if the model uses none, and nothing if unknown."""
    if request.study:
        return (request.study,)
    findings = find_panel_findings(request.service)
    return () if findings is None else tuple(sorted(findings)) or ("other",)


def build_cancellation(
    context: MappingContext, order: str, observed_at: str, panel: str = "", subjects: tuple[str, ...] = ()
) -> Result:
    """Return the cancellation of the test `panel` of `order`, or of all its tests if `panel` is empty."""
    return Result(
        key=shorten_key(f"{order}|cancelled"),
        order=order,
        status="cancelled",
        panel=panel,
        subjects=subjects,
        issued_at=context.sent_at,
        observed_at=observed_at,
        **context.origin,
    )
