"""Route each edge along a smooth curve that avoids the nodes and the edges already routed.

An edge is a lateral offset at each sample point of the straight line between its ends. Dynamic programming over
offset and slope minimizes the cost, and a smoothing spline removes the discretization corners.
"""

import numpy as np

from atrophygraph.report.figures.arrows import clip_to_circles

NODE_CLEARANCE = 0.15  # between an arrow and its own two circles
_OFFSETS_PER_STEP = 6  # offsets per step along the edge
_MAX_SLOPE = 11  # offsets per sample point
_MAX_OFFSET = 75  # offsets to either side
_MAX_REROUTED_EDGES = 200  # edges
# Costs, as multiples of the cost of length.
_INSIDE_NODE_COST, _NEAR_NODE_COST, _PARALLEL_COST, _ARROWHEAD_COST = 400, 2.5, 3.5, 10
_BEND_COST = 0.45  # per squared change of slope


def route_edges(centers: np.ndarray, radii: np.ndarray, edge_indices: np.ndarray, gap: float) -> list[np.ndarray]:
    """Return a curve between the circle boundaries for each row of `edge_indices`. The circles are `gap` apart."""
    if not len(edge_indices):
        return []
    step = float(np.clip((2 * radii.min() + gap) / 6, min(0.7, 1.25 * radii.min()), 2))
    cost_map = _CostMap(centers, radii, gap, step)
    curves: dict[int, np.ndarray] = {}
    lengths = np.linalg.norm(centers[edge_indices[:, 0]] - centers[edge_indices[:, 1]], axis=1)
    order = np.argsort(lengths, kind="stable").tolist()  # short edges are the most constrained
    for edge in order * (2 if len(edge_indices) <= _MAX_REROUTED_EDGES else 1):  # pass 2 sees every other edge
        if edge in curves:
            cost_map.add_curve(curves[edge], -1)
        source, target = edge_indices[edge]
        samples = np.linspace(centers[source], centers[target], max(6, round(lengths[edge] / step)) + 1)
        curve = _find_min_cost_curve(cost_map, samples, edge_indices[edge])
        curves[edge] = clip_to_circles(curve, radii[source] + NODE_CLEARANCE, radii[target] + NODE_CLEARANCE)
        cost_map.add_curve(curves[edge])
    return [curves[edge] for edge in range(len(edge_indices))]


class _CostMap:
    """A raster of the cost of passing through each point."""

    def __init__(self, centers: np.ndarray, radii: np.ndarray, gap: float, step: float) -> None:
        self.origin = (centers - radii[:, None]).min(axis=0) - 1.5
        extent = (centers + radii[:, None]).max(axis=0) + 1.5 - self.origin
        self.cell = max(step / 10, extent.max() / 2000)
        self.shape = np.ceil(extent / self.cell).astype(int)
        self.spacing = min(1.1, 0.4 * gap)  # minimum visible separation
        distance = np.full(self.shape.prod(), np.inf, dtype=np.float32)
        self.nearest = np.full(len(distance), -1, dtype=np.int32)
        for index, (center, radius) in enumerate(zip(centers, radii, strict=True)):
            cells, distances = self._find_cells_near(center[None], radius + 2 * self.spacing)
            closer = distances - radius < distance[cells]
            distance[cells[closer]], self.nearest[cells[closer]] = distances[closer] - radius, index
        closeness = np.clip(1 - distance / (1.4 * self.spacing), 0, 1)
        self.node_costs = _NEAR_NODE_COST * closeness**2 + _INSIDE_NODE_COST * (distance < 0.45 * self.spacing)
        border = np.pad(np.zeros(self.shape - 2, dtype=bool), 1, constant_values=True).ravel()
        self.node_costs[border], self.nearest[border] = 10 * _INSIDE_NODE_COST, -1
        self.arrowhead_costs = np.zeros(len(distance), dtype=np.float32)
        # Twice the angle of the edges that pass, so that running along one costs and crossing it is free.
        self.orientation = np.zeros(len(distance), dtype=np.complex64)

    def get_costs(self, points: np.ndarray, endpoints: np.ndarray, heading: np.ndarray) -> np.ndarray:
        """Return the cost at each point, for an edge between the circles `endpoints`."""
        cells = self._get_cells(points)
        nearest = self.nearest[cells]
        node_costs = np.where((nearest == endpoints[0]) | (nearest == endpoints[1]), 0, self.node_costs[cells])
        orientation = self.orientation[cells]
        along = (orientation * np.conj(complex(*heading) ** 2)).real
        return (
            node_costs
            + self.arrowhead_costs[cells]
            + _PARALLEL_COST * np.maximum(0.75 * along + 0.25 * abs(orientation), 0)
        )

    def add_curve(self, curve: np.ndarray, sign: int = 1) -> None:
        """Penalize proximity to `curve`, most of all at its ends. A `sign` of -1 removes the penalty."""
        steps = np.diff(curve, axis=0)
        fractions = np.linspace(0, 1, 5, endpoint=False)[:, None]
        points = (curve[:-1, None] + fractions * steps[:, None]).reshape(-1, 2)
        cells, distances = self._find_cells_near(points, self.spacing)
        angles = np.repeat(np.arctan2(steps[:, 1], steps[:, 0]), len(cells) // len(steps))
        order = np.argsort(distances)[::-1]  # where a cell repeats, the last value stays: that of the nearest point
        self.orientation[cells[order]] += (
            sign * (np.exp(2j * angles) * np.clip(1.5 - 1.5 * distances / self.spacing, 0, 1))[order]
        )
        last = steps[-1] / np.linalg.norm(steps[-1])
        for point, radius in ((curve[-1] - self.spacing * last, 1.7 * self.spacing), (curve[0], self.spacing)):
            cells, distances = self._find_cells_near(point[None], radius)
            self.arrowhead_costs[cells] += sign * _ARROWHEAD_COST * np.clip(1 - (distances / radius) ** 2, 0, 1)

    def _get_cells(self, points: np.ndarray) -> np.ndarray:
        x, y = (np.clip((points[..., i] - self.origin[i]) / self.cell, 0, self.shape[i] - 1) for i in (0, 1))
        return x.astype(int) * self.shape[1] + y.astype(int)

    def _find_cells_near(self, points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells within `radius` of each point in turn, and their distances."""
        span = np.arange(-int(radius / self.cell), int(radius / self.cell) + 1) * self.cell
        square = np.stack(np.meshgrid(span, span), axis=-1).reshape(-1, 2)
        distances = np.linalg.norm(square, axis=1)
        return self._get_cells(points[:, None] + square[distances <= radius]).ravel(), np.tile(
            distances[distances <= radius], len(points)
        )


def _find_min_cost_curve(cost_map: _CostMap, samples: np.ndarray, endpoints: np.ndarray) -> np.ndarray:
    step = samples[1] - samples[0]
    normal = np.array([step[1], -step[0]]) / _OFFSETS_PER_STEP
    max_offset = min(_MAX_OFFSET, 3 * len(samples))
    grid = samples[:, None] + np.arange(-max_offset, max_offset + 1)[:, None] * normal
    costs = cost_map.get_costs(grid, endpoints, step / np.linalg.norm(step)).astype(np.float32)
    offsets = _smooth_offsets(_find_min_cost_offsets(costs), costs)
    return samples + (offsets - max_offset)[:, None] * normal


def _find_min_cost_offsets(costs: np.ndarray) -> np.ndarray:
    """Return the minimum-cost path through `costs` (samples, offsets) that starts and ends at the middle offset."""
    samples, offsets = costs.shape
    slopes = np.arange(-_MAX_SLOPE, _MAX_SLOPE + 1)
    length = np.hypot(1, slopes / _OFFSETS_PER_STEP).astype(np.float32)[:, None]
    turns = np.arange(-3, 4)
    turn_costs = (_BEND_COST * turns**2).astype(np.float32)
    # total[sample, slope, offset], padded so that every transition has a predecessor
    total = np.full((samples, len(slopes) + 6, offsets + 2 * _MAX_SLOPE), np.inf, dtype=np.float32)
    total[0, 3:-3, _MAX_SLOPE + offsets // 2] = 0
    predecessors = np.arange(len(slopes))[:, None] * total.shape[2] + np.arange(offsets) + _MAX_SLOPE - slopes[:, None]
    for sample in range(1, samples):
        before = total[sample - 1]
        turned = before[3:-3].copy()
        for turn in (1, 2, 3):
            either = np.minimum(before[3 - turn :][: len(slopes)], before[3 + turn :][: len(slopes)])
            np.minimum(turned, either + turn_costs[3 + turn], out=turned)
        total[sample, 3:-3, _MAX_SLOPE:-_MAX_SLOPE] = turned.take(predecessors) + length * (1 + costs[sample])
    path = [offsets // 2]
    slope = int(total[-1, 3:-3, _MAX_SLOPE + path[0]].argmin())
    for sample in range(samples - 2, -1, -1):
        path.append(path[-1] - slopes[slope])
        slope += int(turns[np.argmin(total[sample, slope : slope + 7, _MAX_SLOPE + path[-1]] + turn_costs)])
    return np.array(path[::-1])


def _smooth_offsets(offsets: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Smooth `offsets` as far as possible without raising the cost at any sample point."""
    samples = np.arange(len(offsets))
    bending = np.diff(np.eye(len(offsets)), 2, axis=0)
    stiffness = bending.T @ bending
    weights = np.full(len(offsets), 0.003)
    weights[[0, -1]] = 1e6
    for _ in range(12):
        smooth = np.linalg.solve(stiffness + np.diag(weights), weights * offsets)
        nearest = np.clip(smooth.round().astype(int), 0, costs.shape[1] - 1)
        is_costlier = costs[samples, nearest] > costs[samples, offsets] + 0.7
        if not is_costlier.any():
            break
        weights[is_costlier] *= 3
    return smooth
