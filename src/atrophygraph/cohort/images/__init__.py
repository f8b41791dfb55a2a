"""Build a scan list from a directory or a sheet of maps or T1 scans."""
