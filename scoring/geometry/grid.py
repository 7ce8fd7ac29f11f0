"""A lazy two-level grid for exact point-in-polygon and distance-to-centreline queries, in the ego frame.

A cell is filled when a plan first enters it, so one plan pays for a few cells and 16,384 share theirs.
Most cells lie wholly inside or outside each area. The others list the edges that cross them, and a point
is then compared with the cell's centre, whose side is known. Near the ego, cells are divided into pixels.
A pixel that no edge crosses remembers its answer in one byte, and these settle nearly every query.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Record, Records, compiled, inlined, record_type
from .boxes import clamp_to_index, nearest_on_segment
from .polygons import Packed, contains, edge, meets_square, overlaps, segments_cross

LANE_KEEPING_METRES = 0.5

_SIZE = 2.0
_HALF = _SIZE / 2 + 1e-6
_SIDE = 64
# Keeps cell numbers positive for 500 km, and cell centres off the round coordinates that edges may lie on.
_SHIFT_X, _SHIFT_Y = 2**19 + 1 / math.pi, 2**19 + 1 / math.e
_CELL = record_type(
    key=np.int64, inside=np.int32, boundary=np.int32, first=np.int32, first_segment=np.int32, stop=np.int64
)

_PIXEL_SIZE = 0.25
_PIXEL_DIAGONAL = math.sqrt(2) * _PIXEL_SIZE + 1e-6
_PIXELS_A_SIDE = 512
# Pixels start 16 m behind the ego and 64 m to its right, and line up with the cells.
_LEFT, _BOTTOM = -16 - _SHIFT_X % _SIZE, -64 - _SHIFT_Y % _SIZE
_FLAG_BITS = 3
_ALL_FLAGS, _OFF_CENTRELINE, _VISITED = 2**_FLAG_BITS - 1, 64, 128


class Cells(NamedTuple):
    """Scratch space for one thread and one scene. The table wraps around, so the grid has no edge."""

    table: Records
    lists: NDArray[np.int32]
    """Entry 0 is the number used. A cell has, for each area that crosses it: the area's flags, whether it
    holds the centre, a count, and that many edges. Then come the centreline's segments near the cell."""
    pixels: NDArray[np.uint8]
    """From the lowest bit: the flags that hold all over the pixel, those that hold nowhere,
    `_OFF_CENTRELINE` once it is known to be nowhere near the centreline, and `_VISITED`."""


def empty_cells(areas: Packed, centreline: Packed) -> Cells:
    lists = np.empty(_max_list_length(areas, centreline) + 2**17, np.int32)
    lists[0] = 1
    return Cells(np.zeros(_SIDE * _SIDE, _CELL), lists, np.zeros(_PIXELS_A_SIDE**2, np.uint8))


@inlined
def _max_list_length(areas: Packed, centreline: Packed) -> int:
    return len(areas.points) + 3 * len(areas.shapes) + len(centreline.points)


@inlined
def _cell_at(cells: Cells, areas: Packed, centreline: Packed, x: float, y: float) -> Record:
    """The point's cell, good until the next call."""
    column, row = int((x + _SHIFT_X) * (1 / _SIZE)), int((y + _SHIFT_Y) * (1 / _SIZE))
    cell, key = cells.table[(column & (_SIDE - 1)) * _SIDE + (row & (_SIDE - 1))], column << 32 | row
    if cell.key != key:
        _fill_cell(cells, areas, centreline, cell, key)
    return cell


@inlined
def _centre(key: int) -> tuple[float, float]:
    return ((key >> 32) + 0.5) * _SIZE - _SHIFT_X, ((key & 0xFFFFFFFF) + 0.5) * _SIZE - _SHIFT_Y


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
                if meets_square(x, y, half, *edge(packed.points, first)):
                    lists[used] = first
                    used += 1
    return used


@inlined
def pixel_of(x: float, y: float) -> int:
    """The outermost pixels reach to infinity, and remember nothing."""
    column = clamp_to_index((x - _LEFT) * (1 / _PIXEL_SIZE), _PIXELS_A_SIDE)
    return clamp_to_index((y - _BOTTOM) * (1 / _PIXEL_SIZE), _PIXELS_A_SIDE) * _PIXELS_A_SIDE + column


@inlined
def recall_flags(cells: Cells, pixel: int, wanted: int) -> int:
    """What `flags_at` gives for every point of the pixel, or -1 if that is not known."""
    known = np.int64(cells.pixels[pixel])
    return known & wanted if (known | known >> _FLAG_BITS) & wanted == wanted else -1  # pyright: ignore


@compiled
def flags_at(cells: Cells, areas: Packed, centreline: Packed, x: float, y: float, wanted: int) -> int:
    """Those of the `wanted` flags that belong to an area with the point in its interior."""
    pixel = pixel_of(x, y)
    if not cells.pixels[pixel] & _VISITED:
        _fill_pixel(cells, areas, centreline, pixel)
    found = recall_flags(cells, pixel, wanted)
    if found >= 0:
        return found
    return _classify(cells, areas, _cell_at(cells, areas, centreline, x, y), x, y, 0.0, wanted)[0]


@inlined
def _fill_pixel(cells: Cells, areas: Packed, centreline: Packed, pixel: int) -> None:
    if _is_bounded(pixel):
        x = _LEFT + (pixel % _PIXELS_A_SIDE + 0.5) * _PIXEL_SIZE
        y = _BOTTOM + (pixel // _PIXELS_A_SIDE + 0.5) * _PIXEL_SIZE
        cell = _cell_at(cells, areas, centreline, x, y)
        inside, crossed = _classify(cells, areas, cell, x, y, _PIXEL_SIZE / 2 + 1e-7, _ALL_FLAGS)
        cells.pixels[pixel] |= inside | (_ALL_FLAGS & ~inside & ~crossed) << _FLAG_BITS | _VISITED


@inlined
def _is_bounded(pixel: int) -> bool:
    row, column = pixel // _PIXELS_A_SIDE, pixel % _PIXELS_A_SIDE
    return min(row, column) > 0 and max(row, column) < _PIXELS_A_SIDE - 1


@inlined
def _classify(
    cells: Cells, areas: Packed, cell: Record, x: float, y: float, half: float, wanted: int
) -> tuple[int, int]:
    """The flags of the areas that hold the whole square around (x, y), and of those whose edge meets it."""
    found, crossed, lists, at = cell.inside & wanted, 0, cells.lists, int(cell.first)
    if cell.boundary & wanted:
        centre_x, centre_y = _centre(cell.key)
        while at < cell.first_segment:
            flags, inside, stop = lists[at] & wanted, lists[at + 1] != 0, at + 3 + lists[at + 2]
            if flags & ~found:
                for entry in range(at + 3, stop):
                    ax, ay, bx, by = edge(areas.points, lists[entry])
                    if meets_square(x, y, half, ax, ay, bx, by):
                        inside, crossed = False, crossed | flags
                        break
                    inside ^= segments_cross(centre_x, centre_y, x, y, ax, ay, bx, by)
                found |= flags if inside else 0
            at = stop
    return found, crossed


@inlined
def near_centreline(cells: Cells, areas: Packed, centreline: Packed, x: float, y: float) -> bool:
    pixel, least = pixel_of(x, y), math.inf
    if cells.pixels[pixel] & _OFF_CENTRELINE:
        return False
    cell = _cell_at(cells, areas, centreline, x, y)
    for entry in range(cell.first_segment, cell.stop):
        least = min(least, nearest_on_segment(x, y, *edge(centreline.points, cells.lists[entry]))[0])
        if least <= LANE_KEEPING_METRES**2:
            return True
    if least > (LANE_KEEPING_METRES + _PIXEL_DIAGONAL) ** 2 and _is_bounded(pixel):
        cells.pixels[pixel] |= _OFF_CENTRELINE
    return False
