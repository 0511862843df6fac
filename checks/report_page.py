"""Open reports in Chromium, at desktop and phone width, and leave a screenshot beside each.

Usage: python -m checks.report_page CHROMIUM REPORT.html...
"""

import sys
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

# No name resolves, so that the browser itself calls nobody.
_QUIET = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--disable-component-update"]
_LOOKS = {
    "the page scrolls sideways": "document.documentElement.scrollWidth > innerWidth",
    "a chart does not load": "[...document.images].some(image => !image.naturalWidth)",
    "it has no chart": "!document.images.length",
}


def faults(page: Any, report: Path) -> list[str]:
    found, address = [], report.resolve().as_uri()
    page.on("pageerror", lambda error: found.append(f"script error: {error}"))
    page.on("console", lambda message: found.extend([message.text] * (message.type == "error")))
    page.on("request", lambda asked: found.append(f"request for {asked.url}"))
    page.goto(address)
    own = (f"request for {address}", "request for data:")
    return [fault for fault in found if not fault.startswith(own)] + [
        fault for fault, test in _LOOKS.items() if page.evaluate(test)
    ]


def main(chromium: str, *reports: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        for report in map(Path, reports):
            for width in (1200, 390):
                page = browser.new_page(viewport={"width": width, "height": 850})
                if found := faults(page, report):
                    sys.exit(f"{report} at {width} pixels: {'; '.join(found)}")
                page.screenshot(path=report.with_name(f"{report.stem}-{width}.png"), full_page=True)
            print(f"{report}: no script error, no network request, and it fits both widths")


if __name__ == "__main__":
    main(*sys.argv[1:])
