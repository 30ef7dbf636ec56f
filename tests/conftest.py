"""One thread for each test process and its children: the networks are small, and xdist already fills the cores."""

import os

# torch and BLAS read these when they are first imported, which is after this file.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="agg")  # no windows
