"""What `assign` finds in held-out drives of real captions: as they are, with planted events, and reworded.

python benchmarks/new_drives.py CAPTIONS_FOLDER [SPLITS]

The folder has one table for each captioner of the same frames, with `clip_id`, `drive_id` and `caption`.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import drivemosaic as dm

PLANTED = {
    "snow": "Snow covers the road and the sidewalks.",
    "tunnel": "The car is entering a tunnel.",
    "emergency_vehicle": "An ambulance approaches with its lights flashing.",
    "animal": "A deer is standing at the edge of the road.",
    "balloon": "A hot-air balloon floats above the road.",  # The taxonomy lacks it.
}


def summarise(found: dm.Assignment) -> dict[str, object]:
    return {
        "novel": f"{(found.table['novelty'] >= 1).mean():.1%}",
        "reworded": found.is_reworded,
        "wording_only": found.wording_only,
        "tags": [f"{r['tag']} {r['clips']}{' new' * r['is_new']}" for r in found.tags.to_dict("records")],
        "groups": [f"{group.name} {group.clips}" for group in found.groups],
    }


def main(folder: str, splits: str = "1") -> None:
    logging.disable(logging.WARNING)
    tables = {path.name: dm.read_table(path, "captions") for path in sorted(Path(folder).glob("*.jsonl*"))}
    for name, table in tables.items():
        for split in range(int(splits)):
            random = np.random.default_rng([split, len(name)])
            drives = random.permutation(table["drive_id"].unique().tolist())
            held_out = drives[: len(drives) // 4]
            domains = dm.cluster(table[~table["drive_id"].isin(held_out)])
            for other, own in tables.items():
                batch, label = own[own["drive_id"].isin(held_out)], f"{name} {split} {other}"
                print(label, "unchanged", summarise(dm.assign(domains, batch)))
                event = pd.Series(np.repeat(list(PLANTED), 30), random.permutation(batch.index)[:150])
                text = batch["caption"] + (" " + event.map(PLANTED)).reindex(batch.index, fill_value="")
                found = dm.assign(domains, batch.assign(caption=text))
                is_flagged = (found.table["novelty"] >= 1).set_axis(batch.index)
                print(label, "planted", is_flagged.groupby(event).sum().to_dict(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
