"""Shows that models travel between machines.

    exchange_models.py write FOLDER     makes a stream, and saves each model and its answers
    exchange_models.py check FOLDER     on another machine: loads them, and also learns them anew

Equal files mean that a model travels in the other direction too.
"""

import sys
from pathlib import Path

import numpy as np

import edge_ht
from edge_ht import generators
from edge_ht.models import MODEL_TYPES, create

action, folder = sys.argv[1], Path(sys.argv[2])
if action == "write":
    X, y, _ = generators.random_tree(4000, classes=3, numeric=12)
    X[::7, 6] = X[::11, 1] = np.nan
    np.savez(folder / "rows.npz", X=X, y=y)
X, y = np.load(folder / "rows.npz").values()

for kind in MODEL_TYPES:
    small = {"n_trees": 4, "n_threads": 2} if "n_trees" in create(kind).get_params() else {}
    model = create(kind, nominal=list(range(5)), **small)
    model.partial_fit(X[:3500], y[:3500])
    saved, answers = folder / f"{kind}.eht", folder / f"{kind}.npy"
    if action == "write":
        model.save(saved)
        np.save(answers, model.predict_proba(X[3500:]))
    else:
        assert np.array_equal(edge_ht.load(saved).predict_proba(X[3500:]), np.load(answers)), kind
        assert model.to_bytes() == saved.read_bytes(), kind
print(f"{action}: {len(MODEL_TYPES)} models with the kernel {edge_ht.simd()}")
