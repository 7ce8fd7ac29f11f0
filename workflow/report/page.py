"""One self-contained HTML page about domains, a selection from them, and a comparison of methods."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader
from plotly.offline import get_plotlyjs

from ...clustering.domains import Domains, as_domains
from ...common.errors import InputError
from ...common.files import StrPath, atomic_write
from ...drives.dataset import Dataset
from ...drives.domain_table import read_domain_table
from ...selection.evaluation.comparison import Comparison
from ...selection.result import Selection
from ...selection.scaling.fit import Forecast
from ..folders import Outcome, read_comparison, read_run_result
from . import opening
from .charts import choose_colour, comparison_section, selection_charts
from .picks import GivenSelection, SelectionSource, is_summary_of, locate_picks, read_selection

_PICKS_WITH_PICTURES = 200
_EXAMPLE_PIXELS, _PICK_PIXELS = 320, 224
_EXPLORER_SCRIPTS = ("query.js", "search.js", "state.js", "map.js", "explorer.js")


def report(
    domains: Domains | Selection | StrPath,
    output: StrPath | None = None,
    *,
    selection: SelectionSource | Sequence[SelectionSource] | None = None,
    drives: Dataset | StrPath | None = None,
) -> Path:
    """Write the page and return its path: `report.html` in the given folder, unless `output` names a file.

    Args:
        domains: `cluster`'s or `select`'s result, or a folder that `cluster`, `run` or `compare` wrote. With
            `selection`, it may be a plain table's path.
        output: The page, which needs no network.
        selection: `select`'s result or its table, or a file with what `select --json` printed. The table
            gives the clips and the JSON gives the curves, so a list may hold both. A run has its own.
        drives: Where the footage is, for the pictures, if it has moved or the clips have no `source`. It may
            also be your own `Dataset`.
    """
    if not isinstance(drives, Dataset | str | os.PathLike | None):
        raise InputError(f"`drives=` is a {type(drives).__name__}. Give the footage's folder, or a Dataset.")
    given = read_selection(domains if isinstance(domains, Selection) else selection)
    source = Path(domains) if isinstance(domains, str | os.PathLike) else None
    is_plain_table = bool(source and source.is_file() and selection is not None)
    folder = None if is_plain_table else source
    path = Path(output) if output else Path(folder or "", "report.html")
    _check_output(path)

    run_result, compare_result = (read_run_result(folder), read_comparison(folder)) if folder else ({}, {})
    given, outcome = _complete_from_run(given, folder, run_result) if folder and run_result else (given, None)
    # A comparison keeps the summary of one of its selections, for the scaling curves.
    is_comparison = selection is None and not run_result and bool(compare_result.get("selection"))
    if is_comparison:
        given = GivenSelection(summary=compare_result["selection"])

    fitted = clips = None
    if folder and (folder / "domains").is_dir():
        fitted = as_domains(folder / "domains")
    elif not (is_plain_table or compare_result or isinstance(domains, Selection)):
        fitted = as_domains(domains)
    if fitted:
        clips = fitted.table.reset_index(drop=True)
    elif source and is_plain_table and given.table is not None:
        clips = read_domain_table(source, "clip_id").reset_index(drop=True)

    page = _describe_clips(fitted, clips, given, drives)
    if page["allocation"]:
        page |= _describe_selection(given, page["allocation"], page["colours"], clips, outcome)
    if compare_result:
        comparison = Comparison.from_dict(compare_result["comparison"])
        page["comparison"] = comparison_section(comparison) | {
            "opening": opening.describe_comparison(comparison)
        }
    page |= {
        "simulated": run_result.get("simulated") or compare_result.get("simulated"),
        "is_comparison": is_comparison,
    }
    with atomic_write(path) as draft:
        draft.write_text(_render(page), "utf-8")
    return path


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


def _complete_from_run(
    given: GivenSelection, folder: Path, run_result: Mapping[str, Any]
) -> tuple[GivenSelection, Outcome | None]:
    """The run's own selection and outcome, unless other clips were given, of which they say nothing."""
    table = read_selection(folder / "selection.csv").table if (folder / "selection.csv").exists() else None
    # Another `select` may have written over the run's table.
    table = table if table is not None and is_summary_of(run_result, table) else None
    is_own = given.summary is None
    if given.table is not None:
        is_own = table is not None and given.table["clip_id"].equals(table["clip_id"])
    if not is_own:
        return given, None
    outcome = run_result.get("outcome")
    return GivenSelection(table, run_result), Outcome(**outcome) if outcome else None


def _describe_clips(
    fitted: Domains | None,
    clips: pd.DataFrame | None,
    given: GivenSelection,
    drives: Dataset | StrPath | None,
) -> dict[str, Any]:
    """The allocation and the domains' colours, and the sections that show clips, if any are known."""
    allocation = dict(given.summary["allocation"]) if given.summary else {}
    if clips is None and given.table is not None:
        clips = given.table
    sizes: dict[Any, int] = {} if clips is None else clips["domain"].value_counts().to_dict()
    profiles = fitted.profiles if fitted else []
    names = dict.fromkeys([*(profile.domain for profile in profiles), *sizes, *allocation])
    colours = {name: choose_colour(number) for number, name in enumerate(names)}
    if clips is None:
        return {"allocation": allocation, "colours": colours}

    # These load Numba and the video decoder, which a page without clips does not need.
    from .domains import describe_domains
    from .explorer import build_explorer
    from .pictures import make_thumbnails

    picks = locate_picks(given, clips)
    if len(picks) and not allocation:
        allocation = dict.fromkeys(sizes, 0) | picks["domain"].fillna("(no domain)").value_counts().to_dict()
    explorer = build_explorer(clips, picks, {name: colours[name] for name in colours if name in sizes})
    shown = explorer.pop("picks").head(_PICKS_WITH_PICTURES).drop(columns="row")
    pixels = dict.fromkeys(shown["clip_id"], _PICK_PIXELS)
    pixels |= {clip: _EXAMPLE_PIXELS for profile in profiles for clip in profile.example_clips}
    return {
        "allocation": allocation,
        "colours": colours,
        "sizes": sizes,
        "picks": shown.fillna("").to_dict("records"),
        "pictures": make_thumbnails(clips, pixels, drives),
        **explorer,
        **(describe_domains(fitted) if fitted else {}),
    }


def _describe_selection(
    given: GivenSelection,
    allocation: Mapping[str, int],
    colours: Mapping[str, str],
    clips: pd.DataFrame | None,
    outcome: Outcome | None,
) -> dict[str, Any]:
    summary = given.summary
    page = {
        "summary": summary,
        "outcome": outcome,
        "opening": {
            "picked": opening.describe_picks(given, allocation),
            "pool": None if clips is None else opening.describe_pool(clips, summary),
            "pilots": opening.describe_pilots(summary),
            "forecast": opening.describe_forecast(summary),
            "measured": opening.describe_outcome(outcome),
        },
    }
    if summary and summary["gain"]:
        page |= {
            "charts": selection_charts(summary, colours),
            "residuals": opening.describe_residuals(summary),
        }
    return page


def _render(page: dict[str, Any]) -> str:
    folder = Path(__file__).parent
    names = ["charts.js", *(_EXPLORER_SCRIPTS if "data" in page else ())]
    scripts = [get_plotlyjs()] if any(map(page.get, ("charts", "comparison", "has_map"))) else []
    scripts += [(folder / name).read_text("utf-8") for name in names]
    template = Environment(loader=FileSystemLoader(folder), autoescape=True).get_template("report.html.jinja")
    return template.render(page, Forecast=Forecast, scripts=scripts)
