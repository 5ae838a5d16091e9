"""Devices, loading modules onto them, and running plans. Nothing here imports TVM."""
