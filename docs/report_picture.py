"""Makes docs/report.png from a real run. Needs the `test` extra, Chromium and pngquant.

python docs/report_picture.py [REPORT.html]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

BACKENDS = "numpy,torch,jax,faulty:zero-fill"
WIDTH = 1440
OPEN_CELL = "#faulty:zero-fill/golden"


def photograph(report: Path, picture: Path) -> None:
    """Saves the first screen of a report, with one finding open."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri() + OPEN_CELL)
        page.locator("#panel figure").first.wait_for()
        legend = page.locator(".legend").bounding_box()
        assert legend is not None
        page.set_viewport_size({"width": WIDTH, "height": round(legend["y"] + legend["height"]) + 20})
        screenshot = page.screenshot()
    # A palette makes the file a third of the size.
    picture.write_bytes(subprocess.check_output(["pngquant", "--nofs", "--strip", "-"], input=screenshot))


def main() -> None:
    picture = Path(__file__).with_name("report.png")
    if sys.argv[1:]:  # A report of those backends that is already there.
        photograph(Path(sys.argv[1]).resolve(), picture)
        return
    with tempfile.TemporaryDirectory() as folder:
        # The exit status is 1, since one of the subjects is broken on purpose.
        subprocess.run([sys.executable, "-m", "causalcheck", "run", "--backend", BACKENDS], cwd=folder)
        photograph(Path(folder, "causalcheck-report", "report.html"), picture)


if __name__ == "__main__":
    main()
