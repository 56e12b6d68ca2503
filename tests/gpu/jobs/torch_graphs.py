"""What the PyTorch jobs with graphs share."""

import torch

# Like the scratch buffer of a kernel library. At 4 MiB it shares no segment with the small tensors.
workspace = {}
WORKSPACE_FLOATS = 1 << 20


def capture(step, stream, warm_ups=1, **options):
    """Returns the graph, its result, and the warm-up's results, which outlived the capture."""
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        warm_up = [step() for _ in range(warm_ups)]
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, **options):
        result = step()
    return graph, result, warm_up


def watch_replays():
    """Returns a list that grows with each replay, for jobs whose graphs PyTorch itself owns."""
    replays = []
    replay = torch.cuda.CUDAGraph.replay

    def watched(graph):
        replays.append(id(graph))
        replay(graph)

    torch.cuda.CUDAGraph.replay = watched
    return replays


def reserve_workspace(times=1):
    workspace["scratch"] = torch.empty(times * WORKSPACE_FLOATS, device="cuda")


def halve_in_workspace(values: torch.Tensor) -> torch.Tensor:
    scratch = workspace["scratch"][: values.numel()].view(values.shape)
    torch.mul(values, 2, out=scratch)
    return scratch * 0.25


def opaque_halve():
    """halve_in_workspace as a custom operator, whose workspace torch.compile cannot see."""
    operator = torch.library.custom_op("jobs::halve", halve_in_workspace, mutates_args=())
    operator.register_fake(lambda values: values.new_empty(values.shape))
    return operator
