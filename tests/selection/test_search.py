import numpy as np

import polyomic as po
from tests.selection.helpers import make_classification_data


def test_genetic_algorithm_best_fitness_never_decreases():
    fitness = po.GeneticAlgorithm(10).fit(*make_classification_data()).fitness_

    assert (np.diff(fitness) >= 0).all()
    assert fitness[-1] > fitness[0]
