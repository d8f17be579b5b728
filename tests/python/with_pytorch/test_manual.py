def test_the_commands(check_sessions):
    check_sessions("pytorch.md")


def test_the_python(check_python):
    assert (
        check_python("pytorch.md", "import podsim, pytest, torch, torch.distributed as dist") == 4
    )
