"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Drives = Annotated[
    list[Path],
    Argument(
        metavar="DRIVES...",
        help="Videos, folders of videos or of frame folders, an OpenScene root or a folder of scenarios.",
    ),
]
DomainsFolder = Annotated[Path, Argument(metavar="DOMAINS", help="A folder that `cluster` wrote.")]
DomainsOrTable = Annotated[
    Path,
    Argument(metavar="DOMAINS", help="A folder that `cluster` wrote, or a table with clip_id and domain."),
]
Captions = Annotated[Path, Argument(metavar="CAPTIONS", help="A table with clip_id and caption.")]

OutputTable = Annotated[
    Path, Option("--output", "-o", help="The table to write: .parquet, .csv, .tsv or .jsonl.")
]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Budget = Annotated[int, Option(help="How many clips to pick.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Seed of every random choice.")]

Fps = Annotated[
    float | None,
    Option(
        help="Frames a second of frame folders and raw streams. Default: their own times, else 10 and 25."
    ),
]
Include = Annotated[
    list[str] | None,
    Option(
        metavar="PATTERN", help="Only the folders, videos or frames that fit: CAM_FRONT. May be repeated."
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="PATTERN", help="Folders, videos or frames to leave out: '*_mask.png'. May be repeated."),
]
DataSplit = Annotated[str | None, Option(help="A dataset's own split, such as trainval or test.")]
SceneFilter = Annotated[Path | None, Option(help="OpenScene only: a NAVSIM scene-filter YAML.")]
Egos = Annotated[
    str | None,
    Option(
        metavar="recorded|all",
        help="Scenarios only: a clip of each recording car (the default), or also of the other cars.",
    ),
]
Metadata = Annotated[
    Path | None, Option(help="A side table (city, GPS, ...) to join on clip_id, drive_id or source.")
]

GroupBy = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="What makes one drive: file, folder, a folder level such as 1, a regular expression for the "
        "files' paths, a column, or auto. Default: cameras, consecutive files and copies, or as before.",
    ),
]
IdColumn = Annotated[str, Option(help="The column that holds clip ids.")]
CaptionColumn = Annotated[str, Option(help="The column that holds captions.")]
ScoreColumn = Annotated[str, Option(help="The column that holds scores.")]
LowerIsBetter = Annotated[bool, Option("--lower-is-better", help="Scores are losses: lower is better.")]

Scores = Annotated[
    Path | None, Option(help="The base planner's score for each clip or token. The worst are picked first.")
]
Splits = Annotated[Path | None, Option(help="A splits table. Only its pool clips are picked.")]
Exclude = Annotated[
    list[Path] | None, Option(help="A table of clips or drives never to pick. May be repeated.")
]
