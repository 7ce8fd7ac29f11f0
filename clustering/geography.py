"""Partitions by latitude and longitude."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..common.errors import InputError, pluralise, some_of
from ..drives.grouping import shuffle_by_id
from ..tables.rows import numbers
from .columns import UNKNOWN, find_any_column

Floats = NDArray[np.floating]

DEFAULT_K = 6
_LATITUDES, _LONGITUDES = ("latitude", "lat", "gps_lat"), ("longitude", "lon", "lng", "long", "gps_lon")
_EARTH_RADIUS_KM = 6371.0
_CELL_KM, _GAP_KM = 5.0, 30.0
_MAX_AREAS, _MAX_FITTED = 20, 50_000


@dataclass(frozen=True)
class LocationModel:
    """A domains folder stores the names of this class and of its fields."""

    centres: Floats
    """(clusters, 3) in km from the centre of the Earth. One more cluster holds clips without a position."""
    reach_km: float
    """A clip farther than this from every centre is novel."""

    @classmethod
    def fit(cls, clips: pd.DataFrame, k: int | None, seed: int) -> Self:
        """Without `k`, each area that lies apart from the others is a cluster, if there are a few such."""
        from sklearn.cluster import DBSCAN, KMeans

        points = _read_positions(clips)[shuffle_by_id(clips)]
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
        return cls(centres, float(_measure_distances(points, centres).min(axis=1).max()) + _GAP_KM)

    @property
    def values(self) -> list[str]:
        """Names such as `42.35N-71.06W`."""
        x, y, z = self.centres.T
        latitudes, longitudes = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        north = [f"{abs(degrees):.2f}{'S' if degrees < 0 else 'N'}" for degrees in latitudes]
        east = [f"{abs(degrees):.2f}{'W' if degrees < 0 else 'E'}" for degrees in longitudes]
        return [*map("-".join, zip(north, east, strict=True)), UNKNOWN]

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        distances = _measure_distances(_read_positions(clips), self.centres)
        clusters = np.where(np.isnan(distances[:, 0]), len(self.centres), distances.argmin(axis=1))
        novelty = (distances.min(axis=1) / self.reach_km).round(4)
        return pd.DataFrame({"cluster": clusters, "novelty": novelty}, clips.index)


def is_by_location(clips: pd.DataFrame, by: Sequence[str]) -> bool:
    """A column called `location` is used as any other, unless the clips have positions."""
    has_positions = find_any_column(clips, *_LATITUDES) and find_any_column(clips, *_LONGITUDES)
    is_asked = [name.lower() for name in by] == ["location"]
    return is_asked and bool(has_positions or not find_any_column(clips, *by))


def _measure_distances(points: Floats, centres: Floats) -> Floats:
    squares = (points**2).sum(axis=1, keepdims=True) + (centres**2).sum(axis=1) - 2 * points @ centres.T
    return np.sqrt(np.maximum(squares, 0))


def _read_positions(clips: pd.DataFrame) -> Floats:
    """(clips, 3) in km, so that distances are right at any latitude and across the date line."""
    names = find_any_column(clips, *_LATITUDES), find_any_column(clips, *_LONGITUDES)
    if names[0] is None or names[1] is None:
        raise InputError(
            "`by='location'` needs the columns latitude and longitude. "
            f"The clips have {some_of(clips.columns, 20)}. Add them with `metadata=`."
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
