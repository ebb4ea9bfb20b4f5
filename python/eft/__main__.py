"""`python -m eft` takes what `python` takes, and runs it with Eft answering `import triton`."""

from ._run import main

main()
