"""One self-contained HTML page about domains, a selection from them, and a comparison of methods."""

import os
from pathlib import Path
from typing import Any

from jinja2 import Environment
from plotly.offline import get_plotlyjs

from ...clustering.domains import Domains, as_domains
from ...common.documents import parse_json
from ...common.errors import InputError
from ...common.files import StrPath, atomic_write, open_text
from ...selection.evaluation.comparison import Comparison
from ...selection.result import Selection
from ...selection.scaling.fit import Forecast
from ..folders import Outcome, read_comparison, read_run_result
from .charts import comparison_section, selection_charts


def report(
    domains: Domains | Selection | StrPath,
    output: StrPath | None = None,
    *,
    selection: Selection | StrPath | None = None,
) -> Path:
    """Write the page and return its path: `report.html` in the given folder, unless `output` names a file.

    The folder is one that `cluster`, `run` or `compare` wrote. `selection` is `select`'s result, or a file
    with what `select --json` printed; `domains` may then be a plain table's path. The page needs no network.
    """
    if isinstance(domains, Selection):
        selection = domains
    chosen = None if selection is None else _selection_fields(selection)
    given = Path(domains) if isinstance(domains, str | os.PathLike) else None
    selection_only = isinstance(domains, Selection) or bool(chosen and given and given.is_file())
    folder = None if selection_only else given
    path = Path(output) if output else Path(folder or "", "report.html")
    _check_output(path)

    ran, compared = (read_run_result(folder), read_comparison(folder)) if folder else ({}, {})
    page: dict[str, Any] = {}
    if folder and (folder / "domains").is_dir():
        page = _domain_sections(folder / "domains")
    elif not (compared or selection_only):
        page = _domain_sections(domains)
    if ran.get("outcome") and not chosen:
        page["outcome"] = Outcome(**ran["outcome"])
    chosen = chosen or ran or compared.get("selection")
    colours = {card["domain"]: card["colour"] for card in page.get("cards", ())}
    page |= {
        "selection": chosen,
        "charts": selection_charts(chosen, colours) if chosen and chosen["gain"] else None,
        "comparison": comparison_section(Comparison.from_dict(compared["comparison"])) if compared else None,
        "simulated": ran.get("simulated") or compared.get("simulated"),
    }
    with atomic_write(path) as draft:
        draft.write_text(_render(page), "utf-8")
    return path


def _domain_sections(domains: Any) -> dict[str, Any]:
    from .domains import domain_sections  # It loads the video decoder, which other pages do not need.

    return domain_sections(as_domains(domains))


def _check_output(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"Cannot write the report to {path}. Name a file ending in .html.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as page:
            is_report = b"drivemosaic</title>" in page.read(2000)
        if not is_report:
            raise InputError(
                f"{path} is not a report, and would be lost. Choose another output, or delete it."
            )


def _render(page: dict[str, Any]) -> str:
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
    if not isinstance(selection, str | os.PathLike):
        raise InputError("`selection=` is not a Selection. Give `select`'s result, or a run's `.selection`.")
    try:
        with open_text(Path(selection)) as file:
            fields = parse_json(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {selection}: {error}. Save what `select --json` prints.") from error
    if not (isinstance(fields, dict) and {"allocation", "available", "gain", "ranking"} <= fields.keys()):
        raise InputError(f"{selection} is not what `select --json` prints. Save that to a file.")
    return fields
