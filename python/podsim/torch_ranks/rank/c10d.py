"""Makes torch.distributed hand out podsim's groups and stores."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from podsim.torch_ranks.messages import Line
from podsim.torch_ranks.names import name_group
from podsim.torch_ranks.rank import store
from podsim.torch_ranks.rank.backends import GLOO_TIMEOUT, NCCL_TIMEOUT, Backend, Gloo, Nccl
from podsim.torch_ranks.rank.group import Group
from podsim.torch_ranks.rank.host import host

real_batch_isend_irecv = c10d.batch_isend_irecv
# C++ code that holds a group does not keep its Python half alive.
groups: list[Group] = []
# How often the default group has been made. Groups are named anew each time.
worlds = 0


def rendezvous(
    url: str,
    rank: int = -1,
    world_size: int = -1,
    timeout: timedelta = store.DEFAULT_TIMEOUT,
    **_: Any,
) -> Iterator[tuple[dist.Store, int, int]]:
    parsed = urlparse(url)
    query = dict(parse_qsl(parsed.query))

    def setting(given: int, name: str) -> int:
        text = query.get(name) or os.environ.get(name.upper())
        if given < 0 and text is None:
            raise ValueError(f"environment variable {name.upper()} expected, but not set")
        return given if given >= 0 else int(text or 0)

    address = (
        f"file {parsed.path}"
        if parsed.scheme == "file"
        else f"port {parsed.port or os.environ.get('MASTER_PORT')}"
    )
    yield store.Store(address, timeout), setting(rank, "rank"), setting(world_size, "world_size")


def make_group(
    members: tuple[int, ...],
    name: str,
    description: str,
    names: dict[str, str],
    timeout: timedelta | None,
    parent_store: dist.Store,
) -> Group:
    """`names` are those of the backends, by the type of device."""
    line = Line(name_group(name, description, members), members, (worlds, name))
    of_gloo = replace(line, name=f"{line.name} (gloo)") if "nccl" in names.values() else line
    made: dict[str, Backend] = {}
    for backend in dict.fromkeys(names.values()):
        if backend not in ("nccl", "gloo"):
            host.refuse(f"podsim has the backends nccl and gloo, but not {backend}")
        made[backend] = (
            Nccl(line, timeout or NCCL_TIMEOUT)
            if backend == "nccl"
            else Gloo(of_gloo, timeout or GLOO_TIMEOUT)
        )
    backends = {kind: made[backend] for kind, backend in names.items()}
    groups.append(
        Group(
            line,
            name,
            description,
            backends,
            dist.PrefixStore(f"{name}/", parent_store),
            make_child,
        )
    )
    return groups[-1]


def make_child(
    parent: Group, members: tuple[int, ...], name: str, description: str, timeout: timedelta
) -> Group:
    names = {
        kind: "nccl" if isinstance(backend, Nccl) else "gloo"
        for kind, backend in parent.backends.items()
    }
    child = make_group(members, name, description, names, timeout, parent.get_group_store())
    assert child.nccl is not None
    child.nccl.connect_eagerly(parent.bound_device_id.index, "split_group")
    return child


def new_process_group(
    group_size: int,
    group_rank: int,
    global_ranks_in_group: Sequence[int],
    backend: str,
    store: dist.Store,
    group_name: str,
    backend_options: Any = None,
    timeout: timedelta | None = None,
    pg_tag: str | None = None,
    device_id: torch.device | None = None,
    group_desc: str | None = None,
) -> tuple[Any, dist.Store | None]:
    """In place of c10d's _new_process_group_helper."""
    global worlds
    if device_id is not None and device_id.index is None:
        raise ValueError(
            "init_process_group device_id parameter must be an accelerator with an index"
        )
    if pg_tag and (existing := c10d._find_pg_by_ranks_and_tag(pg_tag, global_ranks_in_group)):
        return existing, c10d._world.pg_map[existing][1]
    is_default = not global_ranks_in_group
    if is_default:
        worlds += 1
        own = host.identity
        if group_rank != own.rank or group_size > own.world_size:
            host.refuse(
                f"the script calls itself rank {group_rank} of {group_size}, but it was started "
                f"as rank {own.rank} of {own.world_size}"
            )
    members = tuple(global_ranks_in_group or range(group_size))
    config = c10d.BackendConfig(backend)
    names = {kind: str(name) for kind, name in config.get_device_backend_map().items()}
    if not is_default and "nccl" in names.values():
        world = c10d._get_default_group()
        if world.bound_device_id is not None and world.nccl is not None:
            world.nccl.split("new_group")
    if host.identity.rank not in members:
        return c10d.GroupMember.NON_GROUP_MEMBER, None
    group = make_group(members, group_name, group_desc or "undefined", names, timeout, store)
    if device_id is not None:
        group.bound_device_id = device_id
        if group.nccl is not None:
            group.nccl.connect_eagerly(
                device_id.index, "init_process_group" if is_default else "new_group"
            )
    tagging: dict[str, Any] = (
        {"pg_tag": f"user:{pg_tag}"} if pg_tag else {"add_to_default_tag": True}
    )
    c10d._register_pg_in_world(
        group,
        backend_name=backend,
        store=group.get_group_store(),
        group_name=group_name,
        backend_config=str(config),
        **tagging,
    )
    return group, group.get_group_store()


def batch_isend_irecv(p2p_op_list: list[Any]) -> list[dist.Work]:
    """PyTorch's own would batch nothing for a group that is written in Python."""
    c10d._check_p2p_op_list(p2p_op_list)
    first = p2p_op_list[0]
    group = first.group or c10d._get_default_group()
    if not group._get_backend(first.tensor.device).supports_coalescing:
        return list(real_batch_isend_irecv(p2p_op_list))
    with c10d._coalescing_manager(group, first.tensor.device, async_ops=True) as batch:
        real_batch_isend_irecv(p2p_op_list)
    return list(batch.works)


def set_timeout(timeout: timedelta, group: Group | None = None) -> None:
    (group or c10d._get_default_group()).set_timeout(timeout)


def install() -> None:
    for module in (dist, c10d):
        module.rendezvous = rendezvous
        module.batch_isend_irecv = batch_isend_irecv
        module.is_nccl_available = lambda: True
    dist.TCPStore = store.TCPStore
    dist.FileStore = store.FileStore
    c10d.default_pg_nccl_timeout = NCCL_TIMEOUT
    c10d._new_process_group_helper = new_process_group
    c10d._set_pg_timeout = set_timeout
    dist.rpc.init_rpc = lambda *_args, **_kwargs: host.refuse(
        "torch.distributed.rpc cannot be simulated"
    )
