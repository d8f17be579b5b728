def test_the_commands(check_sessions):
    check_sessions("jax.md")
