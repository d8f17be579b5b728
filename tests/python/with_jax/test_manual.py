def test_the_commands(check_sessions):
    check_sessions("jax.md")


def test_the_python(check_python):
    imports = "import jax, jax.numpy as jnp, numpy as np, podsim, pytest"
    assert check_python("python.md", imports) == 4
