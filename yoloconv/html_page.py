"""A report as one HTML page, which needs no network and runs no script. Its frame is in page.html."""

import base64
import os
from pathlib import Path

from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.libraries import library_errors
from yoloconv.scratch import staged
from yoloconv.shell import quoted
from yoloconv.verdict import last_line


class HtmlPage:
    """Make it before the work, so that a bad path or a missing library is found first."""

    def __init__(self, path: StrPath, template: str) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in (".html", ".htm") or self.path.is_dir():
            raise UsageError(f"{path} is no name for a report.", "Give a file that ends in .html.")
        folder = next(parent for parent in self.path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"{path} cannot be written.", "Choose another --report.")
        with library_errors("A report"):
            import jinja2
        pages = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
        )
        pages.filters["percent"] = lambda value: f"{100 * value:.1f}%"
        pages.filters["quoted"] = quoted
        pages.globals["last_line"] = last_line
        self._template = pages.get_template(template)

    def write(self, **values: object) -> None:
        with staged(self.path) as scratch:
            scratch.write_bytes(self._template.render(values).encode(errors="backslashreplace"))


def data_address(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
