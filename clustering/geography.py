"""Partitions that need no captions: by a column such as `city`, or by latitude and longitude.

A domains folder stores the names of these classes and of their fields.
"""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..common.errors import InputError, pluralise, some_of
from ..drives.grouping import shuffle_by_id
from ..tables.rows import labels, numbers
from ..tables.schema import find_column

logger = logging.getLogger(__name__)

Floats = NDArray[np.floating]

UNKNOWN = "unknown"
DEFAULT_K, MAX_DOMAINS = 6, 200
_LATITUDES, _LONGITUDES = ("latitude", "lat", "gps_lat"), ("longitude", "lon", "lng", "long", "gps_lon")
_EARTH_RADIUS_KM = 6371.0
_CELL_KM, _GAP_KM = 5.0, 30.0
_MAX_AREAS, _MAX_FITTED = 20, 50_000


def check_column_name(by: object) -> str | None:
    if by is None or isinstance(by, str):
        return by
    raise InputError(
        f"`by=` takes the name of one column, such as 'city', and not a {type(by).__name__}. "
        "To use other values, add them to the table as a column, or give them as `metadata=`."
    )


def has_column(clips: pd.DataFrame, *names: str) -> str | None:
    return next(filter(None, (find_column(map(str, clips), name) for name in names)), None)


def column_values(clips: pd.DataFrame, column: str) -> pd.Series:
    """A column as text, with `unknown` where it is blank."""
    found = has_column(clips, column)
    if found is None:
        raise InputError(
            f"The clips have no column {column!r}. They have {some_of(clips, 20)}. "
            "Name one of those, or add it with `metadata=`."
        )
    return labels(clips, found, "the clips").fillna(UNKNOWN)


@dataclass(frozen=True)
class ColumnModel:
    column: str
    values: list[str]
    """The value of each cluster."""

    def extend(self, clips: pd.DataFrame) -> Self:
        """A copy with a new cluster for each value that is new."""
        new = set(column_values(clips, self.column).unique()) - set(self.values)
        if (count := len(self.values) + len(new)) > MAX_DOMAINS and new:
            raise InputError(
                f"The column {self.column!r} has {count:,} values, and the limit is {MAX_DOMAINS} domains. "
                "Choose a coarser column."
            )
        return type(self)(self.column, [*self.values, *sorted(new)])

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        clusters = pd.Index(self.values).get_indexer(pd.Index(column_values(clips, self.column)))
        return pd.DataFrame({"cluster": clusters, "novelty": 0.0}, clips.index)


@dataclass(frozen=True)
class LocationModel:
    centres: Floats
    """(clusters, 3) in km from the centre of the Earth. One more cluster holds clips without a position."""
    reach_km: float
    """A clip farther than this from every centre is novel."""

    @classmethod
    def fit(cls, clips: pd.DataFrame, k: int | None, seed: int) -> Self:
        """Without `k`, each area that lies apart from the others is a cluster, if there are a few such."""
        from sklearn.cluster import DBSCAN, KMeans

        points = _positions(clips)[shuffle_by_id(clips)]
        points = points[~np.isnan(points[:, 0])][:_MAX_FITTED]
        if not len(points):
            raise InputError("No clip has a latitude and a longitude. Fill them in, or use `by='city'`.")
        cells, cell_of = np.unique((points / _CELL_KM).round() * _CELL_KM, axis=0, return_inverse=True)
        areas = DBSCAN(_GAP_KM, min_samples=1).fit(cells).labels_[cell_of]
        distinct = len(np.unique(points, axis=0))
        if k is None and 1 < areas.max() + 1 <= _MAX_AREAS:
            centres = pd.DataFrame(points).groupby(areas).mean().to_numpy()
        elif k is not None and k > distinct:
            raise InputError(f"The clips are at only {pluralise(distinct, 'position')}. Lower `k=`.")
        else:
            k_means = KMeans(k or min(DEFAULT_K, distinct), random_state=seed).set_params(n_init=10)
            with threadpool_limits(1):
                centres = k_means.fit(points).cluster_centers_
        return cls(centres, float(_distances(points, centres).min(axis=1).max()) + _GAP_KM)

    @property
    def values(self) -> list[str]:
        """Names such as `42.35N-71.06W`."""
        x, y, z = self.centres.T
        latitudes, longitudes = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        north = [f"{abs(degrees):.2f}{'S' if degrees < 0 else 'N'}" for degrees in latitudes]
        east = [f"{abs(degrees):.2f}{'W' if degrees < 0 else 'E'}" for degrees in longitudes]
        return [*map("-".join, zip(north, east, strict=True)), UNKNOWN]

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        distances = _distances(_positions(clips), self.centres)
        clusters = np.where(np.isnan(distances[:, 0]), len(self.centres), distances.argmin(axis=1))
        novelty = (distances.min(axis=1) / self.reach_km).round(4)
        return pd.DataFrame({"cluster": clusters, "novelty": novelty}, clips.index)


def fit_partition(clips: pd.DataFrame, by: str, k: int | None, seed: int) -> ColumnModel | LocationModel:
    has_positions = has_column(clips, *_LATITUDES) and has_column(clips, *_LONGITUDES)
    if by.lower() == "location" and (has_positions or not has_column(clips, by)):
        return LocationModel.fit(clips, k, seed)
    model = ColumnModel(by, []).extend(clips)
    if model.values == [UNKNOWN]:
        raise InputError(f"The column {by!r} is empty. Fill it in, or add it with `metadata=`.")
    if k is not None:
        logger.warning(f"`k=` has no effect with `by={by!r}`: each value is a domain.")
    return model


def _distances(points: Floats, centres: Floats) -> Floats:
    squares = (points**2).sum(axis=1, keepdims=True) + (centres**2).sum(axis=1) - 2 * points @ centres.T
    return np.sqrt(np.maximum(squares, 0))


def _positions(clips: pd.DataFrame) -> Floats:
    """(clips, 3) in km, so that distances are right at any latitude and across the date line."""
    names = has_column(clips, *_LATITUDES), has_column(clips, *_LONGITUDES)
    if names[0] is None or names[1] is None:
        raise InputError(
            f"`by='location'` needs the columns latitude and longitude. The clips have {some_of(clips, 20)}. "
            "Add them with `metadata=`."
        )
    latitude, longitude = numbers(clips, names[0], "the clips"), numbers(clips, names[1], "the clips")
    if (wrong := (np.abs(latitude) > 90) | (np.abs(longitude) > 360)).any():
        raise InputError(
            f"The position of {some_of(clips['clip_id'][wrong])} is not on Earth. "
            "Give decimal degrees, and check that latitude and longitude are not swapped."
        )
    # A receiver without a fix reports 0, 0.
    latitude[((latitude == 0) & (longitude == 0)) | np.isnan(longitude)] = np.nan
    north, east = np.radians(latitude), np.radians(longitude)
    unit = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return _EARTH_RADIUS_KM * np.column_stack(unit)
