"""Devices, arrays, and finding and launching modules. Nothing here imports TVM."""
