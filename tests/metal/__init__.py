"""The Metal backend, run on a C++ stand-in for a Mac's GPU."""
