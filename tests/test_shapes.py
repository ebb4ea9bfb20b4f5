"""Operations that rearrange a tile, against NumPy's."""

import numpy as np

import eft
import eft.language as tl


@eft.jit
def rearrange(x, out, FUNCTION: tl.constexpr, SHAPES: tl.constexpr):
    results = FUNCTION(tl.load(x + tl.arange(0, 64)).reshape(2, 4, 8))
    for result, shape in zip(results, SHAPES):
        tl.static_assert(result.shape == shape, f"{result.shape} where {shape} was wanted")
        tl.store(out + tl.arange(0, result.numel), tl.ravel(result))
        out += result.numel


X = np.arange(64, dtype=np.int32).reshape(2, 4, 8) * 3


def check(launch, function, wanted):
    out = np.zeros(sum(array.size for array in wanted), np.int32)
    launch(rearrange, (1,), X, out, function, tuple(array.shape for array in wanted))
    for k, (got, array) in enumerate(zip(np.split(out, np.cumsum([array.size for array in wanted])), wanted)):
        assert np.array_equal(got, array.ravel()), f"result {k}"


def test_reshapes_and_new_axes(launch):
    @eft.jit
    def function(x):
        total = tl.sum(x)
        return (
            *(tl.reshape(x, (16, 4)), x.reshape([1, 64]), tl.view(x, 8, 8), x.reshape(64, can_reorder=True)),
            *(x[None], x[:, None], x[:, :, :, None], x[..., None, :], x[None, ..., None]),
            *(tl.expand_dims(x, -1), x.expand_dims((0, 2)), total[None], total[None, None].item(), total[:, None]),
        )

    total = X.sum()
    wanted = [X.reshape(16, 4), X.reshape(1, 64), X.reshape(8, 8), X.ravel()]
    wanted += [X[None], X[:, None], X[:, :, :, None], X[..., None, :], X[None, ..., None]]
    wanted += [X[..., None], np.expand_dims(X, (0, 2)), total[None], total, total[None]]
    check(launch, function, wanted)


def test_permutations_and_flips(launch):
    @eft.jit
    def function(x):
        return (
            *(tl.trans(x), x.reshape(4, 16).T, tl.trans(x, 2, 0, 1), x.permute((1, 0, 2)), tl.permute(x, -1, 1, 0)),
            *(tl.flip(x, 0), x.flip(1), tl.flip(x), tl.flip(x.trans(), 1).reshape(16, 4).T),
        )

    wanted = [X.swapaxes(1, 2), X.reshape(4, 16).T, X.transpose(2, 0, 1), X.transpose(1, 0, 2), X.T]
    wanted += [X[::-1], X[:, ::-1], X[..., ::-1], X.swapaxes(1, 2)[:, ::-1].reshape(16, 4).T]
    check(launch, function, wanted)


def test_broadcasts_and_new_tiles(launch):
    @eft.jit
    def function(x):
        column, row = tl.arange(4, 8)[:, None], tl.arange(0, 8)
        size = 2 * x.shape[0]
        return (
            *(x + column, column * row, *tl.broadcast(column, row), column.broadcast_to(2, 4, 2)),
            *(tl.where(row < 3, column, x), tl.zeros_like(x), tl.full((size, 1), tl.max(x), tl.int32)),
            *(tl.zeros([], tl.int32), tl.arange(5, 6), tl.broadcast_to(7, (2,))),
        )

    column, row = np.arange(4, 8)[:, None], np.arange(8)
    wanted = [X + column, column * row, *np.broadcast_arrays(column, row), np.broadcast_to(column, (2, 4, 2))]
    wanted += [np.where(row < 3, column, X), X * 0, np.full((4, 1), X.max())]
    wanted += [np.array(0), np.array([5]), np.array([7, 7])]
    check(launch, function, wanted)


def test_joins_and_splits(launch):
    @eft.jit
    def function(x):
        flat, pair = x.ravel(), tl.join(tl.min(x), tl.max(x))
        return (
            *(tl.join(x, -x), pair, tl.join(x, tl.arange(0, 8)), *tl.split(x.reshape(8, 4, 2)), *pair.split()),
            *(tl.interleave(x, -x), tl.cat(flat, -flat, can_reorder=True), tl.cat(x, -x, dim=1)),
        )

    pairs, flat = X.reshape(8, 4, 2), X.ravel()
    wanted = [np.stack([X, -X], -1), np.array([0, X.max()]), np.stack(np.broadcast_arrays(X, np.arange(8)), -1)]
    wanted += [pairs[..., 0], pairs[..., 1], X.min(), X.max(), np.stack([X, -X], -1).reshape(2, 4, 16)]
    wanted += [np.concatenate([flat, -flat]), np.concatenate([X, -X], 1)]
    check(launch, function, wanted)


def test_accesses_broadcast_their_operands(launch):
    @eft.jit
    def kernel(x, out):
        row, column = tl.arange(0, 4)[:, None], tl.arange(0, 8)
        loaded = tl.load(x + column, mask=row < 2, other=-row)
        tl.store(out + row * 8 + column, loaded, mask=column != 1)
        (out + 32 + row * 8 + column).store(row)

    out = np.full((2, 4, 8), 99, np.int32)
    launch(kernel, (1,), X, out)
    row, column = np.arange(4)[:, None], np.arange(8)
    assert np.array_equal(out[0], np.where(column != 1, np.where(row < 2, X[0, 0], -row), 99))
    assert np.array_equal(out[1], np.broadcast_to(row, (4, 8)))
