"""Random surfaces that look like land."""

import numpy as np

from ..arrays import Floats


def fractal_noise(random: np.random.Generator, shape: tuple[int, int], length: float) -> Floats:
    """A field of mean 0 and variance 1, with features about `length` cells across and fainter detail at every scale."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    field = np.fft.irfft2(np.fft.rfft2(random.standard_normal(shape)) / (1 + (4 * length * frequency) ** 2), shape)
    return (field - field.mean()) / field.std()
