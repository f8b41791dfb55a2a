"""Infer what a table leaves unstated: its header, orientation, shape, column roles, units and regions."""
