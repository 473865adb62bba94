"""The report's style sheet, in its own module so that the server does not import the plotting libraries."""

import base64
import hashlib
from importlib.resources import files

STYLE = files(__package__).joinpath("templates/report.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()

CONTENT_SECURITY_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"
"""Declared in the page, and sent by the server instead of its default policy."""
