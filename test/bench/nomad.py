"""Fits a peer for nomad.mjs: `nomad.py surprise|libmf FILE RANK EPOCHS [THREADS FOLDER_OF_LIBMF]`."""
import gc
import sys
import time

import numpy

peer, path = sys.argv[1:3]
rank, epochs = map(int, sys.argv[3:5])
ratings = numpy.loadtxt(path, delimiter=",", dtype=numpy.float32)


def surprise():
    from surprise import SVD, Trainset

    # Its own reader takes a minute. SVD needs only each user's ratings, which lie together, and ids are numbers already.
    gc.disable()
    users, items = ratings[:, 0].astype(int), ratings[:, 1].astype(int)
    pairs = list(zip(items.tolist(), ratings[:, 2].tolist()))
    ends = numpy.cumsum(numpy.bincount(users)).tolist()
    by_user = {user: pairs[start:end] for user, (start, end) in enumerate(zip([0, *ends], ends))}
    trainset = Trainset(by_user, {}, len(ends), int(items.max()) + 1, len(pairs), (0.5, 5), {}, {})
    trainset._global_mean = float(ratings[:, 2].mean(dtype=float))

    def seconds(count):
        began = time.perf_counter()
        SVD(n_factors=rank, n_epochs=count).fit(trainset)
        return time.perf_counter() - began

    setting_up = seconds(0)
    print("seconds", seconds(epochs) - setting_up)


def libmf():
    sys.path.insert(0, sys.argv[6])
    from libmf import mf

    # It prints a line as each epoch ends.
    mf.MF(k=rank, nr_iters=epochs, nr_threads=int(sys.argv[5])).fit(ratings)


{"surprise": surprise, "libmf": libmf}[peer]()
