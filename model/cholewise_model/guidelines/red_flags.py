"""Warnings about the patient, each with the urgency that it sets. None states a probability."""

from collections.abc import Iterator

from msgspec import Struct

from cholewise_model.formatting import format_list, lowercase_label
from cholewise_model.guidelines.assessment import Assessment
from cholewise_model.guidelines.imaging import has_marked_transaminases
from cholewise_model.guidelines.labels import CRITERION_LABELS
from cholewise_model.guidelines.pancreatitis import ORGAN_FAILURES
from cholewise_model.guidelines.readings import Readings
from cholewise_model.guidelines.scores import is_diagnosed
from cholewise_model.recommendation import Alert, Urgency, WarningCode


class RedFlag(Struct, frozen=True, gc=False):
    code: WarningCode
    urgency: Urgency
    finding: str  # a lowercase noun phrase
    advice: str

    def build_alert(self) -> Alert:
        return Alert(self.code, f"{self.finding[0].upper()}{self.finding[1:]}: {self.advice}")


def find_red_flags(assessment: Assessment) -> Iterator[RedFlag]:
    """Yield the red flags of `assessment` in display order."""
    readings = assessment.readings
    if assessment.shock:
        signs = {
            "low systolic pressure": assessment.hypotension,
            "vasopressor support": readings.is_present("vasopressors"),
            "lactate of 4 mmol/L or more": readings.is_at_least("lactate", 4),
        }
        finding = format_list([sign for sign, present in signs.items() if present])
        yield RedFlag("shock", "immediate", finding, "treat as shock, and resuscitate before any study.")
    if assessment.altered_mental_status:
        advice = "unless it is the patient's baseline, assess now for sepsis, hypoglycemia and liver failure."
        yield RedFlag("altered_mental_status", "immediate", "altered mental status", advice)
    if assessment.perforation:
        finding = "gangrene, gas, perforation or abscess of the gallbladder"
        if readings.is_present("free_air"):
            finding = "free air or a perforated viscus"
        yield RedFlag("perforation", "immediate", finding, "ask for surgical review now.")
    if assessment.peritonitis:
        advice = "ask for surgical review now; do not wait for imaging."
        yield RedFlag("peritonitis", "immediate", "possible peritonitis (rigidity)", advice)
    if assessment.preeclampsia:
        finding = "possible severe pre-eclampsia or HELLP syndrome"
        yield RedFlag("preeclampsia", "immediate", finding, "from 20 weeks of pregnancy, call an obstetrician now.")
    if flag := _find_organ_dysfunction(assessment):
        yield flag
    if assessment.cholangitis.result == "definite":
        advice = "start antibiotics and arrange drainage." if assessment.drainage_timing else "start antibiotics."
        if assessment.drainage_deferred:
            advice += " The criteria are not specific, so urgent drainage needs more evidence of an infected duct."
        yield RedFlag("cholangitis", "urgent", "cholangitis by the Tokyo criteria", advice)
    if assessment.systemic_illness or assessment.qsofa.result == "high":
        finding = "systemic inflammation" if assessment.systemic_illness else "a qSOFA of 2 or more"
        advice = "assess for sepsis, including cholangitis, whatever the probabilities."
        if assessment.cholangitis.result == "definite" or assessment.imaging.other_source:
            advice = "assess for sepsis."
        yield RedFlag("systemic_illness", "urgent", finding, advice)
    if flag := _find_abnormal_vital_signs(readings, assessment.child):
        yield flag
    if has_marked_transaminases(readings):
        if readings.is_at_least("inr", 1.5):
            finding = "ALT or AST over 1,000 U/L with an INR of 1.5 or more"
            yield RedFlag("liver_injury", "urgent", finding, "discuss acute liver failure with a liver unit now.")
        elif assessment.hepatitis_suspected:
            advice = "consider toxic, viral and ischemic liver injury as well as a duct stone."
            yield RedFlag("liver_injury", "routine", "ALT or AST over 1,000 U/L", advice)


def has_severe_biliary_infection(assessment: Assessment) -> bool:
    """Return whether Tokyo grade III is met, or would be if the bedside signs of cholecystitis were recorded."""
    return bool(assessment.organ_dysfunction) and bool(
        assessment.imaging.cholecystitis
        or is_diagnosed(assessment.cholecystitis)
        or is_diagnosed(assessment.cholangitis)
    )


def _find_organ_dysfunction(assessment: Assessment) -> RedFlag | None:
    """Return a flag only beside an acute illness, because these results are often chronic."""
    urgency: Urgency = "urgent"
    if has_severe_biliary_infection(assessment):
        urgency, keys = "immediate", assessment.organ_dysfunction
        advice = "the illness is severe (Tokyo grade III, if it is a biliary infection)."
    elif keys := tuple([key for key in assessment.pancreatitis.met if key in ORGAN_FAILURES]):
        advice = "the pancreatitis is not mild."
    elif assessment.systemic_illness and (keys := assessment.organ_dysfunction):
        advice = "with infection it is sepsis."
    else:
        return None
    signs = format_list([lowercase_label(CRITERION_LABELS[key]) for key in keys])
    return RedFlag("organ_dysfunction", urgency, f"organ dysfunction ({signs})", f"unless it is chronic, {advice}")


def _find_abnormal_vital_signs(readings: Readings, child: bool) -> RedFlag | None:
    signs: list[tuple[Urgency, str]] = []  # most urgent first
    if readings.is_below("spo2", 90):
        signs.append(("immediate", "oxygen saturation under 90 percent"))
    if not child:
        if readings.is_at_least("heart_rate", 140):
            signs.append(("immediate", "pulse of 140 or more"))
        elif readings.is_at_most("heart_rate", 40):
            signs.append(("urgent", "pulse of 40 or less"))
        if readings.is_at_least("respiratory_rate", 30):
            signs.append(("urgent", "respiratory rate of 30 or more"))
        elif readings.is_at_most("respiratory_rate", 8):
            signs.append(("urgent", "respiratory rate of 8 or less"))
        if not signs and readings.is_at_least("heart_rate", 130):  # NICE NG51, high-risk criteria
            signs.append(("routine", "pulse of 130 or more"))
    if not signs:
        return None
    finding = format_list([sign for _, sign in signs])
    return RedFlag("abnormal_vital_signs", signs[0][0], finding, "reassess at the bedside now, and find the cause.")
