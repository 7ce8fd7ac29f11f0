"""What each group of clips is about: its keywords and its typical captions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..drives.links import drive_ids
from ..drives.sampling import sample_of_each, shuffled
from .captions import caption_text
from .keyword_choice import choose_keywords
from .terms import find_terms
from .vectors import unit_rows

_SAMPLED, _LEAST_SAMPLED_EACH = 18_000, 300
_EXAMPLES = 3


def describe_groups(
    clips: pd.DataFrame, groups: NDArray[np.integer], count: int
) -> tuple[list[list[str]], list[list[int]]]:
    """For each of `count` groups, its keywords and the positions of its typical clips, from a sample."""
    rows = sample_of_each(groups, shuffled(clips), max(_SAMPLED // count, _LEAST_SAMPLED_EACH))
    terms, has = find_terms(caption_text(clips, rows), pairs=True) if "caption" in clips else ([], None)
    if has is None or not terms:
        return [[] for _ in range(count)], [[] for _ in range(count)]

    members = csr_array((np.ones(len(rows)), (groups[rows], np.arange(len(rows)))), (count, len(rows)))
    sampled = np.maximum(members.sum(axis=1), 1)
    shares = csr_array(members @ has).toarray() / sampled[:, None]
    sizes = np.bincount(groups[groups >= 0], minlength=count).astype(float)
    keywords = choose_keywords(terms, shares, sizes, sampled)

    idf = 1 + np.log(len(rows) / has.sum(axis=0))
    lengths = np.sqrt(np.maximum(has @ idf**2, 1e-9))
    similarity = (has @ (unit_rows(shares * idf) * idf).T)[np.arange(len(rows)), groups[rows]] / lengths
    sample = clips.iloc[rows]
    candidates = pd.DataFrame(
        {
            "row": rows,
            "group": groups[rows],
            "drive": drive_ids(sample).array,
            "caption": sample["caption"].array,
        }
    ).iloc[np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]]
    candidates = candidates.drop_duplicates(["group", "caption"])
    # Other drives first, so that the examples are not three moments of one scene.
    turn = candidates.groupby(["group", "drive"]).cumcount().to_numpy()
    typical = candidates.iloc[np.argsort(turn, kind="stable")].groupby("group").head(_EXAMPLES)
    return keywords, [typical["row"][typical["group"] == group].tolist() for group in range(count)]
