"""The libraries' settings for the length of a run, in this process or on a worker."""

from contextlib import ExitStack

import zarr
from threadpoolctl import threadpool_limits
from zarr.core import codec_pipeline

PIPELINE = "codec_pipeline.path"
USUAL, FUSED = (f"{codec_pipeline.__name__}.{kind}CodecPipeline" for kind in ("Batched", "Fused"))


def tune() -> ExitStack:
    """Closing the stack undoes them. Parallelism comes from tasks, so neither BLAS nor Zarr may add its own."""
    stack = ExitStack()
    stack.enter_context(threadpool_limits(1))
    # Zarr's usual pipeline changes threads several times for each chunk. Its releases for Python 3.11 have no other.
    if zarr.config.get(PIPELINE) == USUAL and hasattr(codec_pipeline, "FusedCodecPipeline"):
        stack.enter_context(zarr.config.set({PIPELINE: FUSED, "codec_pipeline.max_workers": 1}))
    return stack
