"""Makes a pod JAX's default backend, under the name of the real platform."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from jax._src import api, distributed, hardware_utils, xla_bridge
from jax._src.lib import xla_client as xc

from podsim import _native
from podsim.jax_pod import callbacks, lowerings, pallas_costs

PLUGIN_NAME = "podsim"


@functools.cache
def load_plugin() -> None:
    xc.load_pjrt_plugin_with_c_api(PLUGIN_NAME, _native.plugin())
    xc.initialize_pjrt_plugin(PLUGIN_NAME)


@contextlib.contextmanager
def single_process() -> Iterator[None]:
    """One process holds every device, so there is no coordinator to look for on the network."""
    has_joined = False

    def initialize(*_args: Any, **_kwargs: Any) -> None:
        nonlocal has_joined
        has_joined = True

    def shutdown() -> None:
        nonlocal has_joined
        has_joined = False

    # The state's methods also catch a caller that has already imported the real functions.
    with (
        mock.patch.multiple(
            jax.distributed,
            initialize=initialize,
            is_initialized=lambda: has_joined,
            shutdown=shutdown,
        ),
        mock.patch.multiple(distributed.global_state, initialize=initialize, shutdown=shutdown),
    ):
        yield


@contextlib.contextmanager
def host_by_host() -> Iterator[None]:
    """jaxlib lists devices by process and then by id. Here one process stands for every host's."""
    by_id = xc.Client.devices

    def devices(client: Any) -> Any:
        if client.platform == "cpu":
            return by_id(client)
        return sorted(by_id(client), key=lambda device: int(device.local_hardware_id))

    with mock.patch.object(xc.Client, "devices", devices):
        yield


@contextlib.contextmanager
def only_platform(platform: str, factory: Any) -> Iterator[None]:
    """Beside the CPU. No real plug-in is looked for meanwhile."""

    def absent() -> None:
        raise RuntimeError(f"the fake pod's platform is {platform}")

    accelerators = xla_bridge._backend_factories.keys() - {"cpu"}
    factories = dict.fromkeys(
        accelerators, xla_bridge.BackendRegistration(absent, priority=0, fail_quietly=True)
    )
    factories[platform] = xla_bridge.BackendRegistration(factory, priority=500, fail_quietly=False)
    platforms = jax.config.jax_platforms
    jax.config.update("jax_platforms", f"{platform},cpu")
    try:
        with (
            mock.patch.dict(xla_bridge._backend_factories, factories),
            mock.patch.dict(xla_bridge._topology_factories, clear=True),
            mock.patch.object(xla_bridge, "_plugins_registered", True),
            mock.patch.object(hardware_utils, "has_visible_nvidia_gpu", lambda: platform == "cuda"),
        ):
            yield
    finally:
        jax.config.update("jax_platforms", platforms)


@contextlib.contextmanager
def installed(platform: str, offer_pod: Callable[[], None]) -> Iterator[None]:
    """`offer_pod` hands the plug-in the pod of its next client."""

    def make_client() -> Any:
        load_plugin()
        offer_pod()
        return xc.make_c_api_client(PLUGIN_NAME, {}, None)

    api.clear_backends()
    with (
        single_process(),
        host_by_host(),
        only_platform(platform, make_client),
        lowerings.portable(platform),
        callbacks.on_cpu(platform),
        pallas_costs.estimated(),
    ):
        try:
            yield
        finally:
            api.clear_backends()
