"""`podsim exec` puts this folder on PYTHONPATH, so each Python of its command starts here.

It opens the pod as soon as JAX has been imported. A Python that never imports JAX pays nothing
more.
"""

import os
import sys
from collections.abc import Sequence
from importlib import machinery, util
from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))


def import_from(name: str, folders: Sequence[str]) -> None:
    spec = machinery.PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def open_pod() -> None:
    # The command's Python need not be the one that podsim is installed for.
    if util.find_spec("podsim") is None:
        import_from("podsim", [os.path.dirname(os.path.dirname(FOLDER))])
    from podsim import script

    script.open_pod()


class AfterJax:
    """A finder that finds nothing itself, and adds a step to the loading of JAX."""

    is_finding = False

    def find_spec(
        self, name: str, _path: object, _target: object = None
    ) -> machinery.ModuleSpec | None:
        if name != "jax" or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = util.find_spec(name)
        finally:
            self.is_finding = False
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_open(module: ModuleType) -> None:
            load(module)
            open_pod()

        spec.loader.exec_module = load_and_open  # type: ignore[assignment]
        return spec


if "PODSIM_EXEC" in os.environ:
    sys.meta_path.insert(0, AfterJax())
sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
# This one has hidden any other.
import_from("sitecustomize", sys.path)
