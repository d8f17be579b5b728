"""The fake pod in this process: its devices, clock, memory and faults."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import podsim
import pytest
from jax.experimental import mesh_utils, serialize_executable
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

MIB = 1 << 20
GIB = 1 << 30
shape_only = pytest.mark.podsim(shape_only=True)


def rows(devices=None):
    return NamedSharding(Mesh(np.array(devices or jax.devices()), "x"), P("x"))


def ones(shape, dtype=jnp.float32, sharding=None):
    return jax.jit(lambda: jnp.ones(shape, dtype), out_shardings=sharding or rows())()


def gram(x):
    return x.T @ x


def time_of(pod, work):
    start = pod.time_ns
    work()
    return pod.time_ns - start


@pytest.mark.podsim(topology="tpu-v5e-8", seeds=3)
def test_a_product_is_fast_and_small(fake_pod):
    x = jnp.ones((512, 512))
    assert (x @ x)[0, 0] == 512
    assert fake_pod.time_ns < 50_000
    assert fake_pod.max_memory < 3 * 2**20


def test_a_lost_device_is_an_error(fake_pod):
    x = jnp.ones(8)
    fake_pod.inject(podsim.Fault.kill(0))
    with pytest.raises(jax.errors.JaxRuntimeError, match="UNAVAILABLE"):
        (x + 1).block_until_ready()
    assert fake_pod.last_failure.devices == [0]


@pytest.mark.parametrize(
    ("preset", "shape"),
    [
        ("tpu-v2-8", (2, 4)),
        ("tpu-v3-32", (4, 8)),
        ("tpu-v4-128", (16, 4)),
        ("tpu-v5e-16", (4, 4)),
        ("tpu-v5p-256", (8, 16)),
        ("tpu-v6e-8", (2, 4)),
        ("tpu-7x-128", (64, 2)),
        ("dgx-h100", (2, 4)),
    ],
)
def test_jax_orders_a_mesh_as_the_mesh_step_does(preset, shape):
    with podsim.FakePod(preset, shape_only=True) as pod:
        seen = [(device.id, device.device_kind) for device in jax.devices()]
        assert sorted(seen) == [(device.id, device.kind) for device in pod.topology.accelerators]
        ids = [device.id for device in mesh_utils.create_device_mesh(shape).flat]
        assert ids == pod.topology.mesh(shape).device_ids


@pytest.mark.parametrize(
    "machine", [{"preset": "tpu-v5e-8", "slices": 2}, {"preset": "dgx-h100", "hosts": 2}]
)
def test_slices_make_a_hybrid_mesh(machine):
    with podsim.FakePod(machine) as pod:
        devices = mesh_utils.create_hybrid_device_mesh((1, 8), (2, 1))
        assert [device.id for device in devices.flat] == pod.topology.mesh(
            (1, 8), dcn_shape=(2, 1)
        ).device_ids
        assert ones((32, 4)).sum() == 128


def test_the_real_backend_comes_back():
    with podsim.FakePod("tpu-v4-8"):
        assert jax.default_backend() == "tpu"
        with podsim.FakePod("dgx-h100"):
            assert jax.default_backend() == "gpu"
        assert jax.device_count() == 4
    assert jax.default_backend() == "cpu"
    assert podsim.current_pod() is None


@shape_only
def test_a_launch_takes_the_time_that_podsim_hlo_gives(fake_pod, tmp_path, podsim_command):
    x = ones((8192, 4096), jnp.bfloat16)
    jitted = jax.jit(gram)
    answer = podsim.simulate(jitted, x, topology=fake_pod.topology)
    assert time_of(fake_pod, lambda: jitted(x)) == pytest.approx(answer.time_ns, abs=1)
    assert (
        jitted.lower(x).compile().memory_analysis().peak_memory_in_bytes
        == answer.memory["peak_bytes"]
    )

    text = podsim.compiled_text(jitted, x)
    assert "f32[1024,4096]" not in text
    (tmp_path / "step.hlo").write_text(text)
    assert (
        f'"time_ns":{answer.time_ns},'
        in podsim_command("hlo", "step.hlo", "--topology", "tpu-v5p-16", "--json").out
    )


def test_simulating_one_function():
    x = jax.ShapeDtypeStruct((8192, 8192), jnp.bfloat16)
    answer = podsim.simulate(jax.jit(lambda x: x @ x), x, topology="tpu-v6e-1")
    assert answer.memory["fits"]
    assert 1e6 < answer.time_ns < 2e6


@pytest.mark.podsim("tpu-v5e-16", shape_only=True)
def test_the_order_of_the_mesh_matters(fake_pod):
    def shift(devices):
        sharding = rows(devices)
        x = ones((16, 4 * MIB), sharding=sharding)
        pairs = [(i, (i + 1) % 16) for i in range(16)]
        shifted = jax.shard_map(
            lambda x: jax.lax.ppermute(x, "x", pairs),
            mesh=sharding.mesh,
            out_specs=P("x"),
            in_specs=P("x"),
        )
        return time_of(fake_pod, lambda: jax.jit(shifted)(x))

    devices = sorted(jax.devices(), key=lambda device: device.id)
    snake = [devices[4 * y + (x if y % 2 == 0 else 3 - x)] for y in range(4) for x in range(4)]
    assert shift([devices[7 * i % 16] for i in range(16)]) > 1.5 * shift(snake)


@shape_only
def test_work_on_different_devices_overlaps(fake_pod):
    arrays = [
        jax.device_put(np.zeros((4096, 4096), np.float32), device) for device in jax.devices()
    ]
    alone = time_of(fake_pod, lambda: jax.jit(gram)(arrays[0]))
    assert time_of(fake_pod, lambda: [jax.jit(gram)(array) for array in arrays]) == pytest.approx(
        alone, abs=1
    )
    assert time_of(
        fake_pod, lambda: [jax.jit(gram)(arrays[0]) for _ in range(50)]
    ) == pytest.approx(50 * alone, abs=50)


@shape_only
def test_transfers_take_the_time_of_their_links(fake_pod):
    first, second = jax.devices()[:2]
    host = np.zeros(256 * MIB, np.uint8)
    links = fake_pod.topology.to_dict()["links"]
    ici = next(link["bandwidth"] for link in links if "kind" not in link)
    pcie = min(link["bandwidth"] for link in links if link.get("kind") == "pcie")
    assert time_of(fake_pod, lambda: jax.device_put(host, first)) == pytest.approx(
        1e9 * host.size / pcie, rel=0.3
    )
    array = jax.device_put(host, first)
    assert time_of(fake_pod, lambda: jax.device_put(array, second)) == pytest.approx(
        1e9 * host.size / ici, rel=0.3
    )
    assert time_of(fake_pod, lambda: np.asarray(array)) == pytest.approx(
        1e9 * host.size / pcie, rel=0.3
    )


def test_a_loop_is_timed_for_the_count_that_it_is_given(fake_pod):
    repeat = jax.jit(lambda x, count: jax.lax.fori_loop(0, count, lambda _, x: x @ x, x))
    x = jnp.eye(512)
    few, many = (time_of(fake_pod, lambda count=count: repeat(x, count)) for count in (10, 100))
    assert many == pytest.approx(10 * few, rel=0.2)
    assert not fake_pod.report().warnings


@shape_only
def test_a_loop_that_goes_by_large_values_is_named(fake_pod):
    jax.jit(lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: 2 * x, x))(
        ones((1024, 1024))
    )
    (warning,) = fake_pod.report().warnings
    assert "one turn" in warning
    assert "test_fake_pod.py" in warning


@shape_only
def test_memory_follows_arrays_and_donation(fake_pod):
    device = jax.devices()[3]
    x = ones((8, 16 * MIB))
    assert device.memory_stats()["bytes_in_use"] == 64 * MIB
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted()
    assert device.memory_stats()["peak_bytes_in_use"] == 64 * MIB
    z = y + 1
    assert device.memory_stats()["bytes_in_use"] == 128 * MIB
    del y, z
    assert device.memory_stats()["bytes_in_use"] == 0
    on_host = jax.device_put(ones((8, MIB)), rows().with_memory_kind("pinned_host"))
    assert on_host.sharding.memory_kind == "pinned_host"
    assert device.memory_stats()["bytes_in_use"] == 0


@pytest.mark.podsim("tpu-v5e-8", shape_only=True)
def test_what_does_not_fit_names_its_buffers_and_the_pod_goes_on(fake_pod):
    held = ones((8 * 65536, 40960))
    with pytest.raises(jax.errors.JaxRuntimeError) as raised:
        jax.jit(lambda x: jnp.sin(x))(held)
    message = str(raised.value)
    assert message.startswith("RESOURCE_EXHAUSTED: test_fake_pod.py:")
    assert "10 GiB in the output" in message
    assert "10 GiB in f32[65536,40960], a result of jit__lambda at test_fake_pod.py:" in message
    assert jax.jit(jnp.sin, donate_argnums=0)(held).block_until_ready().shape == (8 * 65536, 40960)


def test_a_gpu_has_jaxs_pool(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.5")
    with podsim.FakePod("dgx-h100") as pod:
        assert (
            jax.devices()[0].memory_stats()["bytes_limit"]
            == pod.topology.accelerators[0].memory // 2
        )


def test_a_failure_reaches_only_what_depends_on_it(fake_pod):
    lost, healthy = (jax.device_put(1.0, device) for device in jax.devices()[:2])
    fake_pod.inject(podsim.Fault.kill(0))
    moved = jax.device_put(lost + 1, jax.devices()[1])
    with pytest.raises(jax.errors.JaxRuntimeError, match="UNAVAILABLE"):
        float(moved * 2)
    assert healthy + 1 == 2


def test_a_device_that_comes_back_has_lost_its_arrays(fake_pod):
    before = ones(8).block_until_ready()
    fake_pod.inject(podsim.Fault.kill(2).lasting("1s"))
    fake_pod.sleep("2s")
    with pytest.raises(jax.errors.JaxRuntimeError, match="lost"):
        before.sum().block_until_ready()
    assert ones(8).sum() == 8


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (podsim.Fault.fail_allocation(0), "RESOURCE_EXHAUSTED"),
        (podsim.Fault.fail_copy(0), "INTERNAL"),
    ],
)
def test_other_faults(fake_pod, fault, code):
    fake_pod.inject(fault)
    with pytest.raises(jax.errors.JaxRuntimeError, match=code):
        jax.device_put(np.ones(3)).block_until_ready()
    assert jax.device_put(np.ones(3)).sum() == 3


@shape_only
def test_a_straggler_holds_a_collective_back(fake_pod):
    x = ones((65536, 4096))
    healthy = time_of(fake_pod, lambda: jax.jit(gram)(x))
    fake_pod.inject(podsim.Fault.slow(5, 10))
    assert time_of(fake_pod, lambda: jax.jit(gram)(x)) > 3 * healthy


def test_a_failure_that_nothing_waited_for_fails_the_pod():
    with (
        pytest.raises(podsim.Refusal, match="never waited"),
        podsim.FakePod("tpu-v4-8", faults=[{"kill": 1}]),
    ):
        ones(8)
    with (
        pytest.raises(podsim.Refusal, match="never fired"),
        podsim.FakePod("tpu-v4-8", faults=[{"kill": 1, "at": "1s"}]),
    ):
        ones(8)


@shape_only
@pytest.mark.parametrize(
    ("dtype", "placeholder"),
    [
        (jnp.float32, "nan"),
        (jnp.bfloat16, "nan"),
        (jnp.float8_e4m3fnuz, "nan"),
        (jnp.int32, "-2147483648"),
        (jnp.int4, "-8"),
        (jnp.uint8, "255"),
    ],
)
def test_a_value_that_was_never_computed_is_no_plausible_one(fake_pod, dtype, placeholder):
    read = np.asarray(ones((1024, 1024), dtype))
    assert {str(value) for value in read[:, -1]} == {placeholder}
    (place,) = fake_pod.report().placeholder_reads
    assert place.startswith("test_fake_pod.py:")


@shape_only
def test_counters_and_keys_stay_true_without_values(fake_pod):
    step = jax.jit(
        lambda weights, count, key: (2 * weights, count + 1, jax.random.fold_in(key, count))
    )
    state = ones((8192, 8192)), jnp.int32(0), jax.random.key(0)
    for _ in range(5):
        state = step(*state)
    assert int(state[1]) == 5
    assert jnp.arange(4.0).sum() == 6
    assert not fake_pod.report().placeholder_reads


def splash_attention(heads, length):
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    mask = splash.MultiHeadMask([splash.FullMask((length, length))] * heads)
    blocks = splash.BlockSizes(block_q=512, block_kv=512)
    return splash.make_splash_mha(mask, head_shards=1, q_seq_shards=1, block_sizes=blocks)


@shape_only
def test_splash_attention_runs_with_its_cost(fake_pod):
    x = jnp.ones((8, 4096, 128), jnp.bfloat16)
    kernel = jax.jit(splash_attention(8, 4096))
    kernel(x, x, x)
    peak = fake_pod.topology.to_dict()["devices"][2]["flops"]
    least = 1e9 * 4 * 8 * 4096 * 4096 * 128 / peak
    assert least < time_of(fake_pod, lambda: kernel(x, x, x)) < 3 * least
    assert "uncosted_ops" not in fake_pod.report()


def test_a_pallas_kernel_has_no_values(fake_pod):
    x = jnp.ones((1, 512, 128))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*Pallas"):
        splash_attention(1, 512)(x, x, x)


def test_analyses_and_serialisation(fake_pod):
    x = jnp.ones((256, 128))
    compiled = jax.jit(gram).lower(x).compile()
    assert compiled.cost_analysis()["flops"] == 2 * 256 * 128 * 128
    assert compiled.memory_analysis().argument_size_in_bytes == x.nbytes
    assert (
        serialize_executable.deserialize_and_load(
            *serialize_executable.serialize(compiled), execution_devices=jax.devices()[:1]
        )(x)[0, 0]
        == 256
    )


def test_donation_leaves_other_arrays_with_the_same_values_alone(fake_pod):
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)
    host = np.zeros((8, 1024), np.float32)
    first = increment(jax.device_put(host, rows()))
    twin = jax.device_put(first, rows(jax.devices()[::-1]))
    copy = jax.device_put(first, may_alias=False)
    assert increment(first).sum() == 2 * host.size
    assert (twin.sum(), copy.sum(), host.sum()) == (host.size, host.size, 0)


def test_a_host_array_may_change_after_it_is_put(fake_pod):
    host = np.zeros(64, np.float32)
    before = jax.device_put(host)
    host[-1] = 1
    assert (before.sum(), jax.device_put(host).sum()) == (0, 1)


def test_threads_share_a_pod(fake_pod):
    totals = {}

    def work(number):
        x = ones((8, 8)) * number
        for _ in range(20):
            x = x + x.mean() - number
        totals[number] = float(x.sum())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {number: 64.0 * number for number in range(4)}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"topology": "cpu-4"}, "TPUs or GPUs"),
        ({"topology": "tpu-v4-8", "faults": [{"flip_bit": 0}]}, "flip_bit"),
    ],
)
def test_what_a_pod_cannot_be_is_refused(keywords, words):
    with pytest.raises(podsim.Refusal, match=words):
        podsim.FakePod(**keywords)
