"""Build small HL7 messages about fictitious patients."""

import itertools
from dataclasses import dataclass, replace

_ids = itertools.count(1)
DAY = "20260302"


def build_segment(name, **fields):
    """Return an ER7 segment: `build_segment("PV1", f2="E", f19="V1")`."""
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(str(numbered.get(n, "")) for n in range(1, max(numbered) + 1))])


def expand_timestamp(time):
    """Return `time` as an HL7 timestamp. A four-digit time such as `0930` falls on `DAY`."""
    return f"{DAY}{time}00" if len(time) == 4 else time


@dataclass(frozen=True)
class Patient:
    mrn: str
    visit: str = ""
    account: str = ""
    born: str = "19840612"
    sex: str = "F"
    name: str = "EXAMPLE^PATIENT"
    authority: str = "GENERAL"
    patient_class: str = "E"

    @classmethod
    def create(cls, **changes):
        number = next(_ids)
        return cls(**{"mrn": f"M{number}", "visit": f"V{number}", **changes})

    def copy_with(self, **changes):
        return replace(self, **changes)

    @property
    def identifier(self):
        return f"{self.mrn}^^^{self.authority}^MR"

    def build_message(self, kind, *segments, sent, sender="LAB", pv1=None, between=()):
        header = (
            f"MSH|^~\\&|{sender}|{self.authority}|CHOLEWISE||{expand_timestamp(sent)}||{kind}|C{next(_ids)}|P|2.5.1"
        )
        pid = build_segment("PID", f1=1, f3=self.identifier, f5=self.name, f7=self.born, f8=self.sex, f18=self.account)
        visit = build_segment("PV1", f1=1, f2=self.patient_class, f19=self.visit, **(pv1 or {}))
        return "\r".join([header, pid, *between, visit, *segments, ""]).encode()

    def build_adt(self, event, *segments, sent, **pv1):
        return self.build_message(f"ADT^{event}", *segments, sent=sent, sender="ADT", pv1=pv1)

    def build_registration(self, at="0800", complaint="ABD PAIN"):
        return self.build_adt("A04", f"PV2|||^{complaint}", sent=at, f44=expand_timestamp(at))

    def build_discharge(self, at="1800", *segments):
        return self.build_adt("A03", *segments, sent=at, f45=expand_timestamp(at))

    def build_identity_change(self, event, old, sent="1200"):
        """Return an ADT `event` that replaces the identifiers of `old` with this patient's."""
        prior = build_segment(
            "MRG",
            f1=old.identifier,
            f3=old.account if old.account != self.account or event == "A44" else "",
            f5=old.visit if event in ("A06", "A42", "A45", "A50") else "",
        )
        return self.build_message(f"ADT^{event}", sent=sent, sender="ADT", between=[prior])

    def build_unmerge(self, other, sent="1400"):
        return self.build_message("ADT^A37", f"PID|2||{other.identifier}", sent=sent, sender="ADT")

    def build_result(self, code, value, unit="", *, at, kind="NM", order=None, status="F", issued=None, study=None):
        issued = issued or at
        request = build_segment(
            "OBR",
            f1=1,
            f3=order or f"F{next(_ids)}",
            f4=study or code,
            f7=expand_timestamp(at),
            f22=expand_timestamp(issued),
        )
        observation = build_segment(
            "OBX", f1=1, f2=kind, f3=code, f5=value, f6=unit, f11=status, f14=expand_timestamp(at)
        )
        return self.build_message("ORU^R01", request, observation, sent=issued)

    def build_wbc(self, value, at="0900", unit="10*3/uL", **options):
        return self.build_result("6690-2^WBC^LN", value, unit, at=at, **options)

    def build_temperature(self, value, at="0830", **options):
        return self.build_result("8310-5^Temperature^LN", value, "Cel", at=at, **options)

    def build_ultrasound(self, text, at="1000", **options):
        study = "24532-4^US abdomen RUQ^LN"
        return self.build_result("18748-4^Report^LN", text, kind="TX", at=at, study=study, **options)

    def build_order(self, study="24532-4^US abdomen RUQ^LN", *, number, control="NW", sent="0930"):
        request = build_segment("OBR", f1=1, f2=number, f4=study)
        return self.build_message("ORM^O01", f"ORC|{control}|{number}", request, sent=sent, sender="CPOE")


def get_control_id(message):
    return message.split(b"|")[9].decode()
