"""Builds HL7 messages for tests. Every patient is fictitious."""

from pathlib import Path

from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_services.hl7.mapping.mapper import map_message
from cholewise_services.hl7.message import parse_message
from cholewise_services.terminology.site_file import Site

ROOT = Path(__file__).parents[3]
EXAMPLES = sorted((ROOT / "examples").rglob("*.hl7"))
PUBLIC = ROOT.parent / "shared" / "data" / "hl7-public"
DEFAULT_SITE = Site()
RECEIVED = "2027-01-01T00:00:00.000000Z"
WBC, TEMP, US = "6690-2^Leukocytes^LN", "8310-5^Body temperature^LN", "U1^US ABDOMEN LIMITED^L"


def build_segment(name, **fields):
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(numbered.get(number, "") for number in range(1, max(numbered) + 1))])


PID = "PID|1||1^^^GENERAL^MR||EXAMPLE^ANN||19840612|F"
PV1 = build_segment("PV1", f2="E", f19="V1")


def build_obr(code="CBC^Blood count^L", filler="F1", **fields):
    return build_segment("OBR", **{"f3": filler, "f4": code, "f7": "202603020800", **fields})


def build_obx(code, value, unit="", status="F", kind="NM", **fields):
    return build_segment("OBX", f2=kind, f3=code, f5=value, f6=unit, f11=status, **fields)


def build_text_obx(value, code="&GDT", status="F"):
    return build_obx(code, value, status=status, kind="TX")


def build_message(
    *segments, kind="ORU^R01", sent="202603020900", app="LAB", patient_segments=(PID, PV1), header_suffix="P|2.5.1"
):
    return (
        "\r".join(
            [f"MSH|^~\\&|{app}|GENERAL|CW|HERE|{sent}||{kind}|ID1|{header_suffix}", *patient_segments, *segments]
        ).encode()
        + b"\r"
    )


def map_raw(raw, site=DEFAULT_SITE):
    return map_message(parse_message(raw, site), site, RECEIVED)


def list_observations(raw, observation_type, site=DEFAULT_SITE):
    return [
        observation for _, observation in map_raw(raw, site).observations if isinstance(observation, observation_type)
    ]


def build_case(*messages, site=DEFAULT_SITE):
    observations = [observation for raw in messages for _, observation in map_raw(raw, site).observations]
    return EvidenceResolver(observations).build_case({})


def map_values(*messages, site=DEFAULT_SITE):
    """Return the value of each finding, except the minimum that the resolver derives from several temperatures."""
    findings = build_case(*messages, site=site).findings
    return {name: finding.value for name, finding in findings.items() if name != "lowest_temperature"}
