"""One self-contained HTML page about domains, a selection from them, and a comparison of methods."""

from pathlib import Path
from typing import Any

from jinja2 import Environment
from plotly.offline import get_plotlyjs

from ...clustering.domains import Domains, as_domains
from ...common.documents import parse_json
from ...common.errors import InputError
from ...common.files import StrPath, open_text, replacing
from ...selection.evaluation.comparison import Comparison
from ...selection.result import Selection
from ...selection.scaling.fit import Forecast
from ..comparison_folder import comparison_of
from ..outcome import Outcome
from ..stages import result_of
from .charts import comparison_section, selection_charts


def report(
    domains: Domains | StrPath, output: StrPath | None = None, *, selection: Selection | StrPath | None = None
) -> Path:
    """Write the page and return its path: `report.html` in the given folder, unless `output` names a file.

    The folder is one that `cluster`, `run` or `compare` wrote. `selection` is `select`'s result, or a file
    with what `select --json` printed; `domains` may then be a plain table's path. The page needs no network.
    """
    folder = None if isinstance(domains, Domains) else Path(domains)
    is_table = bool(selection and folder and folder.is_file())
    folder = None if is_table else folder
    path = Path(output) if output else Path(folder or "", "report.html")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"Cannot write the report to {path}. Name a file ending in .html.")
    if path.is_file() and path.stat().st_size and not _is_report(path):
        raise InputError(f"{path} is not a report, and would be lost. Choose another output, or delete it.")
    ran, compared = (result_of(folder) or {}, comparison_of(folder) or {}) if folder else ({}, {})
    shown = folder / "domains" if folder and (folder / "domains").is_dir() else None if compared else domains
    page: dict[str, Any] = {}
    if shown is not None and not is_table:
        from .domains import domain_sections

        page = domain_sections(as_domains(shown))
    chosen = _selection_fields(selection) if selection else ran or compared.get("selection")
    colours = {card["domain"]: card["colour"] for card in page.get("cards", ())}
    page |= {
        "selection": chosen,
        "charts": selection_charts(chosen, colours) if chosen and chosen["gain"] else None,
        "outcome": Outcome(**ran["outcome"]) if ran.get("outcome") and not selection else None,
        "comparison": comparison_section(Comparison.from_dict(compared["comparison"])) if compared else None,
        "simulated": ran.get("simulated") or compared.get("simulated"),
    }
    with replacing(path) as draft:
        draft.write_text(_rendered(page), "utf-8")
    return path


def _is_report(path: Path) -> bool:
    with path.open("rb") as page:
        return b"drivemosaic</title>" in page.read(2000)


def _rendered(page: dict[str, Any]) -> str:
    def asset(name: str) -> str:
        return Path(__file__).with_name(name).read_text("utf-8")

    has_charts, has_domains = page["charts"] or page["comparison"], "cards" in page
    scripts = [get_plotlyjs()] if has_charts or (has_domains and page["data"]["points"]) else []
    scripts += [asset("report_charts.js"), *([asset("report.js")] if has_domains else [])]
    template = Environment(autoescape=True).from_string(asset("report.html.jinja"))
    return template.render(page, Forecast=Forecast, style=asset("report.css"), scripts=scripts)


def _selection_fields(selection: Selection | StrPath) -> dict[str, Any]:
    if isinstance(selection, Selection):
        return selection.to_dict()
    try:
        with open_text(Path(selection)) as file:
            fields = parse_json(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {selection}: {error}. Save what `select --json` prints.") from error
    if not (isinstance(fields, dict) and {"allocation", "available", "gain", "ranking"} <= fields.keys()):
        raise InputError(f"{selection} is not what `select --json` prints. Save that to a file.")
    return fields
