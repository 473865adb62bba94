"""Reports in every supported format, from HL7 messages to the findings of a case."""

import base64
import io
import itertools
import random
from pathlib import Path

import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from cholewise_model.catalog import FINDINGS
from cholewise_services.hl7.er7 import split_frame
from cholewise_services.hl7.mapping.attachments import MAX_PDFS_PER_MESSAGE
from cholewise_services.radiology import documents
from tests.services.hl7.builders import (
    US,
    build_case,
    build_message,
    build_obr,
    build_obx,
    build_segment,
    build_text_obx,
    map_raw,
    map_values,
)

LINES = ["FINDINGS:", "No free fluid", "Gallstones are present", "The common duct measures 9 mm."]
EXPECTED = {"us_gallstones": "present", "us_cbd_dilated": "present", "us_cbd_diameter": 9.0}
HTML = "<html><head><title>No gallstones</title></head><body>" + "<p>".join(LINES) + "</body></html>"
RTF = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 " + r"\par ".join(LINES) + "}"
WITHDRAWAL = "ADDENDUM: This report was dictated on the wrong patient. Please disregard it."


def build_pdf(*pages):
    output = io.BytesIO()
    with PdfPages(output) as pdf:
        for lines in pages:
            figure = Figure()
            for index, line in enumerate(lines):
                figure.text(0.1, 0.9 - index * 0.05, line)
            pdf.savefig(figure)
    return output.getvalue()


def build_marked_pdf(operators="", *, annotation="", matrix="1 0 0 1 0 0", text_mode=0, before="", page=""):
    """Build a PDF whose text is "No gallstones." in 12 points at (100, 100), in a form transformed by `matrix`."""
    form = f"{before} BT /F 12 Tf {text_mode} Tr 100 100 Td (No gallstones.) Tj ET {operators}"
    content = f"{matrix} cm /X Do"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 600]/Contents 4 0 R/Resources<</XObject<</X 5 0 R>>>>"
        f"{page}/Annots[<</Subtype/{annotation or 'Highlight'}/Rect[100 98 116 110]>>]>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        "<</Subtype/Form/BBox[0 0 600 600]/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        f"/Length {len(form)}>>stream\n{form}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def build_styled_html(css, attributes="class=old"):
    return f"<html><head><style>{css}</style></head><body><p><span {attributes}>No</span> gallstones.</html>".encode()


def build_attachment(subtype, data, encoding="Base64"):
    return build_obx("R^Report", f"^AP^{subtype}^{encoding}^{data}", kind="ED")


def encode_base64(content):
    return base64.b64encode(content).decode()


def build_report(*segments, study=US, sent="202603020900"):
    return build_message(build_obr(study), *segments, sent=sent)


@pytest.mark.parametrize(
    ("name", "expected", "is_flagged"),
    [
        ("html-fragment-br", {"us_gallstones": "present"}, False),
        ("addendum-above-original", {"us_gallstones": "absent"}, False),
        ("addendum-wrong-patient", {}, True),
        ("no-new", {}, False),
        ("html-in-ft", {"us_gallstones": "present"}, False),
        ("rtf-base64", {"us_gallstones": "present"}, False),
        ("hida-normal-read-as-obstructed", {"hida": "absent"}, False),
    ],
)
def test_sample_messages_give_the_right_findings(name, expected, is_flagged):
    messages = split_frame((Path(__file__).parent / f"messages/{name}.hl7").read_bytes()).messages
    assert map_values(*messages) == expected | {"ruq_pain": "present"}  # from the registration
    assert bool(build_case(*messages).unread) == is_flagged


@pytest.mark.parametrize(
    "segments",
    [
        [build_text_obx("<br>".join(LINES))],
        [build_text_obx("<BR/>".join(LINES).replace(" ", r"\T\nbsp;"))],
        [build_text_obx(f"<b>{line}</b>") for line in LINES],
        [build_text_obx(HTML)],
        [build_text_obx(HTML.replace("Gallstones", "<del>No</del> Gall<i>stones</i>"))],
        [
            build_text_obx(
                HTML.replace("Gallstones", '<span style="text-decoration: line-through">No</span> Gallstones')
            )
        ],
        [build_text_obx("<table><tr><td>Sludge<td>No<tr><td>Gallstones<td>Yes<tr><td>CBD<td>9 mm</table>")],
        [build_text_obx(RTF)],
        [build_text_obx(RTF.replace("\\", "\\E\\"))],
        [build_text_obx(encode_base64(RTF.encode()))],
        ["NTE|1||" + "<br>".join(LINES)],
        [build_attachment("HTML", encode_base64(HTML.encode()))],
        [build_attachment("HTML", HTML, "A")],
        [build_attachment("RTF", RTF.encode().hex(), "Hex")],
        [build_attachment("RTF", encode_base64(RTF.encode() + b"\0"))],
        [build_attachment("RTF", encode_base64(part.encode())) for part in (RTF[:50], RTF[50:])],
    ],
)
def test_html_and_rtf_give_the_findings_of_the_plain_text(segments):
    assert map_values(build_report(*segments)) == EXPECTED
    assert not build_case(build_report(*segments)).unread


def test_pdf_gives_the_findings_of_the_plain_text_whole_or_split_across_segments():
    data = encode_base64(build_pdf(LINES[:3], LINES[3:]))
    whole = [build_text_obx("See the attached report."), build_attachment("PDF", data)]
    split = [build_attachment("PDF", data[start : start + 1001]) for start in range(0, len(data), 1001)]
    for segments in (whole, split):
        assert map_values(build_report(*segments)) == EXPECTED


COVER_NOTE = (
    "Dear colleague, an ultrasound was performed today on your patient. {} This message is confidential and is "
    "intended for the named recipient. If you have received it by mistake, notify the sender.\\.br\\"
    "RECOMMENDATION: Telephone the department with any questions."
)
COMPLETE_REPORT = (
    "FINDINGS: The liver is normal in size and echotexture. Gallstones are present. The common duct measures 9 mm. "
    "Both kidneys are normal in size, with no hydronephrosis. IMPRESSION: Gallstones and a dilated common duct."
)


@pytest.mark.parametrize("summary", ["", "Gallstones are present.", "IMPRESSION: Gallstones."])
def test_attachment_beside_a_cover_note_is_read(summary):
    report = build_report(build_text_obx(COVER_NOTE.format(summary)), build_attachment("HTML", HTML, "A"))
    assert map_values(report) == EXPECTED
    assert not build_case(report).unread


def test_finding_on_which_text_and_attachment_disagree_is_unknown():
    report = build_report(build_text_obx("No gallstones."), build_attachment("HTML", HTML, "A"))
    assert map_values(report) == {"us_cbd_dilated": "present", "us_cbd_diameter": 9.0}


def test_withdrawal_in_an_attachment_withdraws_the_text():
    case = build_case(build_report(build_text_obx("Gallstones."), build_attachment("HTML", f"<p>{WITHDRAWAL}", "A")))
    assert not case.findings
    assert "withdrawn" in case.unread[0]


@pytest.mark.parametrize(
    ("text", "code", "is_flagged"),
    [
        ("Gallstones.", "R", True),
        (COVER_NOTE.format("Gallstones."), "R", True),
        (f"{COMPLETE_REPORT} See the attachment.", "R", True),
        (COMPLETE_REPORT, "&ADT", True),
        (COMPLETE_REPORT, "R", False),
    ],
)
def test_unreadable_attachment_is_flagged_unless_it_is_the_copy_of_a_complete_report(text, code, is_flagged):
    case = build_case(build_report(build_text_obx(text), build_obx(code, "^AP^RTF^A^damaged", kind="ED")))
    assert case.findings["us_gallstones"].value == "present"
    assert bool(case.unread) == is_flagged


@pytest.mark.parametrize("text_state", ["/F 60 Tf 200 300 Td", "/F 20 Tf 0.8 0.6 -0.6 0.8 200 312 Tm"])
def test_watermark_across_a_table_rule_is_not_struck_out_text(text_state):
    content = build_marked_pdf(f"50 322 m 550 322 l S 0.8 g BT {text_state} (COPY) Tj ET")
    assert map_values(build_report(build_attachment("PDF", encode_base64(content)))) == {"us_gallstones": "absent"}


def test_less_than_sign_in_html_is_text():
    report = build_report(build_text_obx("Wall <3 mm.<br>Gallstones."))
    assert map_values(report) == {"us_thick_wall": "absent", "us_gallstones": "present"}


@pytest.mark.parametrize(
    ("build_content", "cause"),
    [
        (lambda: build_pdf([]), "no text"),
        (lambda: build_pdf(["Scanned by the records office"]), "no finding"),
        (lambda: build_pdf(LINES)[:300], "damaged"),
        (lambda: build_pdf(LINES, *[[]] * documents.MAX_PDF_PAGES), "30 pages"),
        (lambda: b"%PDF" + bytes(documents.MAX_PDF_BYTES), "8 MiB"),
        (lambda: RTF.replace("Gallstones", r"{\strike No} Gallstones").encode(), "struck-out"),
        (lambda: build_marked_pdf("100 103.2 m 115 103.2 l S"), "struck-out"),
        (lambda: build_marked_pdf("100 103 15 0.6 re f", matrix="0 2 -2 0 500 50"), "struck-out"),
        (lambda: build_marked_pdf(annotation="StrikeOut"), "struck-out"),
        (lambda: build_marked_pdf(text_mode=3), "hidden text"),
        (lambda: build_marked_pdf(before="0.99 g", annotation="Link"), "hidden text"),
        (lambda: build_marked_pdf(before="118 0 300 300 re W n"), "hidden text"),
        (lambda: build_marked_pdf("1 g 98 96 19 16 re f", matrix="0 2 -2 0 500 50", page="/Rotate 90"), "hidden text"),
        (lambda: build_marked_pdf("1 g 98 96 99 16 re f 0 g BT 100 100 Td (Many gallstones.) Tj ET"), "hidden text"),
        (lambda: build_styled_html("p{margin:0} b, SPAN.old {text-decoration: line-through}"), "CSS"),
        (lambda: build_styled_html("<!-- @media screen { /* } */ p > #a {DISPLAY : none} } -->", "id=a"), "CSS"),
        (lambda: build_styled_html("[data-old] {opacity: 0}", "data-old"), "CSS"),
        (lambda: build_styled_html("@import 'report.css';"), "CSS"),
        (lambda: b"<link rel=stylesheet href=report.css><p><span class=old>No</span> gallstones.", "CSS"),
        (lambda: build_styled_html("", "style='visibility:hidden'"), "CSS"),
        (lambda: build_styled_html("", "style='font-size:0pt'"), "CSS"),
        (lambda: RTF[:-9].encode(), "truncated"),
        (lambda: b"<p>Gallstones. <del>No gallstones.", "not closed"),
        (lambda: b"<p>Gallstones".ljust(documents.MAX_MARKUP_LENGTH + 1), "1,000,000 characters"),
        (lambda: b"PK\3\4 Gallstones", "not plain text"),
    ],
)
def test_unreadable_document_is_flagged_with_its_cause(build_content, cause):
    case = build_case(build_report(build_attachment("Octet-stream", encode_base64(build_content()))))
    assert not case.findings
    assert cause in case.unread[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_marked_pdf("100 98.7 m 180 98.7 l 100 100 m 180 100 l 96 95 90 16 re S"), "absent"),
        (build_marked_pdf(before="0 0 0.4 rg 90 90 200 30 re f 1 g", annotation="Link"), "absent"),
        (build_marked_pdf("90 90 200 30 re 95 95 190 20 re f*", page="/Rotate 270/CropBox[50 70 400 500]"), "absent"),
        (build_styled_html("span.msoDel, del {text-decoration: line-through} .old {font-size: 0.8em}"), "absent"),
        (build_styled_html("", "style='background-color: transparent; opacity: 0.05'"), "absent"),
        (build_styled_html("", "style='mso-hide:all'"), "present"),
    ],
    ids=["underline and border", "white on a band", "filled frame", "unused rule", "visible style", "hidden style"],
)
def test_decorated_document_gives_the_finding_of_its_visible_text(content, expected):
    report = build_report(build_attachment("Octet-stream", encode_base64(content)))
    assert map_values(report) == {"us_gallstones": expected}


def test_pdf_conversion_is_stopped_at_the_timeout(monkeypatch):
    monkeypatch.setattr(documents, "PDF_TIMEOUT_SECONDS", 0.001)
    with pytest.raises(documents.UnreadableDocumentError, match="over the limit"):
        documents.convert_pdf(build_pdf(LINES))


def test_number_of_pdf_conversions_per_message_is_limited():
    parts = [build_attachment("PDF", encode_base64(b"%%PDF-%d" % index)) for index in range(MAX_PDFS_PER_MESSAGE + 1)]
    assert "more than 4 PDFs" in build_case(build_report(*parts)).unread[0]


def test_mutated_documents_are_read_or_flagged_without_an_exception():
    rng = random.Random(1)
    fragments = [b"{", b"}", b"\\'", b"\\u-9", b"\\ansicpg0", b"\\bin9 ", b"<", b"<table>", b"<del>", b"&#0;", b"\xff"]
    for original, count in ((HTML.encode(), 300), (RTF.encode(), 300), (build_pdf(LINES), 4)):
        for _ in range(count):
            content = bytearray(original)
            for _ in range(rng.randint(1, 6)):
                start = rng.randrange(len(content))
                content[start : start + rng.randint(0, 8)] = rng.choice([*fragments, rng.randbytes(3)])
            mapped = map_raw(build_report(build_attachment("Octet-stream", encode_base64(content))))
            assert any(result.findings or result.problem for _, result in mapped.observations)


@pytest.mark.parametrize("status", ["F", "C"])
def test_withdrawal_in_a_separate_addendum_removes_the_report_and_its_addenda_in_any_order(status):
    messages = [
        build_report(build_text_obx("Gallstones."), sent="202603020900"),
        build_report(build_text_obx("ADDENDUM: The wall is thickened."), sent="202603020930"),
        build_report(build_text_obx(WITHDRAWAL, status=status), sent="202603021000"),
    ]
    for ordering in itertools.permutations(messages):
        case = build_case(*ordering)
        assert (case.findings, case.done) == ({}, ())
        assert "withdrawn" in case.unread[0]
    assert [problem.code for problem in map_raw(messages[-1]).problems] == ["withdrawn_report"]

    replacement = build_report(build_text_obx("No gallstones.", status="C"), sent="202603021100")
    assert map_values(*messages, replacement) == {"us_gallstones": "absent"}
    assert not build_case(*messages, replacement).unread


def test_withdrawal_in_an_addendum_document_removes_the_parent_document():
    original = build_segment("TXA", f2=US, f4="202603020800", f12="D1", f17="AU")
    addendum = build_segment("TXA", f2=US, f4="202603020800", f12="D2", f13="D1", f17="AU")
    report = build_message(original, build_text_obx("Gallstones."), kind="MDM^T02")
    withdrawal = build_message(addendum, build_text_obx(WITHDRAWAL), kind="MDM^T06", sent="202603021000")
    assert map_values(report) == {"us_gallstones": "present"}
    assert not map_values(report, withdrawal)
    assert build_case(report, withdrawal).unread


@pytest.mark.parametrize(
    ("study", "text", "expected"),
    [
        (
            US,
            "Distended gallbladder. Pericholecystic fluid. A stone in the common duct. Right pleural effusion.",
            "us_distension us_pericholecystic_fluid us_cbd_stone pleural_effusion",
        ),
        (
            "C1^CT ABDOMEN PELVIS^L",
            "Gangrenous cholecystitis with pericholecystic fluid. Dilated common duct. Choledocholithiasis. "
            "Necrotizing pancreatitis. Appendicitis. Diverticulitis. Small bowel obstruction. "
            "Ureteral stone. Free air.",
            "reported_cholecystitis ct_cholecystitis complicated_cholecystitis ct_pericholecystic_fluid ct_cbd_dilated "
            "ct_cbd_stone ct_pancreatitis pancreatic_necrosis ct_appendicitis ct_diverticulitis ct_bowel_obstruction "
            "ct_ureteral_stone free_air",
        ),
        (
            "M1^MRCP^L",
            "Gallstones. A stone in the dilated common duct.",
            "mri_gallstones mri_cbd_stone mri_cbd_dilated",
        ),
        ("M1^MRCP^L", "Prior cholecystectomy. Choledocholithiasis.", "gallbladder_absent mri_cbd_stone"),
        ("X1^XR CHEST^L", "Left pleural effusion. No pneumoperitoneum.", "pleural_effusion"),
        ("X1^XR CHEST^L", "Free air under the diaphragm.", "free_air"),
    ],
)
def test_each_finding_reaches_the_case_with_its_sentence(study, text, expected):
    findings = build_case(build_report(build_text_obx(text), study=study)).findings
    assert {name: finding.value for name, finding in findings.items()} == dict.fromkeys(expected.split(), "present")
    assert all(name in FINDINGS and finding.text in text for name, finding in findings.items())
