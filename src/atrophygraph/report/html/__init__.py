"""The two pages: the report, which is safe to share, and subject-level quality control, which is not."""
