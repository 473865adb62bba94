"""Regenerate docs/images/console-*.png from simulated and example patients: `python -m tools.screenshots`.

It needs Chromium on PATH, and the development dependencies.
"""

import io
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page

from cholewise_model.clock import format_timestamp
from tests.support.browser import launch_chromium, open_signed_in_page
from tests.support.deployment import CHOLEWISE, ROOT, Deployment
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

SCREEN = {"viewport": {"width": 1360, "height": 1100}}
CARL = Patient("100074", "V100074")


def populate_store(data_dir: Path) -> int:
    """Simulate a department of 80, send the example patient with cholangitis, and return his encounter id."""
    simulate = [CHOLEWISE, "simulate", "--encounters", "150", "--still-open", "80", "--data-dir", str(data_dir)]
    subprocess.run(simulate, check=True, capture_output=True)
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%Y%m%d}".encode()
    for path in sorted((ROOT / "examples" / "cholangitis").iterdir()):
        message = path.read_bytes().replace(b"20260302", yesterday)  # or the visit would have expired
        sent_at = format_timestamp(datetime.strptime(message.split(b"|")[6].decode(), "%Y%m%d%H%M%S%z"))
        with open_in_process_service(data_dir, clock=lambda sent_at=sent_at: sent_at) as service:
            service.send(message)
            service.compute_pending_advice()
            encounter_id = service.get_encounter_id(CARL)
    return encounter_id


def capture_screenshot(page: Page, path: str, name: str, height: int) -> None:
    page.goto(f"/console/{path}")
    page.mouse.move(0, 0)
    screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    quantized = screenshot.crop((0, 0, screenshot.width, height)).quantize(dither=Image.Dither.NONE)
    quantized.save(ROOT / "docs" / "images" / f"console-{name}.png", optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        deployment = Deployment(directory)
        encounter = populate_store(deployment.data_dir)
        with deployment, launch_chromium() as browser:
            clinician = open_signed_in_page(browser, deployment, "clinician", SCREEN)
            capture_screenshot(clinician, f"encounters/{encounter}", "encounter", 1100)
            capture_screenshot(clinician, "worklist", "worklist", 700)
            capture_screenshot(
                open_signed_in_page(browser, deployment, "auditor", SCREEN), "choices?overrides=1", "overrides", 600
            )
            capture_screenshot(open_signed_in_page(browser, deployment, "admin", SCREEN), "feed", "feed", 600)


if __name__ == "__main__":
    main()
