"""A lazy uniform grid for exact point-in-polygon and distance-to-centreline queries, in the ego frame.

A cell is filled when a plan first enters it, so one plan pays for a few cells and 16,384 share theirs.
Most cells lie wholly inside or outside each area. The others list the edges that cross them, and a point
is then compared with the cell's centre, whose side is known.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Record, Records, compiled, inlined, record_type
from .boxes import nearest_on_segment
from .polygons import Packed, contains, edge, lies_on, overlaps, segments_cross, side

LANE_KEEPING_METRES = 0.5

_SIZE = 1.0
_HALF = _SIZE / 2 + 1e-6
_SIDE = 128
# Keeps cell numbers positive for 500 km, and cell centres off the round coordinates that edges may lie on.
_SHIFT_X, _SHIFT_Y = 2**19 + 1 / math.pi, 2**19 + 1 / math.e
_CELL = record_type(
    key=np.int64, inside=np.int32, boundary=np.int32, first=np.int32, first_segment=np.int32, stop=np.int64
)


class Cells(NamedTuple):
    """Scratch space for one thread and one scene. The table wraps around, so the grid has no edge."""

    table: Records
    lists: NDArray[np.int32]
    """Entry 0 is the number used. A cell has, for each area that crosses it: the area's flags, whether it
    holds the centre, a count, and that many edges. Then come the centreline's segments near the cell."""


def empty_cells(areas: Packed, centreline: Packed) -> Cells:
    lists = np.empty(_max_list_length(areas, centreline) + 2**17, np.int32)
    lists[0] = 1
    return Cells(np.zeros(_SIDE * _SIDE, _CELL), lists)


@inlined
def _max_list_length(areas: Packed, centreline: Packed) -> int:
    return len(areas.points) + 3 * len(areas.shapes) + len(centreline.points)


@inlined
def cell_at(cells: Cells, areas: Packed, centreline: Packed, x: float, y: float) -> Record:
    """The point's cell, good until the next call."""
    column, row = int(x * (1 / _SIZE) + _SHIFT_X), int(y * (1 / _SIZE) + _SHIFT_Y)
    cell, key = cells.table[(column & (_SIDE - 1)) * _SIDE + (row & (_SIDE - 1))], column << 32 | row
    if cell.key != key:
        _fill_cell(cells, areas, centreline, cell, key)
    return cell


@inlined
def _centre(key: int) -> tuple[float, float]:
    return ((key >> 32) + 0.5 - _SHIFT_X) * _SIZE, ((key & 0xFFFFFFFF) + 0.5 - _SHIFT_Y) * _SIZE


@compiled
def _fill_cell(cells: Cells, areas: Packed, centreline: Packed, cell: Record, key: int) -> None:
    lists, used = cells.lists, int(cells.lists[0])
    if used + _max_list_length(areas, centreline) > len(lists):
        used = 1
        for stale in cells.table:
            stale.key = 0
    x, y = _centre(key)
    cell.key, cell.inside, cell.boundary, cell.first = key, 0, 0, used
    for area in range(len(areas.shapes)):
        flags = areas.flags[area]
        if overlaps(areas.shapes[area], x - _HALF, y - _HALF, x + _HALF, y + _HALF) and flags & ~cell.inside:
            holds_centre = contains(areas, area, x, y)
            stop = _list_edges(areas, area, x, y, _HALF, lists, used + 3)
            if stop > used + 3:
                lists[used], lists[used + 1], lists[used + 2] = flags, holds_centre, stop - used - 3
                cell.boundary, used = cell.boundary | flags, stop
            elif holds_centre:
                cell.inside |= flags
    cell.boundary &= ~cell.inside
    cell.first_segment = used
    cell.stop = lists[0] = _list_edges(centreline, 0, x, y, _HALF + LANE_KEEPING_METRES, lists, used)


@inlined
def _list_edges(
    packed: Packed, index: int, x: float, y: float, half: float, lists: NDArray[np.int32], used: int
) -> int:
    """Append a shape's edges that meet the square around (x, y). Returns the new length."""
    shape = packed.shapes[index]
    for chunk in packed.chunks[shape.first : shape.stop]:
        if overlaps(chunk, x - half, y - half, x + half, y + half):
            for first in range(chunk.first, chunk.stop):
                ax, ay, bx, by = edge(packed.points, first)
                dx, dy = abs(bx - ax), abs(by - ay)
                near = (abs(ax + bx - 2 * x) <= 2 * half + dx) & (abs(ay + by - 2 * y) <= 2 * half + dy)
                if near & (abs(side(x, y, ax, ay, bx, by)) <= half * (dx + dy)):
                    lists[used] = first
                    used += 1
    return used


@inlined
def flags_at(cells: Cells, areas: Packed, cell: Record, x: float, y: float, wanted: int) -> int:
    """Those of the `wanted` flags that belong to an area with the point in its interior."""
    found, lists, at = cell.inside & wanted, cells.lists, int(cell.first)
    if cell.boundary & wanted:
        centre_x, centre_y = _centre(cell.key)
        while at < cell.first_segment:
            flags, inside, stop = lists[at] & wanted, lists[at + 1] != 0, at + 3 + lists[at + 2]
            if flags & ~found:
                for entry in range(at + 3, stop):
                    ax, ay, bx, by = edge(areas.points, lists[entry])
                    if lies_on(x, y, ax, ay, bx, by):
                        inside = False
                        break
                    inside ^= segments_cross(centre_x, centre_y, x, y, ax, ay, bx, by)
                found |= flags if inside else 0
            at = stop
    return found


@inlined
def near_centreline(cells: Cells, centreline: Packed, cell: Record, x: float, y: float) -> bool:
    for entry in range(cell.first_segment, cell.stop):
        squared, _ = nearest_on_segment(x, y, *edge(centreline.points, cells.lists[entry]))
        if squared <= LANE_KEEPING_METRES**2:
            return True
    return False
