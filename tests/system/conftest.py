import shutil

import pytest

from tvmkern.language.kernel import Kernel
from tvmkern.runtime import devices
from tvmkern.store import bundle as bundles
from tvmkern.store.builder import build_all
from tvmkern.store.cache import Spec
from tvmkern.store.files import cache_folder
from tvmkern.store.logs import USER_FOLDER

pytest.register_assert_rewrite("tests.system.sandbox")

from .sandbox import Sandbox  # noqa: E402


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(scope="session")
def cpu():
    return devices.resolve("cpu")


@pytest.fixture(scope="session")
def make_bundle(tmp_path_factory, cpu):
    """Bundles of named kernels. They go through the suite's own cache, so each is built once."""

    def make(kernels, targets):
        kernels = [Kernel(*k.split(".")) if isinstance(k, str) else k for k in kernels]
        specs = [Spec.best(kernel, target, cpu.name) for kernel in kernels for target in targets]
        build_all(specs, 1)
        folder = tmp_path_factory.mktemp("bundle")
        bundles.add(folder, specs)
        return folder

    return make


@pytest.fixture(scope="session")
def small_bundle(make_bundle, cpu):
    kernels = ["saturating_add.uint8.uint8", "convert.uint8.uint8", "sum.uint8.uint64"]
    return make_bundle([*kernels, "moving_min.float32.float32"], cpu.targets[:1])


@pytest.fixture
def guest(sandbox, small_bundle):
    """A sandbox that needs no compiler, and uses threads even on one core."""
    sandbox.env["TVMKERN_NUM_THREADS"] = "3"
    return sandbox.only(small_bundle)


@pytest.fixture
def warm(sandbox, small_bundle, cpu):
    """A sandbox whose cache holds the small bundle's modules."""
    folder = cpu.targets[0].folder
    shutil.copytree(small_bundle / folder, sandbox.cache / "modules" / folder)
    if (logs := cache_folder() / USER_FOLDER).exists():  # they are part of each module's key
        shutil.copytree(logs, sandbox.cache / USER_FOLDER)
    return sandbox
