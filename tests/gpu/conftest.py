import pytest


@pytest.fixture(params=["sim-sm_90a", "cuda"])
def hopper(request, tritonc):
    """Runs a kernel with `--explain`. On the simulator it has so many multiprocessors."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")

    def run(source, arguments, grid, *options, sm_count=2):
        machine = ["--target", "sm_90a"] if request.param == "cuda" else ["--sm-count", sm_count]
        stats = request.param != "cuda"
        return tritonc.run(source, arguments, grid, request.param, [*machine, "--explain", *options], stats=stats)

    return run
