"""The paper's questions 1, 2, 5 and 6, on a sample: python studies/questions.py SOURCE OUT"""

import sys
from dataclasses import replace
from functools import partial

from minirain import FM, optim
from minirain.data import load
from minirain.experiments import Method, compare
from minirain.experiments.settings import SIZES, clipped_rmse, shrink
from minirain.experiments.variants import VARIANTS
from minirain.gathering import move_to_mean
from minirain.rain import copy_winner
from minirain.training import leader

EPOCHS, SIZE = 30, SIZES["small"]


def move_halfway(sub_models, number):
    """The weights go halfway to the winner's. Each optimizer keeps its own state."""
    if number == 0 or not all(sub.is_finite() for sub in sub_models):
        return copy_winner(sub_models, number)
    winner = leader(sub_models)
    for sub in sub_models:
        for own, best in zip(sub.parameters, sub_models[winner].parameters, strict=True):
            own.data += (best.data - own.data) / 2
    return winner


def main(source, out):
    data = shrink(load(source), SIZE.rows)
    fm = partial(FM, data.n_features, SIZE.dim)
    plain = Method(fm, optim.Adam, [0.0025, 0.005, 0.01], epochs=EPOCHS)
    names = "plain", "decay", "longer", "rain", "apart", "past-mean", "split"
    methods = {VARIANTS[name].label: VARIANTS[name].of(plain, EPOCHS) for name in names}
    methods["halfway to the winner"] = replace(plain, n_models=5, rain={"rule": move_halfway})

    plain = methods["no dropout: plain"] = replace(plain, model=partial(fm, dropout=0))
    for label, rule in (("winner", copy_winner), ("mean", move_to_mean)):
        settings = {"rule": rule, "same_batches": False}
        methods[f"no dropout: {label}, own batches"] = replace(plain, n_models=5, rain=settings)

    print(replace(SIZE, epochs=EPOCHS).describe(data))
    print(compare(methods, data, EPOCHS, SIZE.batch_size, metric=clipped_rmse(data), folder=out))


if __name__ == "__main__":
    main(*sys.argv[1:])
