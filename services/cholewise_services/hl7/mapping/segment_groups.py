"""Groups a message's segments by patient and request. Each belongs to the PID and OBR that precede it."""

from cholewise_services.hl7.er7 import MAX_FIELD_LENGTH, Segment
from cholewise_services.hl7.message import Message

ABSENT = Segment()


class RequestGroup:
    """An order or document with its observations. A patient's first group holds those that precede any order."""

    __slots__ = ("body", "control", "obr", "orc", "specimen", "txa")

    def __init__(self, control: str = "") -> None:
        self.orc = self.obr = self.txa = ABSENT
        self.control = control  # ORC-1, which also governs later OBRs that have no ORC of their own
        self.specimen = ""
        self.body: list[int] = []  # line indexes of the OBX and NTE segments, which are split on demand


class PatientGroup:
    __slots__ = ("diagnoses", "merges", "pid", "procedures", "pv1", "pv2", "requests")

    def __init__(self, pid: Segment) -> None:
        self.pid = pid
        self.pv1 = self.pv2 = ABSENT
        self.merges: list[list[Segment]] = []  # each MRG and the PV1 after it
        self.diagnoses: list[Segment] = []
        self.procedures: list[Segment] = []
        self.requests = [RequestGroup()]


def group_segments(message: Message) -> tuple[Segment, list[PatientGroup]]:
    """Return the EVN segment and the patient groups. Segments before the first PID form a group with no PID."""
    codec, event = message.header.codec, ABSENT
    patient = PatientGroup(ABSENT)
    patients, request = [patient], patient.requests[0]
    specimen_first = message.kind.startswith("OUL")  # SPM, OBR, ORC, OBX, where other messages have ORC, OBR, OBX, SPM
    specimen = ""
    for line_index, line in enumerate(message.lines):
        name = line[:3]
        if name in ("OBX", "NTE"):
            request.body.append(line_index)
            continue
        if name not in _GROUPED:
            continue
        segment = Segment(line, codec)
        if len(line) > MAX_FIELD_LENGTH:
            segment.truncate_fields()
        if name == "PID":
            patient, specimen = PatientGroup(segment), ""
            patients.append(patient)
            request = patient.requests[0]
        elif name == "PV1":
            if patient.pv1 is not ABSENT and not patient.merges and segment.get(19) not in ("", patient.pv1.get(19)):
                patient = PatientGroup(patient.pid)  # another visit of the same patient
                patients.append(patient)
                request = patient.requests[0]
            if patient.merges:
                patient.merges[-1][1] = segment
            if patient.pv1 is ABSENT:
                patient.pv1 = segment
        elif name in ("OBR", "ORC", "TXA"):
            if _starts_request(name, request, request is patient.requests[0], specimen_first):
                request = RequestGroup(request.control)
                request.specimen = specimen
                patient.requests.append(request)
            setattr(request, name.lower(), segment)
            if name == "ORC":
                request.control = segment.get(1).upper()
        elif name == "SPM":
            if specimen_first and (request.obr is ABSENT or not message.kind.endswith("R24")):
                specimen = segment.get_raw(4)
            else:
                request.specimen += f" {segment.get_raw(4)}"[: 1000 - len(request.specimen)]
        elif name == "EVN":
            event = segment
        elif name == "PV2":
            patient.pv2 = segment
        elif name == "MRG":
            patient.merges.append([segment, ABSENT])
        else:
            (patient.diagnoses if name == "DG1" else patient.procedures).append(segment)
    first_patient = patients[0]
    if len(patients) > 1 and len(first_patient.requests) == 1 and not first_patient.requests[0].body:
        del patients[0]
    return event, patients


_GROUPED = frozenset(("PID", "PV1", "PV2", "OBR", "ORC", "TXA", "SPM", "EVN", "MRG", "DG1", "PR1"))


def _starts_request(name: str, current: RequestGroup, is_first: bool, specimen_first: bool) -> bool:
    if is_first or getattr(current, name.lower()) is not ABSENT:
        return True
    return name == "ORC" and not specimen_first
