"""The steps that PyTorch answers."""

from common.answers import Step

from pytorch_backend import collectives, placements

DIMENSION_KEYS = ("dimension", "split_dimension", "concat_dimension")

STEPS = {
    "shard": Step(placements.shard, ("shape", "tensor", "sharding")),
    "reshard": Step(placements.reshard, ("shape", "dtype", "tensor", "from", "to", "fast_paths")),
    "collective": Step(
        collectives.collective,
        (
            "op",
            "inputs",
            "groups",
            "reduce",
            "root",
            "pairs",
            "algorithm",
            "fast_paths",
            *DIMENSION_KEYS,
        ),
    ),
}
