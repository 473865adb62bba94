"""Scores the report reader on labelled corpora and times it: `python benchmarks/reports.py [CORPUS.jsonl ...]`."""

import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from cholewise_model.catalog import Examination
from cholewise_services.radiology import MAX_REPORT_LENGTH, read_report

CORPORA = Path(__file__).parents[1] / "tests/services/radiology/corpora"
STUDIES: dict[str, Examination] = {"US": "ultrasound", "CT": "ct", "HIDA": "hida", "MRI": "mri"}
DIAGNOSIS = "reported_cholecystitis"
Report = dict[str, Any]

TYPICAL = """EXAM: US ABDOMEN COMPLETE
INDICATION: Right upper quadrant pain and nausea for two days. Evaluate for cholecystitis.
COMPARISON: None available.
TECHNIQUE: Grayscale and color Doppler images of the abdomen were obtained.
FINDINGS:
Liver: Normal in size at 15.2 cm, with a smooth contour and uniform echotexture. No focal
lesion. The main portal vein is patent with hepatopetal flow.
Gallbladder: Distended, with several mobile shadowing gallstones, the largest 14 mm. The wall
measures 5 mm. Trace pericholecystic fluid. The sonographic Murphy sign is positive.
Bile ducts: No intrahepatic dilation. The common duct measures 4 mm.
Pancreas: The head and body are unremarkable. The tail is obscured by bowel gas.
Spleen: 10.1 cm and homogeneous.
Right kidney: 10.8 cm. No hydronephrosis or shadowing calculus.
Left kidney: 11.0 cm. No hydronephrosis or shadowing calculus.
Aorta and IVC: Normal in caliber where seen.
Other: No ascites.
IMPRESSION:
1. Cholelithiasis with wall thickening, consistent with acute cholecystitis.
2. No biliary dilation.
"""
PATHOLOGICAL = {
    "typical, repeated": TYPICAL,
    "one endless list": "no stones, wall thickening, murphy sign or ",
    "one word": "stone ",
    "walls": "gallbladder wall ",
    "organs": "gallbladder, liver and ",
    "history": "prior cholecystectomy planned ",
    "filling": "gallbladder not seen it fills ",
    "colons": "a:",
    "short lines": "no\n",
    "other studies": "stone on ct ct ct ct ct ct ct ct ",
    "dictation": "no stones the wall there is ",
    "signs": "negative stones positive murphy ",
    "corrections": "wall stones should read sorry replace ",
    "ducts": "dilated common duct, pancreas and ",
    "duct stones": "stone in the distal cbd and ",
    "complications": "perforated gallbladder with pericholecystic fluid or ",
    "banners": "*** addendum ",
    "rules": "*",
    "withdrawal": "if this report wrong patient ",
    "digits": "1",
}


class Score(NamedTuple):
    labels: int
    exact: int
    flips: int  # present read as absent, or absent as present

    def __str__(self) -> str:
        if not self.labels:
            return "not labelled"
        exact, flips = self.exact / self.labels, self.flips / self.labels
        return f"{self.exact}/{self.labels} exact ({exact:.1%}), {self.flips} flipped ({flips:.1%})"


def load_corpus(path: Path) -> list[Report]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def compare_labels(report: Report) -> dict[str, tuple[str, object]]:
    """Return (label, reading) by finding. Include the rare `gallbladder_absent` only if labelled or read as present."""
    findings = read_report(STUDIES[report["modality"]], report["text"])
    labels = dict(report.get("labels", {}))
    if "findings" in report:  # the complete result: every other finding is unstated
        labels = dict.fromkeys(findings, "unstated") | report["findings"]
    if DIAGNOSIS in report:
        labels[DIAGNOSIS] = report[DIAGNOSIS]
    if "gallbladder_absent" in report and (report["gallbladder_absent"] or "gallbladder_absent" in findings):
        labels["gallbladder_absent"] = "present" if report["gallbladder_absent"] else "unstated"
    return {name: (label, findings[name].value if name in findings else "unstated") for name, label in labels.items()}


def score_reports(reports: list[Report], diagnosis: bool = False) -> Score:
    """Score `reports` on the findings, or on the stated diagnosis alone if `diagnosis` is true."""
    pairs = [
        pair for report in reports for name, pair in compare_labels(report).items() if (name == DIAGNOSIS) == diagnosis
    ]
    return Score(
        len(pairs),
        sum(label == reading for label, reading in pairs),
        sum({label, reading} == {"present", "absent"} for label, reading in pairs),
    )


def measure_cpu_seconds(study: Examination, text: str, repeats: int) -> float:
    """Return the CPU seconds per `read_report` call, as the minimum over five rounds of `repeats` calls."""
    rounds = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(repeats):
            read_report(study, text)
        rounds.append((time.process_time() - start) / repeats)
    return min(rounds)


def main() -> None:
    for path in [Path(name) for name in sys.argv[1:]] or sorted(CORPORA.glob("*.jsonl")):
        reports = load_corpus(path)
        print(f"{path.name}: findings {score_reports(reports)}; diagnosis {score_reports(reports, diagnosis=True)}")
    if sys.argv[1:]:
        return
    typical = measure_cpu_seconds("ultrasound", TYPICAL, 500)
    print(f"\nA typical ultrasound report, {len(TYPICAL)} characters: {typical * 1e6:.0f} µs")
    print("µs a character at a tenth of the length limit, and at the limit (the slower of ultrasound and HIDA):")
    for name, unit in PATHOLOGICAL.items():
        texts = [(unit * length)[:length] for length in (MAX_REPORT_LENGTH // 10, MAX_REPORT_LENGTH)]
        costs = [
            max(measure_cpu_seconds("ultrasound", text, 1), measure_cpu_seconds("hida", text, 1)) / len(text) * 1e6
            for text in texts
        ]
        print(f"  {name:20}{costs[0]:6.2f}{costs[1]:6.2f}")


if __name__ == "__main__":
    main()
