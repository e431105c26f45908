"""Fits LIBMF for nomad.mjs: `nomad.py FILE RANK EPOCHS THREADS FOLDER_OF_LIBMF`."""
import sys

import numpy

path, folder = sys.argv[1], sys.argv[5]
rank, epochs, threads = map(int, sys.argv[2:5])

sys.path.insert(0, folder)
from libmf import mf

ratings = numpy.loadtxt(path, delimiter=",", dtype=numpy.float32)
# It prints a line as each epoch ends.
mf.MF(k=rank, nr_iters=epochs, nr_threads=threads).fit(ratings)
