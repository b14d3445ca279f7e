"""Convex polygons inside kernels. A point and a segment are polygons too.

A polygon is an array (rows, 3) of its vertices, anticlockwise from a lowest one, and then the first again. The third
column orders the edge that leaves each vertex by its direction, and is infinite in the last row, so a point has only
that row. Distances count each coordinate in its own unit, so the players' scales never mix.
"""

import numpy as np

from markovgames.runtime.compilation import inlined, int64, kernel, subroutine, uint64

Pair = tuple[float, float]
Point = tuple[float, float, float]  # with a tag that says where it came from


@inlined
def point_at(points: np.ndarray, index: int) -> Point:
    return points[uint64(index), 0], points[uint64(index), 1], points[uint64(index), 2]


@inlined
def put(points: np.ndarray, index: int, point: Point) -> None:
    points[uint64(index), 0], points[uint64(index), 1], points[uint64(index), 2] = point


@inlined
def turned(quadrant: int, x: float, y: float) -> Pair:
    """The vector after this many quarter turns clockwise."""
    x, y = (y, -x) if quadrant & 1 else (x, y)
    return (-x, -y) if quadrant & 2 else (x, y)


@inlined
def edge_order(quadrant: int, dx: float, dy: float) -> float:
    """A number that rises with an edge's angle. Made of the slope's bits, it is as exact near an axis as elsewhere."""
    along, across = turned(quadrant, dx, dy)
    slope = 0.0 if across <= 0 else across / along if along > 0 else np.inf
    return np.int64(((quadrant + 1) << 60) + (np.float64(slope).view(np.int64) >> 3)).view(np.float64)


@inlined
def vertex_before(polygon: np.ndarray, size: int, order: float) -> int:
    """The vertex from which an edge of this `edge_order` would leave."""
    first = 0
    while size > 1:
        half = size >> 1
        first += half * (polygon[uint64(first + half - 1), 2] < order)
        size -= half
    return first


@inlined
def farthest_vertex(polygon: np.ndarray, size: int, nx: float, ny: float) -> int:
    """The vertex that maximises nx·x + ny·y."""
    quadrant = (0 if nx >= 0 else 3) if ny < 0 else (1 if nx > 0 else 2)
    return vertex_before(polygon, size, edge_order(quadrant, -ny, nx))


@subroutine
def add_polygons(one: np.ndarray, weight: float, other: np.ndarray, other_weight: float, total: np.ndarray) -> int:
    """Write the weighted Minkowski sum, by merging the edges in order. Returns its size."""
    left = right = size = uint64(0)
    while True:
        order, other_order = one[left, 2], other[right, 2]
        total[size, 0] = weight * one[left, 0] + other_weight * other[right, 0]
        total[size, 1] = weight * one[left, 1] + other_weight * other[right, 1]
        total[size, 2] = first = min(order, other_order)
        size += uint64(1)
        if first == np.inf:
            return int64(size)
        left += uint64(order <= other_order)
        right += uint64(other_order <= order)


@inlined
def write_box(box: np.ndarray, reach: Pair) -> None:
    """The polygon of the points within `reach` of 0."""
    for corner in range(5):
        x, y = turned(-corner, -1.0, -1.0)
        put(box, corner, (x * reach[0], y * reach[1], edge_order(corner, 0.0, 0.0) if corner < 4 else np.inf))


@inlined
def clip(source: np.ndarray, size: int, axis: int, floor: float, tag: float, target: np.ndarray) -> int:
    """Write the part of a polygon whose coordinate `axis` is at least `floor`, with `tag` in place of the orders."""
    count, axis = 0, uint64(axis)
    for index in range(size):
        here = uint64(index)
        is_inside = source[here, axis] >= floor
        if index > 0 and is_inside != (source[uint64(index - 1), axis] >= floor):
            near, far = (here, uint64(index - 1)) if is_inside else (uint64(index - 1), here)
            share = (floor - source[near, axis]) / (source[far, axis] - source[near, axis])
            (x, y, _), (far_x, far_y, _) = point_at(source, near), point_at(source, far)
            put(target, count, (x + share * (far_x - x), y + share * (far_y - y), tag))
            target[uint64(count), axis] = floor
            count += 1
        put(target, count, (source[here, 0], source[here, 1], tag))
        count += is_inside
    if count > 0 and source[0, axis] < floor:
        put(target, count, point_at(target, 0))
        count += 1
    return count


@subroutine
def find_extremes(points: np.ndarray, count: int) -> tuple[int, int, int, int]:
    """The lowest, the rightmost, the highest and the leftmost point."""
    bottom = right = top = left = 0
    x_low = x_high = points[0, 0]
    y_low = y_high = points[0, 1]
    for index in range(count):
        x, y, _ = point_at(points, index)
        if x < x_low:
            left, x_low = index, x
        if x > x_high:
            right, x_high = index, x
        if y < y_low:
            bottom, y_low = index, y
        if y > y_high:
            top, y_high = index, y
    return bottom, right, top, left


@inlined
def _gather_outside(points: np.ndarray, first: int, stop: int, start: Point, end: Point) -> tuple[int, Point, float]:
    """Move the points outside an edge to the front. Returns where they end, the farthest, and its cross product."""
    dx, dy, farthest, most = end[0] - start[0], end[1] - start[1], start, 0.0
    for index in range(first, stop):
        point = point_at(points, index)
        cross = (point[0] - start[0]) * dy - (point[1] - start[1]) * dx
        if cross > 0:
            put(points, index, point_at(points, first))
            put(points, first, point)
            first += 1
            if cross > most:
                farthest, most = point, cross
    return first, farthest, most


@subroutine
def thin_hull(
    points: np.ndarray, count: int, unit: Pair, tolerance: float, hull: np.ndarray, tags: np.ndarray, stack: np.ndarray
) -> tuple[int, float]:
    """Quickhull, which leaves out the vertices that are within `tolerance` of the rest, and reorders `points`.

    Returns the size of `hull`, or 0 if it has no room, and how far a point may lie outside. `tags` gets the vertices'.
    A row of `stack` is a vertex to come, where its candidates end, and where those of the next begin.
    """
    anchors = find_extremes(points, count)
    start, size, error, order, first = point_at(points, anchors[0]), 0, 0.0, 0.0, 0
    for depth in range(4):
        put(stack, depth, point_at(points, anchors[-depth]))
        stack[depth, 3], stack[depth, 4] = count, -1
    depth, quadrant = 3, 0
    while depth >= 0:
        if max(size, depth) + 2 > len(tags):
            return 0, 0.0
        end, quadrant = point_at(stack, depth), max(quadrant, 3 - depth)
        dx, dy = end[0] - start[0], end[1] - start[1]
        stop, farthest, cross = _gather_outside(points, first, int64(stack[depth, 3]), start, end)
        stack[depth, 3], stack[depth, 4] = stop, max(stop, stack[depth, 4])
        distance = cross / (abs(dx) * unit[1] + abs(dy) * unit[0]) if cross > 0 else 0.0
        if distance > tolerance:
            depth += 1
            put(stack, depth, farthest)
            stack[depth, 3], stack[depth, 4] = stop, -1
            continue
        if dx != 0 or dy != 0:
            # Edges in one line still get distinct orders, by which a vertex of a sum names those of its parts.
            order = max(np.nextafter(order, np.inf), edge_order(quadrant, dx, dy))
            put(hull, size, (start[0], start[1], order))
            tags[size], size = start[2], size + 1
        start, error, first, depth = end, max(error, distance), int64(stack[depth, 4]), depth - 1
    put(hull, size, (start[0], start[1], np.inf))
    tags[size] = start[2]
    return size + 1, error


@subroutine
def overhang(outer: np.ndarray, inner: np.ndarray, size: int, unit: Pair) -> float:
    """How far `outer` reaches beyond `inner`, which shows across the edges of `inner` or along an axis."""
    most, facing = 0.0, 0
    for index in range(size - 1):
        (x, y, order), (next_x, next_y, _) = point_at(inner, index), point_at(inner, index + 1)
        while outer[facing, 2] < order:
            facing += 1
        dx, dy = next_x - x, next_y - y
        cross = (outer[facing, 0] - x) * dy - (outer[facing, 1] - y) * dx
        most = max(most, cross / (abs(dx) * unit[1] + abs(dy) * unit[0]))
    for quadrant in range(4):
        order = edge_order(quadrant, 0.0, 0.0)
        far, near = vertex_before(outer, len(outer), order), vertex_before(inner, size, order)
        dx, dy = (outer[far, 0] - inner[near, 0]) / unit[0], (outer[far, 1] - inner[near, 1]) / unit[1]
        most = max(most, -turned(quadrant, dx, dy)[1])
    return most


@inlined
def offset_of(polygon: np.ndarray, index: int, origin: Pair, unit: Pair) -> Pair:
    return (polygon[index, 0] - origin[0]) / unit[0], (polygon[index, 1] - origin[1]) / unit[1]


@inlined
def nearest_on_segment(start: Pair, end: Pair) -> Pair:
    """The share of the way at which a segment is nearest to 0, and its Euclidean distance there."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    share = min(max(-(start[0] * dx + start[1] * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    return share, np.sqrt((start[0] + share * dx) ** 2 + (start[1] + share * dy) ** 2)


@subroutine
def find_lottery(
    polygon: np.ndarray, size: int, point: Pair, unit: Pair, corners: np.ndarray, weights: np.ndarray
) -> float:
    """Write three vertices and their weights, whose mean is the polygon's nearest to `point`. Returns its distance.

    One vertex will do if it is within a `unit`, or else two. Three are the first, and the edge behind `point`.
    """
    apex = start = offset_of(polygon, 0, point, unit)
    best = (0, 0.0, 1.0)  # an edge, the share of the way along it, and the share of the way to there from the apex
    least, closest, closest_distance = np.inf, 0, np.sqrt(apex[0] ** 2 + apex[1] ** 2)
    inner, inner_distance = best, np.inf
    for index in range(size - 1):
        end = offset_of(polygon, index + 1, point, unit)
        distance = np.sqrt(end[0] ** 2 + end[1] ** 2)
        if distance < closest_distance:
            closest, closest_distance = index + 1, distance
        share, distance = nearest_on_segment(start, end)
        if distance < least:
            best, least = (index, share, 1.0), distance
        before, after = apex[0] * start[1] - apex[1] * start[0], apex[0] * end[1] - apex[1] * end[0]
        if before * after <= 0 and before != after:
            share = before / (before - after)
            behind = start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
            reach, distance = nearest_on_segment(apex, behind)
            if distance < inner_distance:
                inner, inner_distance = (index, share, reach), distance
        start = end
    if closest_distance <= max(1.0, min(least, inner_distance)):
        best, least = (closest, 0.0, 1.0), closest_distance
    elif least > max(1.0, inner_distance):
        best, least = inner, inner_distance
    index, share, reach = best
    corners[0], corners[1], corners[2] = 0, index, min(index + 1, size - 1)
    weights[0], weights[1], weights[2] = 1 - reach, reach * (1 - share), reach * share
    return least


@kernel
def find_corners(polygon: np.ndarray, count: int, unit: Pair, kept: np.ndarray) -> tuple[int, float]:
    """Write the vertices to keep, out of `count`, so that all others are within a `unit` of their polygon.

    Returns their number, and the largest such distance.
    """
    if count == 0:
        return 0, 0.0
    # A direction that no edge is likely to face makes the first a true corner.
    first = farthest_vertex(polygon, count + (count > 1), -0.5772156649 / unit[0], -1 / unit[1])
    kept[0], size, last, error, pending = first % count, 1, 0, 0.0, 0.0
    for ahead in range(2, count + 1):
        worst = 0.0
        for between in range(last + 1, ahead):
            x, y, _ = point_at(polygon, (first + between) % count)
            start = offset_of(polygon, (first + last) % count, (x, y), unit)
            worst = max(worst, nearest_on_segment(start, offset_of(polygon, (first + ahead) % count, (x, y), unit))[1])
        if worst > 1:
            last, error, worst = ahead - 1, max(error, pending), 0.0
            kept[size], size = (first + last) % count, size + 1
        pending = worst
    return size, max(error, pending)
