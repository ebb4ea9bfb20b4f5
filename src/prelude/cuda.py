# modules: language.extra.cuda
"""What only NVIDIA's back end has in Triton."""

import eft.language as tl


def globaltimer():
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), tl.int64, False, 1)


def smid():
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), tl.int32, True, 1)


def gdc_wait():
    """A kernel starts only when the one before it has ended, so there is nothing to wait for."""


def gdc_launch_dependents():
    pass


def convert_custom_float8_sm80(arg, dst_ty, fp_downcast_rounding=None):
    return arg.to(dst_ty, fp_downcast_rounding)


def convert_custom_float8_sm70(arg, dst_ty, fp_downcast_rounding=None):
    return arg.to(dst_ty, fp_downcast_rounding)
