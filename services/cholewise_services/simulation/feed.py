"""Builds the simulated hospital's HL7 v2 messages."""

from datetime import datetime, timedelta
from random import Random

from cholewise_model import catalog
from cholewise_model.catalog.entries import Entry
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY
from cholewise_services.simulation.data import DATA
from cholewise_services.simulation.patients import SimulatedPatient

ALTERNATIVE_UNIT_RATE = 0.3
SINGLE_SEGMENT_REPORT_RATE = 0.5


def _format_timestamp(timestamp: datetime) -> str:
    return timestamp.strftime("%Y%m%d%H%M%S+0000")


def _format_loinc(entry: Entry) -> str:
    return f"{entry.codes['loinc'][0]}^{entry.label}^LN"


def _format_diagnosis(entry: Entry) -> str:
    return f"{DATA.diagnosis_codes.get(entry.name, entry.codes['icd10'][0])}^{entry.label}^I10"


def _list_reported_findings(patient: SimulatedPatient, test: str) -> list[str]:
    excluded = DATA.gallbladder_findings if patient.has_condition("gallbladder_absent") else ()
    return [
        name
        for name in DATA.sentences
        if name in patient.true_states and name not in excluded
        if (catalog.FINDINGS[name].examination or DATA.reporting_examinations[name]) == test
    ]


class MessageBuilder:
    """Builds messages, timestamped `now`, for patients who share one arrival time. The caller advances `now`."""

    def __init__(self, arrival_time: datetime, rng: Random, control_id_suffix: str = "") -> None:
        self.now, self._arrival_time, self._rng = arrival_time, _format_timestamp(arrival_time), rng
        self._message_count, self._control_id_suffix = 0, control_id_suffix

    def build_registration(self, patient: SimulatedPatient, *, abdominal: bool = True) -> bytes:
        complaint = self._build_complaint(patient) if abdominal else self._rng.choice(DATA.other_complaints)
        return self._build_message("ADT", "ADT^A04", patient, f"PV2|||{complaint}")

    def build_vitals(self, patient: SimulatedPatient) -> bytes:
        results = self._format_measurements(patient, "bedside")
        results.pop("symptom_hours", None)  # the complaint gives it
        return self._build_result("VITALS", patient, "85353-1^Vital signs^LN", *results.values())

    def build_lab_results(self, patient: SimulatedPatient, wbc_error: float = 0, status: str = "F") -> list[bytes]:
        """Return a blood count whose white count is off by `wbc_error`, then a panel of the other lab findings."""
        results = self._format_measurements(patient, "lab", wbc=wbc_error)
        blood_count = [results.pop(name) for name in ("wbc", "platelets") if name in results]
        blood_count.append(f"718-7^Hemoglobin^LN||{self._rng.uniform(11, 16):.1f}|g/dL")
        panels = {"58410-2^CBC panel^LN": blood_count, "24323-8^Chemistry panel^LN": [*results.values()]}
        return [self._build_result("LAB", patient, code, *rows, status=status) for code, rows in panels.items() if rows]

    def build_unrelated_result(self, patient: SimulatedPatient) -> bytes:
        result = self._rng.choice(DATA.other_results)
        return self._build_result("LAB", patient, result.partition("|")[0], result)

    def build_order(self, patient: SimulatedPatient, test: str) -> bytes:
        code = _format_loinc(catalog.EXAMINATIONS[test])
        number = self._format_order_number(patient, code)
        return self._build_message("CPOE", "ORM^O01", patient, f"ORC|NW|{number}", f"OBR|1|{number}||{code}")

    def build_report(self, patient: SimulatedPatient, test: str) -> bytes:
        states = patient.true_states
        names = _list_reported_findings(patient, test)
        sentences = [self._rng.choice(DATA.sentences[name][states[name]]) for name in names]
        if patient.has_condition("gallbladder_absent"):
            sentences.append("The gallbladder is surgically absent.")
        sentences.append(self._rng.choice(DATA.incidental_sentences.get(test, ["The study is technically adequate."])))
        self._rng.shuffle(sentences)
        lines = ["INDICATION: Simulated patient with abdominal pain.", f"FINDINGS: {' '.join(sentences)}"]
        lines = ["\\.br\\".join(lines)] if self._rng.random() < SINGLE_SEGMENT_REPORT_RATE else lines
        results = [f"18748-4^Imaging report^LN||{line}|" for line in lines]
        return self._build_result("RIS", patient, _format_loinc(catalog.EXAMINATIONS[test]), *results, data_type="FT")

    def build_discharge(self, patient: SimulatedPatient, *, coded: bool) -> bytes:
        codes = [_format_diagnosis(catalog.DISEASES[name]) for name, present in patient.diagnoses.items() if present]
        segments = [f"DG1|{n}||{code}|||F" for n, code in enumerate(codes or DATA.complaints[:1], 1)] if coded else []
        if patient.treatment in DATA.procedures:
            entry, yesterday = catalog.PROCEDURES[DATA.procedures[patient.treatment]], self.now - timedelta(days=1)
            segments.append(f"PR1|1||{entry.codes['icd10pcs'][0]}^{entry.label}^I10P||{_format_timestamp(yesterday)}")
        return self._build_message("ADT", "ADT^A03", patient, *segments, discharge_time=_format_timestamp(self.now))

    def _build_complaint(self, patient: SimulatedPatient) -> str:
        """Return PV2-3. It names only findings that the examination also records, so omission is no evidence."""
        rng, hours = self._rng, patient.measurements.get("symptom_hours")
        if hours is None:
            return rng.choice(DATA.complaints)
        phrases = [
            rng.choice(texts)
            for name, texts in DATA.complaint_phrases.items()
            if patient.bedside.get(name) == "present"
        ]
        duration = f"{hours:g}h" if hours < 48 else f"{hours // 24:g}d"
        return f"^{', '.join([f'Abd pain x{duration}', *phrases])}"

    def _format_measurements(self, patient: SimulatedPatient, kind: str, **errors: float) -> dict[str, str]:
        """Return OBX-3 to OBX-6 for each of the patient's measurements of `kind`, with `errors` added by name."""
        results = {}
        for name, value in patient.measurements.items():
            if (entry := catalog.QUANTITIES[name]).kind == kind:
                use_alternative = name in DATA.alternative_units and self._rng.random() < ALTERNATIVE_UNIT_RATE
                unit = DATA.alternative_units[name] if use_alternative else next(iter(entry.units))
                number = (value + errors.get(name, 0)) / entry.units[unit].scale - entry.units[unit].offset
                results[name] = f"{_format_loinc(entry)}||{round(number, 6)}|{unit}"
        return results

    def _format_order_number(self, patient: SimulatedPatient, code: str) -> str:
        return f"{patient.number}-{code.partition('^')[0]}"

    def _build_result(
        self, sender: str, patient: SimulatedPatient, code: str, *results: str, data_type: str = "NM", status: str = "F"
    ) -> bytes:
        number, now = self._format_order_number(patient, code), _format_timestamp(self.now)
        request = f"OBR|1|{number}|F{number}|{code}|||{now}{'|' * 15}{now}|||{status}"
        observations = [f"OBX|{n}|{data_type}|{result}|||||{status}" for n, result in enumerate(results, 1)]
        return self._build_message(sender, "ORU^R01", patient, request, *observations)

    def _build_message(
        self, sender: str, message_type: str, patient: SimulatedPatient, *segments: str, discharge_time: str = ""
    ) -> bytes:
        self._message_count += 1
        number, sex, mrn, facility = (
            patient.number,
            patient.true_states["sex"][0].upper(),
            patient.mrn,
            SIMULATED_AUTHORITY,
        )
        now, control_id = _format_timestamp(self.now), f"{number}.{self._message_count}{self._control_id_suffix}"
        name, visit = DATA.names[sum(divmod(number, 2)) % len(DATA.names)], patient.visit_prefix + mrn
        lines = (
            f"MSH|^~\\&|{sender}|{facility}|CHOLEWISE||{now}||{message_type}|{control_id}|P|2.5.1",
            f"PID|1||{mrn}^^^{facility}^MR||{facility}^{name}||{patient.birth_date:%Y%m%d}|{sex}",
            f"PV1|1|E|ED^{number // 2 % 24 + 1}{'|' * 16}{visit}{'|' * 25}{self._arrival_time}|{discharge_time}",
        )
        return "\r".join((*lines, *segments, "")).encode()
