"""Writing a self-contained HTML page."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from squadtune.errors import UserError
from squadtune.report.mistakes import KINDS
from squadtune.search.sweep_files import SIGNATURE
from squadtune.settings import format_params
from squadtune.storage.files import atomic_write


def _plotly() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= {"format_params": format_params, "thousands": "{:,}".format}
_TEMPLATES.globals |= {"plotly": _plotly, "kinds": KINDS}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": vars}


def refuse_foreign_page(path: Path, remedy: str) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as page:
            if f'content="{SIGNATURE}"'.encode() in page.read(500):
                return
    raise UserError(f"{path} exists and is not one of these pages. {remedy}")


def write_page(path: Path, template: str, **values: Any) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(_TEMPLATES.get_template(template).render(values).encode())
