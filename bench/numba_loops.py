"""The element-wise workloads whose types Numba has, as parallel loops. Each takes a case's inputs and its output."""

from numba import njit, prange


@njit(parallel=True)
def add(x, y, out):
    for i in prange(out.size):
        out[i] = x[i] + y[i]


@njit(parallel=True)
def add_row(a, bias, out):
    for r in prange(out.shape[0]):
        for c in range(out.shape[1]):
            out[r, c] = a[r, c] + bias[c]


@njit(parallel=True)
def stencil(x, out):
    for r in prange(out.shape[0]):
        for c in range(out.shape[1]):
            centre = x[r + 1, c + 1] + x[r + 1, c + 1]
            out[r, c] = x[r + 1, c] + x[r + 1, c + 2] + x[r, c + 1] + x[r + 2, c + 1] - (centre + centre)


LOOPS = {
    "vector_add": add,
    "one_element_a_program": add,
    "matrix_add_odd_width": add_row,
    "five_point_stencil": stencil,
}
