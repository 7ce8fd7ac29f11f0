"""Time `export` beside a loop of the ffmpeg command that cuts the same clips exactly, at like quality.

python benchmarks/export_speed.py [CASE ...]. Needs ffmpeg on the PATH, and DRIVEMOSAIC_TEST_DATA.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import DRIVEMOSAIC, measure, real_data

FFMPEG = ("ffmpeg", "-nostdin", "-y")
X264 = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-threads", "1")
# Clips, format, the camera's encoding, the file's rotation, and ffmpeg's quickest exact cut.
CASES = {
    "cuts between keyframes": (8, "videos", (*X264, "-g", "30"), 0, X264),
    "cuts on keyframes": (60, "videos", (*X264, "-g", "25", "-bf", "0"), 0, ("-c", "copy")),
    "upside down": (3, "videos", (*X264, "-g", "30"), 180, X264),
    "frames": (3, "frames", (*X264, "-g", "30"), 0, ("-q:v", "2", "-threads", "1")),
}


def make_drive(folder: Path, encoding: tuple[str, ...], degrees: int, clips: int) -> Path:
    """A real dashcam's 960 × 540 pictures at 25 a second, repeated."""
    real, piece, drive = (
        real_data() / "videos/udacity_solidWhiteRight.mp4",
        folder / "a.mp4",
        folder / "b.mp4",
    )
    seconds = 6 if "30" in encoding else 5
    measure(*FFMPEG, "-t", seconds, "-i", real, "-an", *encoding, "-sc_threshold", 0, piece)
    looped = ("-stream_loop", -1, "-display_rotation", degrees, "-i", piece)
    measure(*FFMPEG, *looped, "-t", 10 * clips + 20, "-c", "copy", drive)
    return drive


def measure_psnr(cut: Path, drive: Path, start_s: float) -> float:
    """In decibels, against the drive's own frames."""
    inputs = ("-i", cut, "-ss", start_s, "-t", 10, "-i", drive)
    in_step = "settb=1/25,setpts=N,scale=out_range=tv,format=yuv420p"
    command = (*FFMPEG, *inputs, "-lavfi", f"[0]{in_step}[a];[1]{in_step}[b];[a][b]psnr", "-f", "null", "-")
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"average:(\S+)", printed)[0])


def time_case(name: str, folder: Path) -> None:
    count, format, encoding, degrees, options = CASES[name]
    drive = make_drive(folder, encoding, degrees, count)
    measure(*DRIVEMOSAIC, "clips", drive, "-o", folder / "all.csv")
    clips = pd.read_csv(folder / "all.csv")[1 : count + 1]
    clips.to_csv(folder / "picked.csv", index=False)
    ours = measure(*DRIVEMOSAIC, "export", folder / "picked.csv", "--format", format, "-o", folder / "ours")
    (folder / "ffmpeg").mkdir()
    ending = ".mp4" if format == "videos" else "-%06d.jpg"
    cuts = {start_s: folder / f"ffmpeg/{start_s}{ending}" for start_s in clips["start_s"]}
    theirs = sum(
        measure(*FFMPEG, "-threads", 1, "-ss", start_s, "-t", 10, "-i", drive, *options, cut).cpu_seconds
        for start_s, cut in cuts.items()
    )
    first = folder / "ours" / pd.read_csv(folder / "ours/clips.csv")["filepath"][0]
    results = {
        "ours": (ours.cpu_seconds, first if format == "videos" else first.with_name("%06d.jpg")),
        "ffmpeg": (theirs, cuts[10]),
    }
    for tool, (cpu_seconds, cut) in results.items():
        megabytes = sum(path.stat().st_size for path in (folder / tool).rglob("*")) / 1e6
        quality = measure_psnr(cut, drive, 10)
        print(f"{count} × {name:24} {tool:6} {cpu_seconds:6.2f} CPU s {megabytes:5.0f} MB {quality:5.1f} dB")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            time_case(name, Path(scratch))
