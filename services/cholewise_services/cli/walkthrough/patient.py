"""The demo's patients, as HL7 messages and bedside findings."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from importlib.resources import files
from typing import NamedTuple

from cholewise_model.errors import CholewiseError
from cholewise_model.recommendation import Recommendation
from cholewise_services.cli.walkthrough.processes import HOST, TemporaryService
from cholewise_services.hl7.client import MllpClient
from cholewise_services.hl7.delivery import MessageSender

BEDSIDE_FINDINGS = {
    **dict.fromkeys(("anorexia", "guarding"), "present"),
    **dict.fromkeys(("vomiting", "diarrhea", "obstipation", "similar_prior_symptoms"), "absent"),
    **dict.fromkeys(("rigidity", "rebound_tenderness"), "absent"),
    "abnormal_bowel_sounds": {"present": 0.2},
}
_BIRTH_DATES = b"19840612|19510918"
_LAST_MESSAGE_TIME = datetime(2026, 3, 2, 10, 45, tzinfo=timezone(timedelta(hours=-6)))


class DemoStep(NamedTuple):
    title: str
    description: str
    messages: tuple[str, ...]
    bedside: bool = False


class DemoPatient(NamedTuple):
    visit: str
    steps: tuple[DemoStep, ...]


_PAPER_STEPS = (  # the worked case of Haddawy, Kahn and Butarbutar (1994)
    DemoStep("She arrives", "A 41-year-old woman is registered with abdominal pain.", ("01-registration.hl7",)),
    DemoStep(
        "She is examined",
        "She has lost her appetite and has guarding. Her temperature is 38.6 °C and her white count 12.6.",
        ("02-vitals.hl7", "03-blood-count.hl7"),
        bedside=True,
    ),
    DemoStep(
        "The ultrasound is reported, in prose",
        "“There are several gallstones in the gallbladder. Probable thickening of the gallbladder wall. "
        "The sonographic Murphy sign is present.”",
        ("04-ultrasound.hl7",),
    ),
)
_CHOLANGITIS_STEPS = (
    DemoStep(
        "He arrives",
        "A 74-year-old man is registered with “RUQ pain x2d, n/v”. He has 102.6 °F and a pulse of 112.",
        ("cholangitis/1-registration.hl7", "cholangitis/2-vitals.hl7"),
    ),
    DemoStep(
        "The laboratory reports",
        "White count 17.8, bilirubin 99 µmol/L, alkaline phosphatase 452 and a normal lipase.",
        ("cholangitis/3-laboratory.hl7",),
    ),
    DemoStep(
        "The ultrasound is reported, and his pressure falls",
        "“The common bile duct is dilated to 13 mm, with a 7 mm stone in its distal part.” His pressure is 82/48.",
        ("cholangitis/4-ultrasound.hl7", "cholangitis/5-vitals.hl7"),
    ),
)
PAPER_PATIENT, CHOLANGITIS_PATIENT = DemoPatient("V100041", _PAPER_STEPS), DemoPatient("V100074", _CHOLANGITIS_STEPS)

Traffic = list[tuple[str, str]]  # the channel and a summary of each request
StepResult = tuple[DemoStep, Traffic, Recommendation]


def run_steps(
    service: TemporaryService, patient: DemoPatient, rewrite: Callable[[bytes], bytes] = bytes
) -> Iterator[StepResult]:
    with MllpClient(HOST, service.mllp_port) as client:
        sender = MessageSender(client)
        for step in patient.steps:
            traffic = []
            for name in step.messages:
                receipt = sender.send_message(rewrite(files(__package__).joinpath(f"messages/{name}").read_bytes()))
                if not receipt.accepted:
                    raise CholewiseError(f"The demo's service did not take {name}: {receipt.verdict}")
                traffic.append(("MLLP", f"{name}: {receipt.verdict}"))
            (encounter,) = service.send_request(f"/v1/encounters?visit={patient.visit}")["items"]
            path = f"/v1/encounters/{encounter['id']}"
            if step.bedside:
                service.send_request(f"{path}/observations", {"findings": BEDSIDE_FINDINGS})
                traffic.append(("HTTP", f"POST {path}/observations: {len(BEDSIDE_FINDINGS)} bedside findings"))
            yield step, traffic, service.send_request(f"{path}/recommendation?wait=60", response_type=Recommendation)


def create_message_rewriter(facility: str) -> Callable[[bytes], bytes]:
    """Return a function that moves a message to `facility` and shifts its dates so that the last one is now."""
    shift = datetime.now(UTC) - _LAST_MESSAGE_TIME

    def shift_timestamp(match: re.Match[bytes]) -> bytes:
        text = match[0].decode()
        timestamp = datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}") + shift
        return timestamp.strftime("%Y%m%d%H%M%S")[: len(text)].encode()

    timestamps = re.compile(rb"\b\d{14}\b|" + _BIRTH_DATES)
    return lambda message: timestamps.sub(shift_timestamp, message).replace(b"GENERAL", facility.encode())
