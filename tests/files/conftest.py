from dataclasses import replace

import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import read_ensemble
from treevote.files.truth import read_truth


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given."""

    def save(content, name="labels.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def load(save):
    """Read paths, or contents to be saved as n0.csv, n1.csv and so on."""

    def load(*files, **reading):
        paths = [save(file, f"n{n}.csv") if isinstance(file, str | bytes) else file for n, file in enumerate(files)]
        inputs = read_ensemble(paths, options := ReadOptions(**reading))
        ensemble, truth = inputs.ensemble, inputs.truth
        if options.truth and truth is None:
            option = "consensus" if options.is_consensus else "truth"
            truth = read_truth(
                options.truth, ensemble.ids, ensemble.n_objects, inputs=paths, reading=options, option=option
            )
        return replace(inputs, truth=truth, notes=list(map(str, inputs.notes)))

    return load


@pytest.fixture
def groups(load):
    """Each clustering as its clusters: sorted strings of space-separated ids, or of positions."""

    def groups(*files, **reading):
        ensemble = load(*files, **reading).ensemble
        ids = ensemble.ids.texts() if ensemble.ids else list(map(str, range(ensemble.n_objects)))
        return [
            sorted(
                " ".join(sorted(name for name, own in zip(ids, each.labels, strict=True) if own == label))
                for label in range(1, each.n_clusters + 1)
            )
            for each in ensemble.clusterings
        ]

    return groups


@pytest.fixture
def refusal(load):
    def refusal(*files, **reading):
        with pytest.raises(InputError) as caught:
            load(*files, **reading)
        return str(caught.value)

    return refusal
