#!/usr/bin/env python3
"""`tvmkern tune`, with the same arguments."""

import sys

from tvmkern.cli import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
