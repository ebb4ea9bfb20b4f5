# modules: language
"""Sorting, by bitonic networks. Keys are integers in ascending order, so a step is a minimum and a maximum, and NaN has
a place: above every number."""

import eft.language as tl


def _sign_to_order(bits):
    """Its own inverse."""
    return bits ^ ((bits >> (bits.dtype.primitive_bitwidth - 1)) & bits.dtype.get_int_max_value())


def _to_keys(x, descending):
    if x.dtype.is_floating():
        bits = x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)
        x = tl.where(x != x, bits.dtype.get_int_max_value(), _sign_to_order(bits))
    return ~x if descending else x


def _from_keys(keys, dtype, descending):
    keys = ~keys if descending else keys
    return _sign_to_order(keys).to(dtype, bitcast=True) if dtype.is_floating() else keys


def _swap_with_last(x, dim):
    rank = len(x.shape)
    axis = -1 if dim is None else dim
    if not -rank <= axis < rank:
        raise ValueError(f"a tile of shape {x.shape} has no axis {axis}")
    axis %= rank
    return x.permute([rank - 1 if d == axis else axis if d == rank - 1 else d for d in range(rank)])


def _halvings(n):
    """n / 2, n / 4 and so on, down to 1."""
    return (n // 2,) + _halvings(n // 2) if n > 1 else ()


def _in_pairs(keys, run):
    return keys.reshape(keys.shape[:-1] + (keys.shape[-1] // (2 * run), 2, run))


def _merge_runs(keys, run):
    """Sorts each bitonic run, up and down in turn, so that pairs of runs are bitonic again."""
    place = tl.arange(0, keys.shape[-1])
    for stride in _halvings(run):
        partners = _in_pairs(keys, stride).flip(-2).reshape(keys.shape)
        takes_greater = ((place & stride) != 0) != ((place & run) != 0)
        keys = tl.where(takes_greater, tl._max(keys, partners), tl._min(keys, partners))
    return keys


def _least(x, count, dim, descending):
    x = _swap_with_last(x, dim)
    keys = _to_keys(x, descending)
    keys = tl._filled(keys, -1, keys.dtype.get_int_max_value())
    run = 1
    for half in reversed(_halvings(keys.shape[-1])):
        if half < (count or x.shape[-1]):
            run = 2 * half
        else:
            lesser = tl.reduce(_in_pairs(keys, run), -2, tl._min)
            keys = lesser.reshape(keys.shape[:-1] + (keys.shape[-1] // 2,))
        keys = _merge_runs(keys, run)
    return _swap_with_last(_from_keys(tl._first(keys, -1, count or x.shape[-1]), x.dtype, descending), dim)


def sort(x, dim=None, descending=False):
    return _least(x, None, dim, descending)


def topk(x, k, dim=None, descending=True):
    """As in Triton, the type is that of tl.max unless every element is kept."""
    length = _swap_with_last(x, dim).shape[-1]
    if not 1 <= k <= length:
        raise ValueError(f"tl.topk needs a k from 1 to {length}, not {k}")
    return _least(tl._comparable(x) if k < length else x, int(k), dim, descending)


def bitonic_merge(x, dim=None, descending=False):
    keys = _to_keys(_swap_with_last(x, dim), descending)
    length = keys.shape[-1]
    if length & (length - 1):
        return sort(x, dim, descending)
    return _swap_with_last(_from_keys(_merge_runs(keys, length), x.dtype, descending), dim)
