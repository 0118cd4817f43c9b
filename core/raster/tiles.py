"""The tile loop behind every raster algorithm."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property

from .. import files, job
from ..arrays import Array, Flags, Floats
from .grid import Grid, Window
from .journal import Journal
from .stack import Stack
from .writing import RasterFile, Writer


@dataclass(frozen=True)
class Tile:
    """A piece of a stack. `window`, `grid`, `values` and `inside` all include the halo.

    Whatever the tile function adds to `counts` is summed over the map.
    """

    stack: Stack
    window: Window
    halo: int
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def grid(self) -> Grid:
        return self.stack.grid.part(self.window)

    @cached_property
    def values(self) -> Floats:
        """(bands, height, width), NaN for nodata and beyond the rasters' edges."""
        return self.stack.read(self.window)

    @cached_property
    def inside(self) -> Flags:
        return self.stack.inside(self.window)


# One (bands, height, width) array for each output file, with or without the halo, NaN for nodata.
TileFunction = Callable[[Tile], Sequence[Array]]


@dataclass(frozen=True)
class TileTask:
    """Everything a thread, or a worker on another machine, needs to make any tile."""

    function: TileFunction
    stack: Stack
    halo: int

    def __call__(self, window: Window) -> tuple[list[Array], Counter[str]]:
        tile = Tile(self.stack, window.grown(self.halo), self.halo)
        inner = (slice(None), *window.slices(tile.window))
        arrays = [array if array.shape[1] == window.height else array[inner] for array in self.function(tile)]
        return arrays, tile.counts


def map_tiles(
    function: TileFunction,
    stack: Stack,
    outputs: Sequence[RasterFile],
    halo: int = 0,
    executor: Executor | None = None,
    journal: Journal | None = None,
) -> Counter[str]:
    """Run `function` on every tile, write its results, and return the summed counts.

    Memory does not grow with the map. The files appear only on success. Tiles found in `journal` are not made again.
    """
    stack.grid.check_size()
    windows = stack.tiles(halo, sum(len(output.bands) for output in outputs))
    finished = {window for window in windows if journal and journal.has(window)}
    if finished:
        job.log(f"Carrying on: {len(finished):,} of {len(windows):,} tiles were finished by an earlier run.")
    counts: Counter[str] = Counter()
    with files.transaction(), ExitStack() as cleanup:
        writers = [cleanup.enter_context(closing(Writer(output, stack.grid))) for output in outputs]
        remaining = [window for window in windows if window not in finished]
        made = cleanup.enter_context(closing(job.parallel_map(TileTask(function, stack, halo), remaining, executor)))
        for window in windows:
            arrays, tile_counts = journal.load(window) if journal and window in finished else next(made)
            if journal and window not in finished:
                journal.save(window, arrays, tile_counts)
            for writer, array in zip(writers, arrays, strict=True):
                writer.write(window, array)
            counts.update(tile_counts)
        for writer in writers:
            writer.finish()
    return counts
