"""What the Vulkan tests share: the device, and fresh processes."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import tvmkern as tk
from tvmkern.runtime import devices

_START = "import os, sys, numpy as np, tvmkern as tk\n"


def require(present, reason):
    """Skip for want of a tool or device, except where Vulkan has to be tested."""
    required = os.environ.get("CI") == "true" or os.environ.get("TVMKERN_REQUIRE_VULKAN") == "1"
    if not present:
        (pytest.fail if required else pytest.skip)(reason)


def backend():
    try:
        return devices.resolve("vulkan")
    except tk.DeviceError as error:
        reason = str(error)
    return require(False, reason)


def run(script, **environment):
    """The standard output of a script, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", _START + dedent(script)],
        env=os.environ | environment,
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout
