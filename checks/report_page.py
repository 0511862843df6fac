"""Open reports in Chromium, at desktop and phone width and on paper. Screenshots and a PDF are left beside each.

Usage: python -m checks.report_page CHROMIUM REPORT.html...
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright
from pypdf import PdfReader

# No name resolves, so that the browser itself calls nobody.
QUIET = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--disable-component-update"]
_A4_WIDTH = 703  # in CSS pixels, less the margins
_LOOKS = {
    "the page scrolls sideways": "document.documentElement.scrollWidth > innerWidth",
    "a chart does not load": "[...document.images].some(image => !image.naturalWidth)",
    "it has no chart": "!document.images.length",
    "the verdict is not at the top": "document.querySelector('.verdict').getBoundingClientRect().top > 250",
    "a name is cut": "[...document.querySelectorAll('th span')].some(e => e.scrollWidth > e.clientWidth + 3)",
    "a figure is out of sight": """[...document.querySelectorAll('table:not(.matrix)')].some(table =>
        table.parentNode.scrollHeight > table.parentNode.clientHeight + 1 ||
        [...table.querySelectorAll('td')].some(cell => cell.getBoundingClientRect().right > innerWidth))""",
    "it has too many tab stops": """[...document.querySelectorAll('a, input, summary, [tabindex="0"]')]
        .filter(e => e.checkVisibility()).length > 40""",
    "the number of a box is hidden, or names another": """
        [...document.querySelectorAll('.image:has(:checked) .tag')].some(tag => {
        tag.scrollIntoView({block: 'center'});
        const {x, y, width, height} = tag.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) !== tag })""",
}


def on_screen(page: Any, report: Path) -> Iterator[str]:
    found, address = [], report.resolve().as_uri()
    page.on("pageerror", lambda error: found.append(f"script error: {error}"))
    page.on("console", lambda message: found.extend([message.text] * (message.type == "error")))
    page.on("request", lambda asked: found.append(f"request for {asked.url}"))
    page.goto(address)
    page.screenshot(path=report.with_name(f"{report.stem}-{page.viewport_size['width']}.png"), full_page=True)
    yield from (fault for fault in found if not fault.startswith((f"request for {address}", "request for data:")))
    yield from (fault for fault, test in _LOOKS.items() if page.evaluate(test))
    if "failed" in report.stem and not page.locator("tr", has_text="Failed: ").is_visible():
        yield "the failed checkpoint is not listed"
    for image in page.locator(".image").all()[:2]:
        box, entry = image.locator("g").last, image.locator("li a").last
        image.locator("input").uncheck()
        if box.locator(".tag").is_visible():
            yield "the numbers cannot be hidden"
        image.locator("input").check()
        image.locator("summary").click()
        box.locator(".tag").hover()
        if not box.locator(".said").is_visible() or box.locator(".said").text_content() not in entry.text_content():
            yield "pointing at a box does not name it"
        page.mouse.move(0, 0)
        entry.press("Enter")
        if not box.locator(".lit").is_visible():
            yield "the keyboard does not light a box"
        if image.locator("g").evaluate_all("all => all.filter(g => getComputedStyle(g).opacity > 0).length") != 1:
            yield "other numbers may hide the chosen box"


def on_paper(page: Any, report: Path) -> Iterator[str]:
    page.goto(report.resolve().as_uri())
    figures = "[...document.querySelectorAll('td, .cards b, li')].map(e => e.textContent).join(' ')"
    wanted = Counter(re.findall(r"\d+\.\d+%?", page.evaluate(figures)))
    page.pdf(path=report.with_suffix(".pdf"), format="A4", print_background=False)
    printed = " ".join(sheet.extract_text() for sheet in PdfReader(report.with_suffix(".pdf")).pages)
    if lost := [figure for figure, count in wanted.items() if printed.count(figure) < count]:
        yield f"the paper lacks {lost[:5]}"
    page.emulate_media(media="print")
    if page.evaluate("[...document.querySelectorAll('table')].some(t => t.getBoundingClientRect().right > innerWidth)"):
        yield "a table is wider than the paper"
    if page.evaluate("getComputedStyle(document.querySelector('.verdict')).printColorAdjust") != "exact":
        yield "the colours are not printed"
    if page.evaluate("[...document.querySelectorAll('.tag')].some(e => getComputedStyle(e).visibility != 'visible')"):
        yield "the paper lacks the numbers of some boxes"


def main(chromium: str, *reports: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for report in map(Path, reports):
            for width, faults in ((1200, on_screen), (390, on_screen), (_A4_WIDTH, on_paper)):
                if found := list(faults(browser.new_page(viewport={"width": width, "height": 850}), report)):
                    sys.exit(f"{report} at {width} pixels: {'; '.join(found)}")
            print(f"{report}: no error and no request; it fits both widths and A4; each box can be read")


if __name__ == "__main__":
    main(*sys.argv[1:])
