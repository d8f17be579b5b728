"""The steps that JAX answers."""

from common.answers import Step

from jax_backend import collectives, meshes, modules, shardings

DIMENSION_KEYS = ("dimension", "split_dimension", "concat_dimension")

STEPS = {
    "shard": Step(shardings.shard, ("shape", "tensor", "devices", "sharding")),
    "reshard": Step(
        shardings.reshard, ("shape", "dtype", "tensor", "devices", "from", "to", "fast_paths")
    ),
    "mesh": Step(
        meshes.mesh, ("shape", "dcn_shape", "contiguous_submeshes", "allow_split_physical_axes")
    ),
    "run": Step(modules.run, ("hlo", "inputs")),
    "collective": Step(
        collectives.collective,
        ("op", "inputs", "groups", "reduce", "pairs", "algorithm", "fast_paths", *DIMENSION_KEYS),
    ),
}
