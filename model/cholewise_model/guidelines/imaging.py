"""What the studies show, merged over ultrasound, CT, MRI and HIDA."""

from msgspec import Struct

from cholewise_model.catalog.roles import FINDING_ROLES
from cholewise_model.guidelines.readings import Readings, Truth, merge_alternatives

_DUCT_LIMIT_MM = 6  # with the gallbladder in place (ASGE 2019)
_DUCT_LIMIT_AFTER_CHOLECYSTECTOMY_MM = 8  # attributed to ASGE 2019; not confirmed in its text


class Imaging(Struct, frozen=True, gc=False):
    gallstones: Truth
    duct_dilated: Truth
    duct_stone: Truth
    cholecystitis: Truth  # Tokyo's characteristic findings
    gallbladder_sign_count: int  # of thick wall, pericholecystic fluid, distension and sonographic Murphy sign
    complicated: Truth
    other_source: bool  # CT shows an acute disease outside the biliary tract and the pancreas


def has_marked_transaminases(readings: Readings) -> bool:
    return bool(readings.is_above("alt", 1000) or readings.is_above("ast", 1000))


def summarize_imaging(readings: Readings) -> Imaging:
    is_present = readings.is_present
    removed = is_present("gallbladder_absent")
    dilated = merge_alternatives(
        is_present("us_cbd_dilated"),
        readings.is_above("us_cbd_diameter", _DUCT_LIMIT_AFTER_CHOLECYSTECTOMY_MM if removed else _DUCT_LIMIT_MM),
        is_present("ct_cbd_dilated"),
        is_present("mri_cbd_dilated"),
    )
    other_source = any(map(is_present, FINDING_ROLES["other_disease"]))
    if removed:  # gallbladder findings from before the operation no longer apply
        return Imaging(False, dilated, _find_duct_stone(readings), False, 0, False, other_source)

    stones = merge_alternatives(*map(is_present, ("us_gallstones", "ct_gallstones", "mri_gallstones", "gallstones")))
    wall, distension = is_present("us_thick_wall"), is_present("us_distension")
    fluid = is_present("us_pericholecystic_fluid") or is_present("ct_pericholecystic_fluid")
    sign_count = (wall, fluid, distension, is_present("us_murphy")).count(True)
    report, hida, ct = is_present("reported_cholecystitis"), is_present("hida"), is_present("ct_cholecystitis")
    complicated = is_present("complicated_cholecystitis")
    cholecystitis: Truth
    if report or hida or ct or complicated:
        cholecystitis = True
    elif report is False or hida is False:
        cholecystitis = False
    elif stones and sign_count > bool(distension):  # fasting also distends the gallbladder
        cholecystitis = True
    elif sign_count >= 2:
        cholecystitis = None if has_marked_transaminases(readings) else True  # hepatitis also thickens the wall
    else:
        cholecystitis = False if ct is False or (wall is False and not sign_count) else None
    return Imaging(stones, dilated, _find_duct_stone(readings), cholecystitis, sign_count, complicated, other_source)


def _find_duct_stone(readings: Readings) -> Truth:
    """Return whether a study shows a duct stone that no later MRCP has excluded: most stones pass."""
    mri = readings.is_present("mri_cbd_stone")
    excluded_at = readings.get_time("mri_cbd_stone") if mri is False else ""
    others = [
        readings.is_present(name)
        for name in ("us_cbd_stone", "ct_cbd_stone")
        if not "" < readings.get_time(name) < excluded_at
    ]
    return merge_alternatives(mri, *others)
