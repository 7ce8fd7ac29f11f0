"""The notebooks run from top to bottom, in a real kernel."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from made_up import captions
from nbclient import NotebookClient

import drivemosaic as dm

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def executed(tmp_path, monkeypatch):
    """Run a copy, once for each text that follows its first cell. Returns what each run showed."""
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    shutil.copy(FOLDER / "made_up_fleet.py", tmp_path)

    def execute(name, *settings):
        notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
        first, *rest = (cell.source for cell in notebook.cells if cell.cell_type == "code")
        runs = [
            [nbformat.v4.new_code_cell(source) for source in ("%reset -f", first, own, *rest)]
            for own in settings
        ]
        notebook.cells = [cell for cells in runs for cell in cells]
        NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
        return [
            "\n".join(map(shown, (output for cell in cells for output in cell.outputs))) for cells in runs
        ]

    return execute


def shown(output):
    return output.get("text") or output["data"].get("text/html") or output["data"]["text/plain"]


def test_new_drives_are_captioned_and_join_the_pool(executed, tmp_path):
    (page,) = executed("1_caption_new_drives", "")
    assert "Assigned 13 clips, 3 of them new to the pool." in page
    pool = dm.Domains.load(tmp_path / "output/new-drives/domains").table
    assert len(pool) == 13 and pool["caption"].str.len().min() > 20


def test_domains_are_found_in_made_up_captions_and_in_your_own(executed, tmp_path):
    captions(each=20).drop(columns="city").to_csv(tmp_path / "own.csv")
    made_up, own = executed("2_inspect_domains", "", "CAPTIONS, COLUMN, OUTPUT = 'own.csv', None, 'own'")
    assert "6 domains of 6,000 clips" in made_up and "5 domains of 6,000 clips" in made_up
    assert "% Tropics" in made_up and "A herd of cows" in made_up
    assert "of 80 clips" in own and "puddles" in (tmp_path / "own/report.html").read_text()


def test_both_partitions_select_with_pilots_and_without(executed, tmp_path):
    captions().to_csv(tmp_path / "own.csv")
    made_up, own = executed(
        "3_select_clips", "", "CAPTIONS, BASE, BUDGET, OUTPUT = 'own.csv', 10, 24, 'own-selection.csv'"
    )
    assert made_up.count("Forecast gain over the base") == 2 and "BRMR" in made_up
    assert own.count("24 clips, varied clips first") == 2 and "Forecast gain" not in own
    assert dm.read_table(tmp_path / "output/selection.csv", "selection")["clip_id"].nunique() == 1200


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_saved_notebooks_name_no_machine_and_their_links_lead_somewhere(path):
    assert not re.search(r"site-packages|[\s\"'(>]/\w+/\w+|[A-Z]:\\\\", path.read_text("utf-8"))
    prose = " ".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^)#]+)", prose)
    assert links and [link for link in links if not (FOLDER / link).exists()] == []
