"""Measured schedule parameters, one JSON Lines file a device. docs/tuning.md gives the format."""
