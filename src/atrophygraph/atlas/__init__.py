"""Atlases: their regions, label images and names."""
