"""Everything that follows from the findings alone, and so holds under every network. docs/criteria.md has the rules."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import Struct

from cholewise_model.decision.policy import Cutoffs, load_policy
from cholewise_model.evidence.values import Evidence
from cholewise_model.guidelines.cholangitis import get_drainage_timing, score_cholangitis
from cholewise_model.guidelines.cholecystitis import score_cholecystitis
from cholewise_model.guidelines.duct_stone import is_hepatitis_suspected, score_duct_stone
from cholewise_model.guidelines.imaging import Imaging, summarize_imaging
from cholewise_model.guidelines.pancreatitis import is_pancreatitis_indicated, score_bisap, score_pancreatitis
from cholewise_model.guidelines.readings import Readings
from cholewise_model.guidelines.scores import NOT_APPLICABLE, is_diagnosed
from cholewise_model.guidelines.sepsis import (
    evaluate_organ_dysfunction,
    evaluate_sirs_criteria,
    has_altered_mental_status,
    has_hypothermia,
    score_qsofa,
)
from cholewise_model.recommendation import Score, ScoreName

ADULT_YEARS = 18


class Assessment(Struct, frozen=True, kw_only=True, gc=False):
    """A flag is true only if the findings show it. False includes unknown, so it is never a reason to reassure."""

    readings: Readings
    cutoffs: Cutoffs
    imaging: Imaging
    child: bool
    hypotension: bool
    shock: bool  # hypotension, vasopressors, or lactate of 4 mmol/L or more
    altered_mental_status: bool
    peritonitis: bool
    perforation: bool  # free air, or gangrene, gas, perforation or abscess of the gallbladder
    systemic_illness: bool
    organ_dysfunction: tuple[str, ...] = ()  # the criteria of Tokyo grade III that are met
    hepatitis_suspected: bool = False
    preeclampsia: bool = False  # with a severe feature
    ercp_done: bool = False
    drainage_deferred: bool = False  # the plan does not drain the duct for cholangitis, whatever Tokyo's criteria say
    cholecystitis: Score = NOT_APPLICABLE
    cholangitis: Score = NOT_APPLICABLE
    duct_stone: Score = NOT_APPLICABLE
    pancreatitis: Score = NOT_APPLICABLE
    bisap: Score = NOT_APPLICABLE
    qsofa: Score = NOT_APPLICABLE

    @property
    def scores(self) -> dict[ScoreName, Score]:
        if self.child:
            return {}
        return {
            "tokyo_cholecystitis": self.cholecystitis,
            "tokyo_cholangitis": self.cholangitis,
            "asge_duct_stone": self.duct_stone,
            "atlanta_pancreatitis": self.pancreatitis,
            "bisap": self.bisap,
            "qsofa": self.qsofa,
        }

    @property
    def drainage_timing(self) -> str:
        return "" if self.ercp_done or self.drainage_deferred else get_drainage_timing(self.cholangitis, self.shock)

    @property
    def cholangitis_needs_treatment(self) -> bool:
        """Whether Tokyo's criteria are met, and no other condition explains the blood tests that meet them."""
        score = self.cholangitis
        if score.result != "suspected":
            return is_diagnosed(score)
        anicteric = "jaundice" not in score.met
        if self.imaging.other_source and anicteric and not (self.imaging.duct_dilated or self.imaging.duct_stone):
            return False
        pancreatitis = is_pancreatitis_indicated(self.pancreatitis) and anicteric
        sterile_cause = self.hepatitis_suspected or self.preeclampsia or pancreatitis or self.has_isolated_bilirubin
        return not (self._is_afebrile and sterile_cause)

    @property
    def has_isolated_bilirubin(self) -> bool:
        """Whether a bilirubin under 3 mg/dL is the only biliary sign, as in Gilbert's syndrome."""
        readings, imaging = self.readings, self.imaging
        return (
            "liver_enzymes" in self.cholangitis.not_met
            and self._is_afebrile
            and bool(readings.is_below("bilirubin", 3))
            and readings.is_present("ruq_pain") is False
            and not readings.is_present("epigastric_pain")
            and not (imaging.gallstones or imaging.duct_dilated or imaging.duct_stone or self.organ_dysfunction)
        )

    @property
    def has_infected_ureter(self) -> bool:
        """Whether a ureteral stone comes with fever or systemic illness."""
        febrile = self.systemic_illness or self.readings.is_at_least("temperature", 38)
        return bool(febrile and self.readings.is_present("ct_ureteral_stone"))

    @property
    def _is_afebrile(self) -> bool:
        score = self.cholangitis
        return "fever" in score.not_met and "chills" not in score.met and not self.systemic_illness


def assess_findings(
    evidence: Mapping[str, Evidence], cutoffs: Cutoffs | None = None, ercp_done: bool = False
) -> Assessment:
    """Return the scores and red flags of `evidence`. `cutoffs` defaults to those of the packaged policy."""
    readings, cutoffs = Readings(evidence), cutoffs or _load_default_cutoffs()
    imaging, child = summarize_imaging(readings), bool(readings.is_below("age", ADULT_YEARS))
    hypotension = _has_hypotension(readings, child)
    scores: dict[str, Any] = {}
    dysfunction = {} if child else evaluate_organ_dysfunction(readings)
    if not child:
        cholangitis, pancreatitis = score_cholangitis(readings, imaging, dysfunction), score_pancreatitis(readings)
        scores = {
            "cholecystitis": score_cholecystitis(readings, imaging, dysfunction),
            "cholangitis": cholangitis,
            "duct_stone": score_duct_stone(readings, imaging, cholangitis),
            "pancreatitis": pancreatitis,
            "bisap": score_bisap(readings, pancreatitis),
            "qsofa": score_qsofa(readings),
        }
    return Assessment(
        readings=readings,
        cutoffs=cutoffs,
        imaging=imaging,
        child=child,
        ercp_done=ercp_done,
        hypotension=hypotension,
        shock=bool(hypotension or readings.is_present("vasopressors") or readings.is_at_least("lactate", 4)),
        altered_mental_status=bool(has_altered_mental_status(readings)),
        peritonitis=bool(readings.is_present("rigidity")),
        perforation=bool(imaging.complicated or readings.is_present("free_air")),
        systemic_illness=_has_systemic_illness(readings, cutoffs, child),
        organ_dysfunction=tuple([key for key, truth in dysfunction.items() if truth]),
        hepatitis_suspected=is_hepatitis_suspected(readings, imaging),
        preeclampsia=_has_severe_preeclampsia(readings),
        **scores,
    )


@cache
def _load_default_cutoffs() -> Cutoffs:
    return load_policy().parameters.cutoffs


def _has_hypotension(readings: Readings, child: bool) -> bool:
    if not child:
        return bool(readings.is_at_most("systolic_bp", 90))  # NICE NG51, high-risk criteria
    age = max(readings.get_bounds("age")[0], 0)
    return bool(readings.is_below("systolic_bp", min(70 + 2 * age, 90) if age >= 1 else 60))  # PALS


def _has_severe_preeclampsia(readings: Readings) -> bool:
    """Return whether a pregnant patient has severe hypertension, or the blood tests of HELLP syndrome (ACOG 2020)."""
    if not readings.is_present("pregnant"):
        return False
    liver_injury = readings.exceeds_upper_limit("alt", 2) or readings.exceeds_upper_limit("ast", 2)
    hypertension = readings.is_at_least("systolic_bp", 160) or readings.is_at_least("diastolic_bp", 110)
    return bool(hypertension or (liver_injury and readings.is_below("platelets", 100)))


def _has_systemic_illness(readings: Readings, cutoffs: Cutoffs, child: bool) -> bool:
    """Return whether temperature and white count are both abnormal, or an adult meets three SIRS criteria."""
    hypothermia = has_hypothermia(readings, cutoffs.hypothermia_under_celsius.value)
    abnormal_temperature = hypothermia or readings.is_at_least("temperature", 38)
    if child:  # counts that are abnormal throughout childhood
        return bool(abnormal_temperature and (readings.is_above("wbc", 20) or readings.is_below("wbc", 4)))
    if abnormal_temperature and (readings.is_above("wbc", 10) or readings.is_at_most("wbc", 5)):
        return True
    return evaluate_sirs_criteria(readings).count(True) >= 3
