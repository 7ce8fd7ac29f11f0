"""How much gain each method loses on simulated pools, and how often its interval holds the truth.

python benchmarks/selection_simulation.py [POOLS] [STUDY]
The prior was tuned on study 0.
"""

import logging
import sys

import pandas as pd
from simulated_pools import trial

if __name__ == "__main__":
    logging.disable()
    pools, study = map(int, [*sys.argv[1:], *["600", "1"][len(sys.argv) - 1 :]])
    table = pd.DataFrame([trial(study, number) for number in range(pools)])
    groupings, measures = list(table)[:5], list(table)[5:]
    print(table[measures].agg(["mean", "sem"]).round(3).to_string())
    for name in groupings:
        print("\n", table.groupby(name)[measures].mean().round(3).to_string())
