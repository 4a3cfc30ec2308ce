"""A rough solution of step = change + slopes @ step, for a sparse matrix of slopes whose rows sum to less than 1."""

import numpy as np

from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import inline

WORK_ROWS = 6


@inline
def newton_step(
    row_starts: Ints,
    columns: Ints,
    slopes: Floats,
    change: Floats,
    step: Floats,
    work: Floats,
    iterations: int,
    tolerance: float,
) -> None:
    """Set `step` by BiCGSTAB, preconditioned by symmetric Gauss-Seidel. It overwrites `change` and `slopes`.

    Vectors have one entry more than there are rows, which stays 0. `work` holds `WORK_ROWS` of them.
    """
    size = len(step) - 1
    residual, shadow, direction, image, second_image, x = work[0], work[1], work[2], work[3], work[4], work[5]
    for row in range(size):
        # A row's slope on itself is divided out, which saves the sweeps that would sum it.
        rest = 1.0
        for i in range(row_starts[row], row_starts[row + 1]):
            if columns[i] == row:
                rest -= slopes[i]
                slopes[i] = 0.0
        if rest < 1:
            change[row] /= rest
            for i in range(row_starts[row], row_starts[row + 1]):
                slopes[i] /= rest
        step[row] = x[row] = 0.0
    _gauss_seidel(row_starts, columns, slopes, change, np.float64(1), x, residual)
    rho, least = 0.0, np.inf
    for row in range(size):
        direction[row] = shadow[row] = residual[row]
        rho += residual[row] * residual[row]
    for iteration in range(iterations + 1):
        largest = 0.0
        for row in range(size):
            largest = max(largest, abs(residual[row]))
        if not abs(rho) < np.inf:
            break
        # The residual does not fall steadily, so the best iterate is kept. Adding its residual is one more sweep.
        if largest < least or iteration == 1:
            least = largest
            for row in range(size):
                step[row] = x[row] + residual[row]
        if largest <= tolerance or iteration == iterations:
            break
        _gauss_seidel(row_starts, columns, slopes, change, np.float64(0), direction, image)
        overlap = 0.0
        for row in range(size):
            image[row] = direction[row] - image[row]
            overlap += shadow[row] * image[row]
        alpha = rho / overlap
        for row in range(size):
            residual[row] -= alpha * image[row]
        _gauss_seidel(row_starts, columns, slopes, change, np.float64(0), residual, second_image)
        cross = square = 0.0
        for row in range(size):
            second_image[row] = residual[row] - second_image[row]
            cross += second_image[row] * residual[row]
            square += second_image[row] * second_image[row]
        omega = cross / square if square > 0 else 1.0
        next_rho = 0.0
        for row in range(size):
            x[row] += alpha * direction[row] + omega * residual[row]
            residual[row] -= omega * second_image[row]
            next_rho += shadow[row] * residual[row]
        beta = next_rho / rho * alpha / omega
        rho = next_rho
        for row in range(size):
            direction[row] = residual[row] + beta * (direction[row] - omega * image[row])


@inline
def _gauss_seidel(
    row_starts: Ints,
    columns: Ints,
    slopes: Floats,
    change: Floats,
    weight: float,
    start: Floats,
    result: Floats,
) -> None:
    """One sweep there and back of x = weight * change + slopes @ x, from `start`."""
    size = len(start) - 1
    for row in range(size):
        result[row] = start[row]
    for position in range(2 * size):
        place = np.uint64(max(size - 1 - position, position - size))
        value = weight * change[place]
        for i in range(row_starts[place], row_starts[place + np.uint64(1)]):
            value += slopes[i] * result[columns[i]]
        result[place] = value
