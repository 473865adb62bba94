"""The clinical features that the action rules read, extracted once from the findings alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec import Struct

from cholewise_model.catalog import Examination
from cholewise_model.catalog.roles import TARGET_DISEASE, get_finding_role
from cholewise_model.decision.policy import Cutoffs
from cholewise_model.errors import InvalidFileError
from cholewise_model.evidence.case import Case
from cholewise_model.evidence.findings import get_definitions
from cholewise_model.evidence.values import Evidence
from cholewise_model.guidelines.assessment import ADULT_YEARS, Assessment
from cholewise_model.guidelines.cholangitis import has_raised_liver_enzymes
from cholewise_model.guidelines.readings import Readings, evaluate_any
from cholewise_model.inference.network import Network

_REQUIRED_STATES = {
    "temperature": ("low_fever", "high_fever"),
    "wbc": ("0_5", "11_15", "over_15"),
    "rigidity": ("present",),
}
_REVERSIBLE_DYSFUNCTION = frozenset(("vasopressors", "creatinine", "oliguria"))  # Okamoto 2018
_VITAL_SIGNS = frozenset(
    ("temperature", "heart_rate", "systolic_bp", "diastolic_bp", "respiratory_rate", "altered_mental_status")
)
_UNKNOWN = Evidence(None, "unsure")


class PregnancyStatus(Struct, frozen=True, gc=False):
    pregnant: bool
    possible: bool  # not excluded by sex, age or a test


class ClinicalFeatures(Struct, frozen=True, gc=False, kw_only=True):
    assessment: Assessment
    # Examinations
    done: frozenset[Examination]
    pending: tuple[Examination, ...]
    done_without_findings: tuple[Examination, ...]
    ultrasound_outdated: bool  # new signs have followed it, so it is not in `done`
    unexamined: bool  # only age and sex affect the probabilities
    vital_signs_only: bool  # apart from age and sex, only vital signs affect them
    imaged: bool  # a study gave a usable finding
    inconclusive: bool  # an ultrasound finding is equivocal
    # The gallbladder
    has_gallbladder: bool
    supported: bool  # it is abnormal on imaging; required before surgery is advised
    stones_seen: bool
    sign_count: int  # signs of inflammation on imaging
    unclassified_sign: bool  # an imaging finding that the catalog does not know is abnormal
    diagnosed: bool  # a report, CT or HIDA indicates cholecystitis
    established: bool  # diagnosed or, unless refuted, stones with two signs
    confirmed: bool  # established, definite by Tokyo 2018 or, unless refuted, two signs with systemic illness
    refuted: bool  # by a radiologist or by HIDA
    complicated: bool
    # The duct, the pancreas and other organs
    duct_dilated: bool
    duct_stone: bool
    ercp_done: bool  # then the duct and the liver tests count as dealt with
    ercp_ordered: bool
    jaundiced: bool
    mrcp_answered: bool
    cholestatic: bool  # jaundice, or Tokyo's criterion B
    high_bilirubin: bool  # ASGE's 4 mg/dL
    abnormal_liver_tests: bool
    normal_liver_tests: bool
    raised_enzymes: bool  # three times the upper limit
    screened: bool  # a liver test and a pancreatic enzyme are known
    pancreatitis_seen: bool
    necrosis: bool
    other_disease_seen: bool
    # The bedside
    ruq_pain: bool | None
    epigastric_pain: bool
    biliary_pain: bool  # right upper quadrant or epigastric
    biliary_signs: bool  # right upper quadrant pain or a Murphy sign
    febrile: bool
    chills: bool
    systemic: bool
    septic: bool  # systemic, unless the white count is merely at the low end of normal
    rigid: bool
    pregnancy: PregnancyStatus
    unfit: bool
    poor_surgical_risk: bool  # Tokyo 2018: a negative predictive factor, or an organ that does not recover quickly


def get_withholding_reason(readings: Readings, real: bool) -> str | None:
    is_child = readings.is_below("age", ADULT_YEARS)
    if is_child:
        return "The patient is under 18, and the model describes adults."
    if real and is_child is None:
        return "The patient's age is unknown, and the model describes adults. Enter the age in years."
    return None


def get_pregnancy_status(readings: Readings, cutoffs: Cutoffs) -> PregnancyStatus:
    excluded = (
        readings.get_value("pregnant") == "absent"
        or readings.get_value("sex") == "male"
        or readings.is_at_least("age", cutoffs.childbearing_under_years.value)
    )
    return PregnancyStatus(bool(readings.is_present("pregnant")), not excluded)


class FeatureExtractor:
    def __init__(self, network: Network, cutoffs: Cutoffs) -> None:
        nodes = network.nodes
        if TARGET_DISEASE not in network.diseases:
            raise InvalidFileError(f"Advice needs a model with a disease named {TARGET_DISEASE}.")
        # A renamed state would silently disable a safety rule.
        for name, states in _REQUIRED_STATES.items():
            if name in nodes and not set(states) <= set(nodes[name].states):
                raise InvalidFileError(f"The guideline rules need {name} to have the states {', '.join(states)}.")
        self._cutoffs = cutoffs
        self._imaging = {
            name: (entry.examination, get_finding_role(name), entry.states[:1])
            for name, entry in get_definitions(network).items()
            if entry.kind == "imaging"
        }
        self._clinical = {name for name, node in nodes.items() if node.kind != "demographic"} - {"gallbladder_absent"}

    def extract_features(
        self,
        case: Case,
        evidence: Mapping[str, Evidence],
        assessment: Assessment,
        used: Collection[str],
        outdated: Collection[str],
    ) -> ClinicalFeatures:
        """Return the features of `case`. `used` affected the probabilities; new signs have followed `outdated`."""
        readings, get = assessment.readings, evidence.get
        is_present, get_imaging = readings.is_present, self._imaging.get
        abnormal: dict[str, int] = defaultdict(int)  # by role
        reported: set[Examination] = set()
        current: set[Examination] = set()
        imaged = inconclusive = False
        for name, item in evidence.items():
            if not (entry := get_imaging(name)):
                continue
            test, role, normal = entry
            if test:
                reported.add(test)
                if name not in outdated:
                    current.add(test)
            is_answered = item.state is not None or isinstance(item.value, float)
            imaged = imaged or (role != "incidental" and (is_answered or name in used))
            inconclusive = inconclusive or (test == "ultrasound" and not is_answered)
            if item.state is not None and item.state not in normal:
                abnormal[role] += 1
        report = get("reported_cholecystitis", _UNKNOWN).state
        ultrasound_outdated = "ultrasound" in reported - current
        done = reported.union(case.done) - ({"ultrasound"} if ultrasound_outdated else set())

        has_gallbladder = not is_present("gallbladder_absent")
        stones = bool(assessment.imaging.gallstones)
        # Signs in a patient without a gallbladder may be those of a remnant, which a surgeon should see.
        sign_count = assessment.imaging.gallbladder_sign_count if has_gallbladder else abnormal["gallbladder_sign"]
        diagnosed = abnormal["gallbladder_diagnosis"] > 0
        refuted = (report == "absent" and "reported_cholecystitis" not in outdated) or (
            get("hida", _UNKNOWN).state == "absent" and "hida" not in outdated
        )
        two_signs = sign_count >= 2 and not refuted
        febrile, systemic = bool(readings.is_at_least("temperature", 38)), assessment.systemic_illness
        pain = get("ruq_pain", _UNKNOWN).state
        duct_untreated = not assessment.ercp_done
        jaundiced = is_present("jaundice") or "jaundice" in assessment.cholangitis.met
        cholestatic = duct_untreated and (jaundiced or "liver_enzymes" in assessment.cholangitis.met)
        liver_tests = evaluate_any(readings.exceeds_upper_limit("bilirubin"), has_raised_liver_enzymes(readings, 1))
        established = diagnosed or (two_signs and stones)
        clinical = self._clinical.intersection(evidence, used)
        return ClinicalFeatures(
            assessment=assessment,
            done=frozenset(done),
            pending=tuple(sorted(set(case.ordered) - done)),
            done_without_findings=() if report else tuple(sorted(set(case.done) - reported)),
            ultrasound_outdated=ultrasound_outdated,
            unexamined=not done and not imaged and not clinical,
            vital_signs_only=not done and not imaged and clinical <= _VITAL_SIGNS,
            imaged=imaged,
            inconclusive=inconclusive,
            has_gallbladder=has_gallbladder,
            supported=bool(abnormal["gallbladder_stones"] or sign_count or diagnosed or abnormal["unclassified"]),
            stones_seen=stones,
            sign_count=sign_count,
            unclassified_sign=abnormal["unclassified"] > 0,
            diagnosed=diagnosed,
            established=established,
            confirmed=established
            or (two_signs and (febrile or systemic))
            or assessment.cholecystitis.result == "definite",
            refuted=refuted,
            complicated=bool(is_present("complicated_cholecystitis")),
            duct_dilated=duct_untreated and bool(assessment.imaging.duct_dilated),
            duct_stone=duct_untreated and bool(assessment.imaging.duct_stone),
            ercp_done=not duct_untreated,
            ercp_ordered="ercp" in case.treatments_ordered,
            jaundiced=jaundiced,
            mrcp_answered="mri_cbd_stone" in evidence,
            cholestatic=cholestatic,
            high_bilirubin=bool(readings.is_above("bilirubin", 4)),
            abnormal_liver_tests=cholestatic or (duct_untreated and bool(liver_tests)),
            normal_liver_tests=not cholestatic and liver_tests is False,
            raised_enzymes="pancreatic_enzymes" in assessment.pancreatitis.met,
            screened=("lipase" in evidence or "amylase" in evidence) and ("bilirubin" in evidence or "alt" in evidence),
            pancreatitis_seen=abnormal["inflamed_pancreas"] > 0,
            necrosis=bool(is_present("pancreatic_necrosis")),
            other_disease_seen=abnormal["other_disease"] > 0,
            ruq_pain=None if pain is None else pain == "present",
            epigastric_pain=bool(is_present("epigastric_pain")),
            biliary_pain=pain == "present" or bool(is_present("epigastric_pain")),
            biliary_signs=pain == "present" or bool(is_present("murphy_sign")),
            febrile=febrile,
            chills=bool(is_present("chills")),
            systemic=systemic,
            septic=systemic
            and not (
                readings.is_at_least("wbc", self._cutoffs.leukopenia_under.value) and readings.is_at_most("wbc", 10)
            ),
            rigid=bool(is_present("rigidity")),
            pregnancy=get_pregnancy_status(readings, self._cutoffs),
            unfit=bool(is_present("unfit_for_surgery")),
            poor_surgical_risk=jaundiced or not _REVERSIBLE_DYSFUNCTION.issuperset(assessment.organ_dysfunction),
        )
