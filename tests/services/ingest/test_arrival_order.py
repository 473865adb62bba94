"""The final evidence is independent of the arrival order, resends and batching of a patient's messages."""

import random

import pytest

from cholewise_services.usecases.clinical import advice, encounters
from cholewise_services.usecases.feed import problems
from tests.support.messages import Patient

TAG = "#TAG#"


def generate_messages(rng):
    """Return random messages for two MRNs and up to three visits, with inconsistent identifiers."""
    times = iter(rng.sample([f"{hour:02}{minute:02}" for hour in range(6, 22) for minute in range(60)], 200))
    base = Patient(f"A{TAG}", "V1", "C1")
    visits = [base, base.copy_with(visit="V2", account="C2"), base.copy_with(mrn=f"B{TAG}", visit="V3", account="C3")][
        : rng.randint(1, 3)
    ]

    swapped_identifiers = [{"visit": "C1", "account": ""}, {"visit": "", "account": "V1"}]

    def pick_patient():
        changes = [{}] * 5 + [{"visit": ""}, {"account": ""}, {"visit": "", "account": ""}] * 2
        return rng.choice(visits).copy_with(
            **rng.choice(
                [
                    *changes,
                    {"born": "19500101"},
                    {"authority": "LAB"},
                    {"mrn": f"00A{TAG}"},
                    {"name": "OTHER^MAN", "sex": "M"},
                    *swapped_identifiers,
                ]
            )
        )

    def build_versions(build, values):
        patient, at, order = pick_patient(), next(times), f"F{rng.random()}"
        statuses = rng.choices("PPFFCCWUX", k=rng.randint(1, 4))
        return [
            build(patient, rng.choice(values), at=at, order=order, status=status, issued=next(times))
            for status in statuses
        ]

    registered = [visit.copy_with(visit="", account="") if rng.random() < 0.15 else visit for visit in visits]
    messages = [visit.build_registration(at=next(times)) for visit in registered if rng.random() < 0.9]
    for _ in range(rng.randint(2, 5)):
        messages += rng.choice(
            [
                lambda: build_versions(Patient.build_wbc, [4, 9, 12, 22, "clotted"]),
                lambda: build_versions(Patient.build_temperature, [36.8, 38.2, 39.5]),
                lambda: build_versions(
                    Patient.build_ultrasound, ["No gallstones.", "Gallstones. Thick wall.", "Normal gallbladder."]
                ),
                lambda: [
                    pick_patient().build_order(number="O", control=control, sent=next(times))
                    for control in ("NW", "CA")[: rng.randint(1, 2)]
                ],
                lambda: [rng.choice(visits).build_discharge(next(times))],
                lambda: [
                    pick_patient()
                    .copy_with(sex="M")
                    .build_adt(rng.choice(["A08", "A13", "A11", "A01"]), sent=next(times))
                ],
            ]
        )()
    if rng.random() < 0.5:
        emergency, ward = rng.choice(visits), rng.choice([*visits, base.copy_with(visit="V8", account="C8")])
        ward = ward.copy_with(mrn=emergency.mrn, patient_class="I")
        events = [
            ward.build_identity_change("A06", emergency, next(times)),
            ward.build_adt("A01", sent=next(times)),
            ward.build_adt("A11", sent=next(times)),
            ward.build_wbc(15, at=next(times)),
            emergency.build_discharge(next(times)),
        ]
        messages += rng.sample(events, rng.randint(1, 4))
    for day in rng.sample(range(3, 13), rng.choice([0, 0, 1, 3])):
        messages.append(pick_patient().build_wbc(day, at=f"202603{day:02}{next(times)}00"))
    if rng.random() < 0.3:
        retired, survivor = rng.sample([base, base.copy_with(mrn=f"B{TAG}", born="19900202")], 2)
        messages.append(survivor.build_identity_change("A40", retired, next(times)))
        messages.append(survivor.build_unmerge(retired, next(times)))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        old, new = rng.choice(visits), rng.choice([*visits, base.copy_with(mrn=f"N{TAG}", visit="V9", account="C9")])
        messages.append(
            new.build_identity_change(
                rng.choice(["A40", "A41", "A42", "A44", "A45", "A47", "A49", "A50"]), old, next(times)
            )
        )
    return messages


def collect_final_state(service, tag):
    # A later message from the feed expires the same visits whichever order came before it.
    service.send(Patient.create().build_registration(at="20260401080000"))
    service.compute_pending_advice()
    states = {}
    for mrn in ("A", "B", "N", "00A"):
        for item in service.call(encounters.search_encounters, mrn=mrn + tag).items:
            recommendation = service.call(advice.serve_advice, item.id, "api").recommendation
            attributes = item.age, item.sex, item.started_at, item.ended_at, item.enrolled
            key = mrn, item.mrn[0], item.authority, item.visit, item.account, item.started_at
            states[key] = (
                attributes,
                recommendation.status,
                recommendation.evidence,
                recommendation.warnings,
                recommendation.next_step,
            )
    quarantined = service.call(problems.list_quarantined_observations, limit=500).items
    return states, sorted((item.control_id, item.kind, item.why) for item in quarantined if item.mrn.endswith(tag))


@pytest.mark.parametrize("seed", range(8))
def test_evidence_is_independent_of_arrival_order(service, seed):
    rng = random.Random(seed)
    for round_number in range(8):
        messages, final_states = generate_messages(rng), []
        for attempt in range(4):
            tag = f"-{round_number}-{attempt}"
            queue = [message.replace(TAG.encode(), tag.encode()) for message in messages]
            queue += rng.choices(queue, k=3)
            rng.shuffle(queue)
            while queue:
                size = rng.choice([1, 1, 1, 3]) if attempt else len(queue)
                service.send(*queue[:size], together=True)
                queue = queue[size:]
                if rng.random() < 0.3:
                    service.compute_pending_advice()
            final_states.append(collect_final_state(service, tag))
        assert final_states[1:] == final_states[:1] * 3, b"\n".join(messages).decode().replace("\r", "\n")
    assert service.verify_audit_log().broken is None
    assert "parked" not in {problem.code for problem in service.call(problems.list_open_problems, limit=500).items}
