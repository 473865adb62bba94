"""The steps of simulated encounters, from registration to return visits, for patients who arrive together."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

from cholewise_services.auth.roles import Actor
from cholewise_services.fieldtest.vocabulary import Outcome, Presence
from cholewise_services.simulation import clinicians
from cholewise_services.simulation.data import DATA
from cholewise_services.simulation.feed import MessageBuilder
from cholewise_services.simulation.patients import SimulatedPatient
from cholewise_services.simulation.plan import SimulationPlan
from cholewise_services.simulation.service_driver import ServiceDriver
from cholewise_services.usecases.audit import outcomes
from cholewise_services.usecases.clinical import advice, bedside, choices
from cholewise_services.usecases.service import Service

MAX_ENCOUNTER_DURATION = timedelta(days=4)
UNENROLLED_RATE, UNRELATED_RESULT_RATE, CORRECTION_RATE, RESEND_RATE = 0.25, 0.25, 0.05, 0.02  # for each patient
UNVIEWED_ADVICE_RATE, NO_DECISION_RATE = 0.1, 0.04
ADJUDICATION_RATE = 0.75  # among known outcomes
COMPLICATION_RATE, RECURRENCE_RATE = 0.06, 0.2  # after a procedure; with untreated gallstones
ADJUDICATION_DELAY, RETURN_DURATION = timedelta(days=1), timedelta(hours=3)
RETURN_RATES = {timedelta(days=2): 0.04, timedelta(days=12): 0.08}  # by the time since discharge

CLINICIANS = [Actor(f"simulated clinician {n}", frozenset(["clinician"])) for n in range(1, 7)]
AUDITOR = Actor("simulated auditor", frozenset(["auditor"]))


class EncounterScenario:
    def __init__(
        self,
        driver: ServiceDriver,
        plan: SimulationPlan,
        patients: list[SimulatedPatient],
        start: datetime,
        rng: Random,
    ) -> None:
        self._driver, self._plan, self._patients, self._rng = driver, plan, patients, rng
        self._builder = MessageBuilder(start, rng)
        self._return_rng = Random(f"{plan.seed} {patients[0].number}")  # so that returns change no other draw
        self._unviewed_numbers = {patient.number for patient in self._sample_patients(patients, UNVIEWED_ADVICE_RATE)}

    def run_steps(self) -> Iterator[datetime]:
        """Yield the time of each step, and run the step when resumed."""
        yield from self._run_triage()
        yield from self._run_workup()
        yield from self._run_discharge()
        yield from self._run_returns()

    def _run_triage(self) -> Iterator[datetime]:
        driver, builder, patients = self._driver, self._builder, self._patients
        yield builder.now
        # Patient numbers are even, which leaves the next one for an unenrolled patient.
        unenrolled = [replace(p, number=p.number + 1) for p in self._sample_patients(patients, UNENROLLED_RATE)]
        registrations = [builder.build_registration(patient) for patient in patients]
        driver.send_messages(registrations + [builder.build_registration(p, abdominal=False) for p in unenrolled])
        driver.resolve_encounter_ids(patients)
        driver.counts.encounters += len(patients)
        driver.compute_advice(patients)

        yield self._advance_time(minutes=20)
        driver.send_messages(map(builder.build_vitals, patients + unenrolled))
        driver.run_per_patient(patients, _record_bedside_findings)
        driver.compute_advice(patients)

        yield self._advance_time(minutes=40)
        corrected = self._sample_patients(patients, CORRECTION_RATE)
        wbc_errors = {patient.number: 10 for patient in corrected}
        results = [message for p in patients for message in builder.build_lab_results(p, wbc_errors.get(p.number, 0))]
        unrelated = self._sample_patients(patients + unenrolled, UNRELATED_RESULT_RATE)
        driver.send_messages([*results, *map(builder.build_unrelated_result, unrelated)])
        driver.send_messages(message for message in results if self._rng.random() < RESEND_RATE)
        driver.compute_advice(patients)

        yield self._advance_time(minutes=10)
        driver.send_messages(builder.build_lab_results(patient, status="C")[0] for patient in corrected)
        driver.compute_advice(patients)

    def _run_workup(self) -> Iterator[datetime]:
        driver, builder, patients = self._driver, self._builder, self._patients
        while patients:
            yield self._advance_time(minutes=10)
            driver.run_per_patient(patients, self._record_decision)
            patients = [patient for patient in patients if patient.tests and not patient.treatment]
            driver.send_messages(builder.build_order(patient, patient.tests[-1]) for patient in patients)
            driver.compute_advice(patients)

            yield self._advance_time(minutes=70)
            driver.send_messages(builder.build_report(patient, patient.tests[-1]) for patient in patients)
            driver.compute_advice(patients)

    def _run_discharge(self) -> Iterator[datetime]:
        driver, builder, patients = self._driver, self._builder, self._patients
        yield self._advance_time(days=2)
        known = self._sample_patients(patients, 1 - self._plan.missing_outcomes)
        coded = {patient.number for patient in known}
        driver.send_messages(builder.build_discharge(patient, coded=patient.number in coded) for patient in patients)
        driver.compute_advice(patients)

        yield self._advance_time(days=ADJUDICATION_DELAY.days)
        driver.run_per_patient(self._sample_patients(known, ADJUDICATION_RATE), self._record_outcome)

    def _run_returns(self) -> Iterator[datetime]:
        """Register and discharge the patients who come back. Their complaint does not enroll them."""
        rng, patients = self._return_rng, [replace(patient, visit_prefix="R") for patient in self._patients]
        delays = rng.choices(
            [*RETURN_RATES, None], [*RETURN_RATES.values(), 1 - sum(RETURN_RATES.values())], k=len(patients)
        )
        for delay in RETURN_RATES:
            returning = [patient for patient, drawn in zip(patients, delays, strict=True) if drawn == delay]
            builder = MessageBuilder(self._builder.now - ADJUDICATION_DELAY + delay, rng, "R")
            yield builder.now
            self._driver.send_messages(builder.build_registration(patient, abdominal=False) for patient in returning)
            builder.now += RETURN_DURATION
            yield builder.now
            self._driver.send_messages(
                builder.build_discharge(replace(patient, treatment=None), coded=False) for patient in returning
            )

    def _record_decision(self, service: Service, patient: SimulatedPatient) -> None:
        clinician, recommendation = _get_clinician(patient), None
        if patient.number not in self._unviewed_numbers:
            recommendation = advice.serve_advice(service, clinician, patient.encounter_id, "console").recommendation
        if not patient.tests and self._rng.random() < NO_DECISION_RATE:
            return
        choice = clinicians.choose_actions(patient, recommendation, self._plan.override_rate, self._rng)
        if choice.treatment:
            patient.treatment = choice.treatment
        elif choice.test:
            patient.tests.append(choice.test)
        if recommendation:  # otherwise the choice appears only as orders and procedures in the feed
            decisions = choices.record_decisions(service, clinician, patient.encounter_id, choice)
            self._driver.counts.decisions += len(decisions)

    def _record_outcome(self, service: Service, patient: SimulatedPatient) -> None:
        diagnoses: dict[str, Presence] = {n: "present" if has else "absent" for n, has in patient.diagnoses.items()}
        removed, draw = patient.treatment == "early_cholecystectomy", self._rng.random
        complications = patient.treatment in DATA.procedures and draw() < COMPLICATION_RATE
        recurrence = patient.has_condition("gallstones") and not removed and draw() < RECURRENCE_RATE
        outcome = Outcome("pathology" if removed else "review", diagnoses, complications, recurrence, "Simulated")
        outcomes.record_outcome(service, AUDITOR, patient.encounter_id, outcome)
        self._driver.counts.adjudications += 1

    def _advance_time(self, **duration: float) -> datetime:
        self._builder.now += timedelta(**duration)
        return self._builder.now

    def _sample_patients(self, patients: list[SimulatedPatient], rate: float) -> list[SimulatedPatient]:
        return [patient for patient in patients if self._rng.random() < rate]


def _get_clinician(patient: SimulatedPatient) -> Actor:
    return CLINICIANS[patient.number // 2 % len(CLINICIANS)]


def _record_bedside_findings(service: Service, patient: SimulatedPatient) -> None:
    findings = bedside.BedsideFindings(patient.bedside)
    bedside.record_findings(service, _get_clinician(patient), patient.encounter_id, findings)
