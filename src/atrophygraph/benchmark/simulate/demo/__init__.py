"""A seeded synthetic cohort, written as an ADNI download, with known edges on top of severity and staggered onset."""
