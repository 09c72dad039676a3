"""What a column's name says about its role, whatever its letter case and punctuation."""

import re

from treevote.phrases import words

_ID = {"id", "ids", "idx", "index", "barcode", "barcodes", "uuid", "uid", "cellid", "rowname", "rownames", "unnamed"}
_INDEX = {"idx", "index"}
_ROW_NUMBER = {"idx", "index", "no", "nr", "row", "row id", "row number", "rowid", "unnamed"}
_THING = {
    *("accession", "cell", "cells", "code", "date", "datetime", "doc", "document", "file", "filename", "gene", "genes"),
    *("image", "item", "key", "name", "names", "no", "node", "nr", "obj", "object", "objects", "obs", "observation"),
    *("patient", "point", "record", "row", "sample", "samples", "segment", "subject", "time", "timestamp"),
}
_TIME = {"date", "datetime", "epoch", "millis", "time", "timestamp", "ts", "year", "zeit"}
_GENERIC_LABEL = {"cluster", "clusters", "label", "labels", "group", "groups", "consensus"}
_CLUSTERING = re.compile(
    r"clust|label|kmeans|k means|medoid|dbscan|leiden|louvain|partition|communit|modularity"
    r"|\b(consensus|gmm|ward|spectral|agglomerative|hierarchical|birch|optics|pam|res|k)\b"
)
# These name a clustering in one table, and in the next a fact such as `age_group` or `sample_type`.
_CATEGORY = re.compile(r"cell ?type|annotation|assignment|\b(groups?|module|topic|type|subtype)\b| class$")
_VOTER = {
    *("algorithm", "annotator", "clusterer", "coder", "judge", "labeler", "labeller", "method", "model", "rater"),
    *("reviewer", "run", "voter", "worker", "workerid"),
}
_VOTER_OR_OBJECT = {"clustering", "host", "node", "sensor", "source", "user"}
_TASK = {"example", "hit", "instance", "question", "task", "unit"}
_REFERENCE = re.compile(
    r"(true|real|actual|gold|reference) (class|label|cluster)(es|s)?|class(es)?|(ground ?)?truth"
    r"|target|reference|gt|y true|species"
)
_ASIDE = {
    *("comment", "comments", "confidence", "description", "distance", "membership", "note", "notes", "prob"),
    *("probabilities", "probability", "remark", "remarks", "score", "silhouette"),
}
_MEASUREMENT = {
    *("age", "amount", "count", "counts", "depth", "duration", "height", "humidity", "income", "length", "population"),
    *("pressure", "price", "quantity", "size", "speed", "temp", "temperature", "total", "weight", "width", "year"),
    *("degree", "indegree", "outdegree", "eccentricity", "triangles"),
}


def says_id(name: str) -> bool:
    """Whether a name marks its column as ids. `cluster_id`, `heat_index` and `id_2`, which may be a node, do not."""
    said = words(name)
    ends = _ID & {*said[:1], *said[-1:]}
    is_index = bool(ends) and set(said) <= {*_ID, *_THING, *_TASK, "frame"}
    numbered = name[-1:].isdigit() and said != ["unnamed"]
    return (is_index or bool(ends - _INDEX)) and not numbered and not says_labels(name) and said[0] != "class"


def may_say_id(name: str) -> bool:
    return says_id(name) or (bool(_THING & set(words(name)[-1:])) and not name[-1].isdigit() and not says_labels(name))


def says_row_number(name: str) -> bool:
    return " ".join(words(name)) in _ROW_NUMBER and (not name[-1].isdigit() or name.startswith("Unnamed"))


def says_time(name: str) -> bool:
    """Whether the name plainly speaks of time, which marks its row as a log's header."""
    return not _TIME.isdisjoint(words(name))


def says_object(name: str) -> bool:
    return may_say_id(name) or bool(_TASK & set(words(name)))


def says_node(name: str) -> int:
    """How surely it names who gave a label: 2 for `annotator_id`, 1 for `user`, which may be an object too, or 0."""
    said = [word for word in words(name) if word not in ("id", "name")]
    if len(said) != 1 or name[-1].isdigit():
        return 0
    return 2 * (said[0] in _VOTER) + (said[0] in _VOTER_OR_OBJECT)


def says_clustering(name: str) -> bool:
    return _CLUSTERING.search(" ".join(words(name))) is not None


def says_labels(name: str) -> bool:
    return says_clustering(name) or _CATEGORY.search(" ".join(words(name))) is not None


def says_the_labels(name: str) -> bool:
    """Whether it is a name such as `cluster`, which suggests that the table has no other clustering."""
    said = set(words(name)) - {"id"}
    return len(said) == 1 and said <= _GENERIC_LABEL and not name[-1].isdigit()


def says_reference(name: str) -> bool:
    return _REFERENCE.fullmatch(" ".join(words(name))) is not None and not name[-1].isdigit()


def says_aside(name: str) -> bool:
    """Whether it names a column that comments on a label, such as `confidence` or `remarks`."""
    return bool(_ASIDE & set(words(name)[-1:]))


def says_measurement(name: str) -> bool:
    said = words(name)
    return bool(_MEASUREMENT & set(said[-1:])) or (bool(_MEASUREMENT & set(said[:1])) and not says_labels(name))


def is_familiar(name: str) -> bool:
    return may_say_id(name) or says_labels(name) or says_reference(name)
