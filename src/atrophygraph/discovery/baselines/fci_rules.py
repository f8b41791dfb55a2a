"""FCI's orientation rules without selection bias (Zhang 2008: 1 to 4 and 8 to 10), over two visits."""

from collections import deque
from collections.abc import Callable
from itertools import combinations, product

import numpy as np

from atrophygraph.discovery.baselines.summary_graph import ARROW, CIRCLE, NONE, TAIL
from atrophygraph.discovery.skeleton import Skeleton


class Pag:
    """A partial ancestral graph. It starts from time order, which gives arrowheads and never tails, and colliders."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.adjacent, self.separating_sets = skeleton.adjacent, skeleton.separating_sets
        self.region_count = d = len(self.adjacent) // 2
        self.neighbors = [np.flatnonzero(row).tolist() for row in self.adjacent]
        self.nonadjacent = ~self.adjacent & ~np.eye(2 * d, dtype=bool)
        self.marks = np.where(self.adjacent, CIRCLE, NONE)
        self.marks[:d, d:][self.adjacent[:d, d:]] = ARROW
        for a, b in np.argwhere(skeleton.find_colliders()).tolist():
            self._set_mark(a, b, ARROW)

    def find_possible_d_sep(self) -> np.ndarray:
        """Mark Possible-D-SEP of each follow-up: what it reaches through colliders and triangles."""
        arrowheads, pools = self.marks == ARROW, np.zeros_like(self.adjacent)
        steps = {
            (a, b): [
                (b, c)
                for c in self.neighbors[b]
                if self.adjacent[a, c] or (c != a and arrowheads[a, b] & arrowheads[c, b])
            ]
            for a, b in np.argwhere(self.adjacent).tolist()
        }
        for node in range(self.region_count, len(pools)):
            visited = frontier = {(node, other) for other in self.neighbors[node]}
            while frontier := {step for edge in frontier for step in steps[edge]} - visited:
                visited = visited | frontier
            pools[node, [end for _, end in visited if end != node]] = True
        return pools

    def orient_edges(self) -> np.ndarray:
        """Apply the rules until none changes a mark, the costly ones last, and return the marks."""
        while any(
            self._apply_rule(rule)
            for rule in (self._apply_local_rules, self._apply_discriminating_path, self._add_tail)
        ):
            pass
        return self.marks

    def _apply_rule(self, rule: Callable[[int, int], None]) -> bool:
        circles = np.argwhere(self.marks == CIRCLE).tolist()
        for a, b in circles:
            if self.marks[a, b] == CIRCLE:
                rule(a, b)
        return len(circles) > (self.marks == CIRCLE).sum()

    def _set_mark(self, a: int, b: int, mark: int) -> None:
        """Replace a circle at b's end, and on the homologous edge of the other visit."""
        d = self.region_count
        homologues = [((a + d) % (2 * d), (b + d) % (2 * d))] if (a < d) == (b < d) else []
        for edge in [(a, b), *homologues]:
            if self.marks[edge] == CIRCLE:
                self.marks[edge] = mark

    def _get_parents(self, node: int) -> np.ndarray:
        return (self.marks[:, node] == ARROW) & (self.marks[node] == TAIL)

    def _apply_local_rules(self, a: int, b: int) -> None:
        """Rules 1 to 3, for a circle at b's end."""
        marks = self.marks
        into_b = marks[:, b] == ARROW
        middle_nodes = into_b & (marks[:, a] == CIRCLE)
        if (into_b & self.nonadjacent[a]).any() and marks[b, a] != TAIL:
            self._set_mark(a, b, TAIL)
            self._set_mark(b, a, ARROW)
        elif ((marks[a] == ARROW) & into_b & ((marks[:, a] == TAIL) | (marks[b] == TAIL))).any() or (
            self.nonadjacent[np.ix_(middle_nodes, middle_nodes)].any()
        ):
            self._set_mark(a, b, ARROW)

    def _apply_discriminating_path(self, c: int, b: int) -> None:
        """Rule 4: follow colliders that are parents of c back from b, to a node that is not adjacent to c."""
        arrowheads, parents = self.marks == ARROW, self._get_parents(c)
        first_nodes = np.flatnonzero(parents & arrowheads[b]).tolist()
        queue, visited = deque((first, first) for first in first_nodes), {b, c, *first_nodes}
        while queue:
            first, node = queue.popleft()
            for predecessor in [
                other for other in self.neighbors[node] if arrowheads[other, node] and other not in visited
            ]:
                if (separating_set := self.separating_sets.get(frozenset((predecessor, c)))) is not None:
                    self._set_mark(b, c, ARROW)
                    self._set_mark(c, b, TAIL if b in separating_set else ARROW)
                    if b not in separating_set:
                        self._set_mark(first, b, ARROW)
                    return
                if parents[predecessor] and arrowheads[node, predecessor]:
                    visited.add(predecessor)
                    queue.append((first, predecessor))

    def _add_tail(self, c: int, a: int) -> None:
        """Rules 8 to 10, which turn a o-> c into a --> c."""
        if self.marks[a, c] != ARROW:
            return
        parents = set(np.flatnonzero(self._get_parents(c)).tolist())
        path_ends = {
            b: self._find_uncovered_ends(a, b)
            for b in self.neighbors[a]
            if b != c and self._is_potentially_directed(a, b)
        }
        if (
            any(self._get_parents(parent)[a] for parent in parents)
            or any(self.nonadjacent[b, c] and c in ends for b, ends in path_ends.items())
            or any(
                self.nonadjacent[b, other]
                and any(x != y for x, y in product(path_ends[b] & parents, path_ends[other] & parents))
                for b, other in combinations(path_ends, 2)
            )
        ):
            self._set_mark(c, a, TAIL)

    def _is_potentially_directed(self, a: int, b: int) -> bool:
        return self.marks[b, a] != ARROW and self.marks[a, b] != TAIL

    def _find_uncovered_ends(self, a: int, b: int) -> set[int]:
        """Return the ends of the uncovered, potentially directed paths that start with a, b."""
        paths, visited = deque([[a, b]]), {(a, b)}
        while paths:
            path = paths.popleft()
            for step in self.neighbors[last := path[-1]]:
                is_new = (last, step) not in visited and step not in path
                if is_new and self.nonadjacent[path[-2], step] and self._is_potentially_directed(last, step):
                    visited.add((last, step))
                    paths.append([*path, step])
        return {end for _, end in visited}
