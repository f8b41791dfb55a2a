"""`proxy-published`: Algorithm 1 of Liu et al. (2023). docs/published.md lists its departures from the paper."""
