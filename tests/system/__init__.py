"""tvmkern as a guest in a process, on a disk and in an environment."""
