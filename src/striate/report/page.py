"""Filling the templates. A page holds its pictures, style and script, and may load nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from .. import __version__
from ..output import printable, replacing
from .contents import Report, Section
from .embedding import address, script_data


def write_report(path: Path, report: Report) -> None:
    review = report.review
    data = script_data(review) if review else None
    script = files(__package__).joinpath("templates", "report.js").read_text("utf-8") if review else ""
    _write(
        path,
        "report.html",
        script,
        title=report.title,
        lead=report.verdict,
        report=report,
        review=review,
        data=data,
    )


def write_sections(path: Path, title: str, lead: str, sections: Sequence[Section]) -> None:
    _write(path, "page.html", "", title=title, lead=lead, sections=sections)


def _write(path: Path, template: str, script: str, **values: Any) -> None:
    import jinja2

    def shown(value: object) -> object:
        return printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"address": address, "percent": "{:.1%}".format, "number": "{:,}".format}
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(
        values, script=script, digest=digest, version=__version__
    )
    with replacing(path) as partial:
        partial.write_bytes(page.encode(errors="backslashreplace"))
