"""Extract the visible text of an HTML report."""

import re
from html.parser import HTMLParser

_HIDDEN_ELEMENTS = {"title", "script", "style", "template", "del", "s", "strike"}
_HIDING_DECLARATION = re.compile(
    r"""line-through | (?<![\w-]) (?:
        display \s*+:\s*+ none | mso-hide \s*+:\s*+ (?:all|screen) | opacity \s*+:\s*+ 0 (?:\.0++)?+ (?![.\d])
        | (?P<overridable>  # a descendant can undo these
            visibility \s*+:\s*+ (?:hidden|collapse) | color \s*+:\s*+ transparent
            | font-size \s*+:\s*+ 0 (?:\.0++)?+ (?![.\d])
        )
    )""",
    re.VERBOSE,
)
_VOID_ELEMENTS = {"br", "hr", "img", "input", "meta", "link", "col"}
_BLOCK_ELEMENT = re.compile(r"br|hr|p|div|pre|section|blockquote|table|tr|li|dt|dd|h[1-6]")
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_SIMPLE_SELECTOR = re.compile(r"[.#]?[\w-]+")
_PLAIN_SELECTOR = re.compile(r"[\w\s.#>+~*-]*")  # without attributes, pseudo-classes or escapes


class HtmlTextParser(HTMLParser):
    """Collects the visible text of each block. It builds no tree, so its time is linear for any nesting."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[list[str]] = [[]]
        self.hidden_tag, self.hidden_depth = "", 0
        self._style_sheets: list[str] = []
        self._has_external_style_sheet = False
        self._has_overridable_style = False
        self._used_selectors = {"html", "body", "tbody"}  # as `tag`, `.class` and `#id`

    def may_hide_text_by_css(self) -> bool:
        """Return whether CSS may hide or strike out some of the collected text. The cascade is not computed."""
        css = _CSS_COMMENT.sub("", "\n".join(self._style_sheets)).lower()
        has_class_or_id = any(selector[0] in ".#" for selector in self._used_selectors)
        if self._has_overridable_style or (has_class_or_id and (self._has_external_style_sheet or "@import" in css)):
            return True
        for rule in css.split("}"):
            prelude, _, declarations = rule.rpartition("{")
            if _HIDING_DECLARATION.search(declarations):
                selectors = prelude.rpartition("{")[2].split(",")
                if any(map(self._may_match_selector, selectors)):
                    return True
        return False

    def _may_match_selector(self, selector: str) -> bool:
        if not _PLAIN_SELECTOR.fullmatch(selector):
            return True
        return self._used_selectors.issuperset(_SIMPLE_SELECTOR.findall(selector))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: (value or "").lower() for name, value in attrs}
        self._has_external_style_sheet |= tag == "link" and "stylesheet" in attributes.get("rel", "")
        if self.hidden_depth:
            self.hidden_depth += tag == self.hidden_tag
            return
        declaration = _HIDING_DECLARATION.search(attributes.get("style", ""))
        if (declaration or tag in _HIDDEN_ELEMENTS or "hidden" in attributes) and tag not in _VOID_ELEMENTS:
            self._has_overridable_style |= bool(declaration and declaration["overridable"])
            self.hidden_tag, self.hidden_depth = tag, 1
            return
        self._used_selectors.add(tag)
        for prefix, attribute in ((".", "class"), ("#", "id")):
            self._used_selectors.update(prefix + name for name in attributes.get(attribute, "").split())
        if _BLOCK_ELEMENT.fullmatch(tag):
            self.blocks.append([])
        elif tag in ("td", "th") and self.blocks[-1]:
            self.blocks[-1].append(" | ")

    def handle_endtag(self, tag: str) -> None:
        if self.hidden_depth:
            self.hidden_depth -= tag == self.hidden_tag
        elif _BLOCK_ELEMENT.fullmatch(tag):
            self.blocks.append([])

    def handle_data(self, data: str) -> None:
        if self.cdata_elem == "style":
            self._style_sheets.append(data)
        elif not self.hidden_depth and (self.blocks[-1] or data.strip()):
            self.blocks[-1].append(data)
