"""Script: write the text of the PDF on standard input. Arguments: the maximum page count and CPU seconds."""

import resource
import sys
from bisect import bisect_left
from collections.abc import Iterator
from ctypes import addressof, c_float, c_int
from math import ceil, floor, hypot
from typing import Any

HIDDEN_TEXT_EXIT_CODE = 3
MAX_MEMORY_BYTES = 2**30
MAX_PAGE_CHARACTERS = 200_000  # above the reader's limit, which therefore rejects a truncated page
MAX_LINE_DRIFT_POINTS = 1
MAX_RENDERED_SIDE_PIXELS = 1200
MIN_VISIBLE_CONTRAST = 8  # of 255 gray levels; a faint watermark has more
MIN_COVER_POINTS = 3  # a thinner shape is a rule or a border
MIN_WATERMARK_POINTS = 36  # font size
MIN_WATERMARK_SLOPE = 0.1
_DESCENDERS = frozenset("gjpqy")  # an underline crosses these

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""
Line = tuple[float, float, float]
"""A line parallel to an axis: its offset on the other axis, its start and its end."""


def write_text(max_pages: int, max_cpu_seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would contain patient data
    resource.setrlimit(resource.RLIMIT_CPU, (max_cpu_seconds, max_cpu_seconds))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    from pypdfium2 import PdfDocument

    document = PdfDocument(sys.stdin.buffer.read())
    if len(document) > max_pages:
        sys.exit(1)
    for page in document:
        text_page = page.get_textpage()
        if _has_deleting_annotation(page) or _has_invisible_text(page) or _has_struck_character(page, text_page):
            sys.exit(HIDDEN_TEXT_EXIT_CODE)
        text = text_page.get_text_bounded()[:MAX_PAGE_CHARACTERS]
        if text and _has_unseen_character(page, text_page):
            sys.exit(HIDDEN_TEXT_EXIT_CODE)
        sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))


def _has_deleting_annotation(page: Any) -> bool:
    from pypdfium2 import raw

    subtypes = raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_REDACT, raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_INK
    annotations = (raw.FPDFPage_GetAnnot(page, index) for index in range(raw.FPDFPage_GetAnnotCount(page)))
    return any(raw.FPDFAnnot_GetSubtype(annotation) in subtypes for annotation in annotations)


def _has_invisible_text(page: Any) -> bool:
    """Return whether `page` has text that is not painted, such as the OCR layer of a scan."""
    from pypdfium2 import raw

    modes = map(raw.FPDFTextObj_GetTextRenderMode, page.get_objects([raw.FPDF_PAGEOBJ_TEXT]))
    return raw.FPDF_TEXTRENDERMODE_INVISIBLE in modes


def _has_unseen_character(page: Any, text_page: Any) -> bool:
    """Return whether a character changes no pixel, as when it is white on white or covered. This modifies `page`.

    Text that a later shape overlaps is rendered without the other text, which may have been typed over the shape.
    """
    from pypdfium2 import raw

    page.set_rotation(0)
    page_left, page_bottom, page_right, page_top = page.get_bbox()
    scale = min(1, MAX_RENDERED_SIDE_PIXELS / max(page.get_size()))

    def render_without(text_objects: list[Any]) -> list[bytes]:
        for text_object in text_objects:
            raw.FPDFTextObj_SetTextRenderMode(text_object, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        bitmap = page.render(scale=scale, grayscale=True, force_bitmap_format=raw.FPDFBitmap_Gray)
        pixels = bytes(bitmap.buffer)
        return [pixels[start : start + bitmap.width] for start in range(0, len(pixels), bitmap.stride)]

    upper_objects, lower_objects = _partition_text_objects(page)
    lower_addresses = {addressof(text_object.raw.contents) for text_object in lower_objects}
    all_rows = render_without([])
    lower_rows = render_without(upper_objects)
    background_rows = render_without(lower_objects) if lower_objects else lower_rows
    for index in _iterate_sample_indexes(text_page):
        left, bottom, right, top = text_page.get_charbox(index)
        if page_left <= left < right <= page_right and page_bottom <= bottom < top <= page_top:
            is_lower = addressof(raw.FPDFText_GetTextObject(text_page, index).contents) in lower_addresses
            x_range = slice(floor((left - page_left) * scale), ceil((right - page_left) * scale) + 1)
            y_range = slice(floor((page_top - top) * scale), ceil((page_top - bottom) * scale) + 1)
            rows = zip((lower_rows if is_lower else all_rows)[y_range], background_rows[y_range], strict=True)
            if not any(
                abs(pixel - background) >= MIN_VISIBLE_CONTRAST
                for row, background_row in rows
                for pixel, background in zip(row[x_range], background_row[x_range], strict=True)
            ):
                return True
    return False


def _iterate_sample_indexes(text_page: Any) -> Iterator[int]:
    """Yield the index of each digit and each word's first letter. Only ASCII is certain to have a fallback glyph."""
    from pypdfium2 import raw

    previous = " "
    for index in range(text_page.count_chars()):
        character = chr(min(raw.FPDFText_GetUnicode(text_page.raw, index), 0x7F))
        if character.isdigit() or (character.isalpha() and not previous.isalpha()):
            yield index
        previous = character


def _partition_text_objects(page: Any) -> tuple[list[Any], list[Any]]:
    """Return the text objects that no later path or image overlaps, and the others."""
    from pypdfium2 import raw

    upper_objects: list[Any] = []
    lower_objects: list[Any] = []
    covers: list[Box] = []
    fill_mode, is_stroked = c_int(), c_int()
    for item in reversed([*page.get_objects([raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE])]):
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            is_lower = covers and _overlaps_any(_get_page_box(item), covers)
            (lower_objects if is_lower else upper_objects).append(item)
        elif not raw.FPDFPath_GetDrawMode(item, fill_mode, is_stroked) or fill_mode.value:
            left, bottom, right, top = box = _get_page_box(item)
            if min(right - left, top - bottom) >= MIN_COVER_POINTS:
                covers.append(box)
    return upper_objects, lower_objects


def _overlaps_any(box: Box, others: list[Box]) -> bool:
    left, bottom, right, top = box
    return any(y1 < top and bottom < y2 and x1 < right and left < x2 for x1, y1, x2, y2 in others)


def _get_page_box(item: Any) -> Box:
    box: Box = _get_form_matrix(item).on_rect(*item.get_bounds())
    return box


def _get_form_matrix(item: Any) -> Any:
    """Return the matrix from the coordinates of the form that contains `item`, if any, to those of the page."""
    from pypdfium2 import PdfMatrix

    matrix, form = PdfMatrix(), item.container
    while form is not None:
        matrix, form = matrix.multiply(form.get_matrix()), form.container
    return matrix


def _has_struck_character(page: Any, text_page: Any) -> bool:
    """Return whether a line crosses the middle of a letter or digit. Vertical lines count, for rotated text."""
    from pypdfium2 import raw

    horizontal: list[Line] = []
    vertical: list[Line] = []
    for (x1, y1), (x2, y2) in _iterate_segments(page):
        if abs(y1 - y2) <= MAX_LINE_DRIFT_POINTS < abs(x1 - x2):
            horizontal.append((y1, min(x1, x2), max(x1, x2)))
        elif abs(x1 - x2) <= MAX_LINE_DRIFT_POINTS < abs(y1 - y2):
            vertical.append((x1, min(y1, y2), max(y1, y2)))
    horizontal.sort()
    vertical.sort()
    for index in range(text_page.count_chars() if horizontal or vertical else 0):
        character = chr(raw.FPDFText_GetUnicode(text_page, index))
        if character.isalnum() and character not in _DESCENDERS:
            left, bottom, right, top = text_page.get_charbox(index)
            x_range, y_range = _get_middle_half(left, right), _get_middle_half(bottom, top)
            is_crossed = _is_crossed(horizontal, x_range, y_range) or _is_crossed(vertical, y_range, x_range)
            if is_crossed and not _is_watermark(text_page, index):
                return True
    return False


def _is_watermark(text_page: Any, index: int) -> bool:
    """Return whether the character at `index` is very large or has a diagonal baseline. Table rules cross such text."""
    from pypdfium2 import raw

    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    minor, major = sorted((abs(matrix.a), abs(matrix.b)))
    font_size = raw.FPDFText_GetFontSize(text_page, index) * hypot(minor, major)
    return bool(font_size >= MIN_WATERMARK_POINTS or minor > MIN_WATERMARK_SLOPE * major)


def _get_middle_half(start: float, end: float) -> tuple[float, float]:
    margin = (end - start) / 4
    return start + margin, end - margin


def _is_crossed(lines: list[Line], along: tuple[float, float], across: tuple[float, float]) -> bool:
    """Return whether one of the sorted `lines` has its offset within `across`, and spans `along`."""
    candidates = lines[bisect_left(lines, across[:1]) : bisect_left(lines, across[1:])]
    return any(start <= along[0] and along[1] <= end for _, start, end in candidates)


def _iterate_segments(page: Any) -> Iterator[tuple[Point, Point]]:
    """Yield the straight segments of every path, in page coordinates."""
    from pypdfium2 import raw

    x, y = c_float(), c_float()
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        matrix = path.get_matrix().multiply(_get_form_matrix(path))
        previous: Point = 0, 0
        for index in range(raw.FPDFPath_CountSegments(path)):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point = matrix.on_point(x.value, y.value)
            if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
                yield previous, point
            previous = point


if __name__ == "__main__":
    write_text(*map(int, sys.argv[1:]))
