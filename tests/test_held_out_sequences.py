"""Any order of commands, with new drives in between, keeps every held-out trip away from training."""

import io
import shutil
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd
import yaml
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import drivemosaic as dm
from drivemosaic.cli.app import main

SEEDS = st.integers(0, 3)


def succeeds(call):
    """A refusal is always safe. A crash is not."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        try:
            main(call.split())
        except SystemExit as stopped:
            assert stopped.code in (0, 2), said.getvalue()
            return stopped.code == 0


class Team(RuleBasedStateMachine):
    """Knows each clip's true trip, which the commands must find out from drive ids and fingerprints."""

    checked = {"select": 0, "pilot": 0, "export": 0}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.inside = chdir(self.folder.name)
        self.inside.__enter__()
        self.clips, self.held_out, self.official = pd.DataFrame(), set(), set()

    def teardown(self):
        self.inside.__exit__(None, None, None)
        self.folder.cleanup()

    def record(self, trips, name, *, as_copy=False):
        """A file for each trip. A copy has the bytes of the trip's first file, and a drive of its own."""
        rows = [
            {
                "clip_id": f"{name}-{trip}-{start}",
                "drive_id": f"{name}-{trip}" if as_copy else f"trip{trip}",
                "fingerprint": f"first-{trip}" if as_copy or trip not in self.trips else f"{name}-{trip}",
                "start_s": start,
                "city": "ab"[trip % 2],
                "log_name": f"log{trip}",
                "data_split": "trainval",
                "tokens": [f"{trip}/{name}/{start}"],
                "split": "test" if trip in self.official and trip not in self.trips else None,
            }
            for trip in trips
            for start in (0, 10, 20)
        ]
        self.clips = pd.concat([self.clips, pd.DataFrame(rows)], ignore_index=True)
        dm.write_table(pd.DataFrame(rows), "week.parquet")
        dm.write_table(self.clips, "clips.parquet")

    @property
    def trips(self):
        return {trip_of(clip) for clip in self.clips.get("clip_id", [])}

    @initialize(official=st.sets(st.integers(0, 23), max_size=2), seed=SEEDS)
    def start(self, official, seed):
        self.official = official
        self.record(range(24), "first")
        assert succeeds("cluster clips.parquet --by city -o domains")
        self.split(seed, 0.2, 6, "clips")
        self.pilot(0, repeats_splits=True)
        self.select("domains", "--pilots pilots", "default")

    @rule(
        new=st.integers(0, 4), old=st.sets(st.integers(0, 23), min_size=1, max_size=12), as_copy=st.booleans()
    )
    def assign(self, new, old, as_copy):
        fresh = range(len(self.trips), len(self.trips) + (0 if as_copy else new))
        self.record([*old, *fresh], f"week{len(self.clips)}", as_copy=as_copy)
        assert succeeds("assign domains week.parquet -o assigned.csv --update")

    @rule(
        seed=SEEDS,
        test=st.sampled_from([0.1, 0.2, 0.4]),
        base=st.sampled_from([0.1, 6, 12]),
        table=st.sampled_from(["clips", "week"]),
    )
    def split(self, seed, test, base, table):
        if succeeds(f"split {table}.parquet --base {base} --test {test} --seed {seed} -o splits.csv"):
            splits = pd.read_csv("splits.csv")
            now = set(splits["clip_id"][splits["split"].isin(["validation", "test"])].map(trip_of))
            assert self.held_out | self.official <= now
            self.held_out = now
            self.check(splits["clip_id"][splits["split"].isin(["base", "pool"])].map(trip_of))

    @rule(seed=SEEDS, repeats_splits=st.booleans())
    def pilot(self, seed, repeats_splits):
        splits = "--splits splits.csv" if repeats_splits or not Path("pilots").exists() else ""
        if succeeds(f"pilot domains -o pilots --sizes 2 4 --seeds {seed} {splits}"):
            table = pd.read_csv("pilots/pilots.csv")
            table.assign(score=0.5 + table.groupby("run")["clips"].transform("sum") / 100).to_csv(
                "pilots/pilots.csv", index=False
            )
            shutil.copy("pilots/pilots.csv", "copy.csv")
            for listed in Path("pilots").glob("*/clips.csv"):
                self.check(pd.read_csv(listed)["clip_id"].map(trip_of), "pilot")

    @rule(
        source=st.sampled_from(["domains", "domains", "assigned.csv"]),
        knowing=st.sampled_from(
            [
                "--splits splits.csv",
                "--pilots pilots",
                "--pilots copy.csv",
                "--pilots pilots --splits splits.csv",
            ]
        ),
        method=st.sampled_from(["default", "paper", "random"]),
    )
    def select(self, source, knowing, method):
        # The whole pool, so that no leak hides behind the budget.
        options = dict(zip(*[iter(knowing.replace("--", "").split())] * 2, strict=True))
        try:
            budget = sum(dm.select(source, 1, method="random", **options).available.values())
        except dm.InputError:
            return
        if succeeds(f"select {source} --budget {budget} --method {method} {knowing} -o selection.csv"):
            self.check(pd.read_csv("selection.csv")["clip_id"].map(trip_of), "select")

    @rule(table=st.sampled_from(["selection.csv", "pilots", "week.parquet"]), with_splits=st.booleans())
    def export(self, table, with_splits):
        splits = "--splits splits.csv" if with_splits or table == "week.parquet" else ""
        if succeeds(f"export {table} -o navsim {splits}"):
            self.checked["export"] += 1

    @precondition(lambda self: Path("navsim").exists())
    @invariant()
    def nothing_held_out_is_exported_for_training(self):
        for path in Path("navsim/train_test_split/scene_filter").glob("*.yaml"):
            if path.stem not in ("validation", "test"):
                self.check(int(token.split("/")[0]) for token in yaml.safe_load(path.read_text())["tokens"])

    def check(self, trips, command=None):
        assert not (self.held_out | self.official).intersection(trips)
        if command:
            self.checked[command] += 1


def trip_of(clip_id):
    return int(clip_id.split("-")[1])


def test_no_held_out_trip_is_ever_picked_or_exported_for_training():
    run_state_machine_as_test(Team, settings=settings(max_examples=25, stateful_step_count=14))
    assert min(Team.checked.values()) >= 25, "refusals alone would prove nothing"
