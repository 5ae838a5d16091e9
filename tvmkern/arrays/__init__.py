"""The kinds of array that callers hold: how each is read, and how results become one."""
