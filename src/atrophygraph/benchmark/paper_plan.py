"""The settings of the paper's Figures 5, 6 and 9."""

from dataclasses import dataclass
from typing import NamedTuple

FIRST_SEED = 10_000  # tuning counts from 0
SUMMARY, MAG, PROXY_DECIDED = "summary graph", "MAG", "proxy-decided edges"


class Setting(NamedTuple):
    """The arguments of `simulate_paper`. Each sweep changes one of these defaults."""

    n: int = 1200
    k: int = 2
    variables: int = 5
    edge_probability: float = 0.3


@dataclass(frozen=True)
class Size:
    """How much to run.

    Attributes
    ----------
    seeds : int
        Scored runs per setting.
    large_seeds : int
        The same for the baselines on more than five variables, where the paper runs only its own method.
    tuning_variables : int
        A setting is tuned on as many graphs as hold this many variables, since a large graph says more.
    """

    seeds: int
    large_seeds: int
    tuning_variables: int
    n: tuple[int, ...]
    k: tuple[int, ...]
    variables: tuple[int, ...]
    edge_probability: tuple[float, ...]
    density_variables: int

    def list_sweeps(self) -> dict[str, list[Setting]]:
        """List the settings along each axis of the figures."""
        return {
            "k": [Setting(k=k) for k in self.k],
            "n": [Setting(n=n) for n in self.n],
            "variables": [Setting(variables=variables) for variables in self.variables],
            "edge_probability": [
                Setting(variables=self.density_variables, edge_probability=probability)
                for probability in self.edge_probability
            ],
        }


SIZES = {
    "quick": Size(3, 3, 5, (600, 1200), (2, 4), (5, 10), (0.1, 0.3), 10),
    "full": Size(
        100, 20, 120, (600, 800, 1000, 1200), (2, 3, 4, 5), (5, 15, 25, 35, 45), (0.1, 0.2, 0.3, 0.4, 0.5), 15
    ),
}
