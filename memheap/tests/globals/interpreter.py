"""Loads the library named by the argument, moves the interpreter's own globals, and forks."""

import ctypes
import os
import sys

library = ctypes.CDLL(sys.argv[1])
file = os.memfd_create("globals")
os.ftruncate(file, 1 << 30)
assert library.globals_move(file, ctypes.c_uint64(0)) == 0
assert os.fstat(file).st_blocks > 0

for status in range(5):
    child = os.fork()
    total = sum(len(str(number)) for number in range(10000))
    if child == 0:
        os._exit(status if total == 38890 else 99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status
