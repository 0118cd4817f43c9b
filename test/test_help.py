import re

from soilmap.provider import algorithm_classes


def test_help_calls_other_algorithms_by_their_titles(qgis_app):
    kinds = list(algorithm_classes())
    text = " ".join(" ".join([kind.__doc__, *(each.help for each in kind.inputs)]) for kind in kinds)
    quoted = set(re.findall(r"(?<!\w)'([A-Z][a-z]+(?: [\w-]+)+)'", " ".join(text.split())))
    assert "Automatic map" in quoted
    assert quoted <= {kind.title for kind in kinds}
