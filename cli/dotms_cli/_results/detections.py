"""The boxes that a DetectionPostProcess node found."""

from typing import Any, TypeAlias

import numpy as np

from dotms_cli._results.labels import Labels, class_count, identify, require_fit
from dotms_cli._results.run import Run
from dotms_cli._tensors import Array
from dotms_cli._terminal import Column, counted, print_heading, print_table

Detection: TypeAlias = dict[str, Any]
"""Class, perhaps label, score, `box` in fractions of the input and, given an image file, `pixels` in that."""

SIDES = ("left", "top", "right", "bottom")
_KEEPING_VALUES = ("QuantDTypeCast", "Cast", "Reshape")


def find_detections(run: Run, labels: Labels, min_score: float | None) -> list[Detection] | None:
    """None unless the run's outputs include the four of such a node."""
    has_count = any(output.size == 1 for output in run.outputs)  # Spares most models a search of their nodes.
    if len(run.outputs) < 4 or not has_count or not (found := _detector_outputs(run)):
        return None
    names, classes = found
    if class_count(labels) == classes + 1:  # Label files count the background, and the node does not.
        labels = {index - 1: name for index, name in labels.items() if index}
    require_fit(labels, [classes])
    boxes, indices, scores, count = (run.real_values(name, run.outputs[name]).ravel() for name in names)
    filled = slice(round(count.item()))
    detections = []
    for box, index, score in zip(boxes.reshape(-1, 4)[filled], indices[filled], scores[filled], strict=True):
        if min_score is None or score >= min_score:
            corners = box[[1, 0, 3, 2]].astype(np.float64)
            detection = identify(round(index.item()), labels) | {"score": score.item(), "box": _by_side(corners)}
            detections.append(detection | ({"pixels": _by_side(run.photo.locate(corners))} if run.photo else {}))
    return detections


def print_detections(detections: list[Detection]) -> None:
    if not detections:
        print_heading("No detections")
        return
    key, digits, unit = ("pixels", 0, "the image's pixels") if "pixels" in detections[0] else ("box", 3, "fractions")
    print_heading(f"{counted(len(detections), 'detection')}, with boxes in {unit}")
    figures = [Column(title, right_aligned=True) for title in ("score", *SIDES)]
    rows = (
        (d["class"], d.get("label", ""), f"{d['score']:.4f}", *(f"{d[key][side]:.{digits}f}" for side in SIDES))
        for d in detections
    )
    print_table([Column("class", right_aligned=True), Column("label"), *figures], rows)


def _by_side(corners: Array) -> dict[str, float]:
    return dict(zip(SIDES, corners.tolist(), strict=True))


def _detector_outputs(run: Run) -> tuple[list[str], int] | None:
    """The names under which the run gives boxes, classes, scores and their count; and the number of classes."""
    nodes = run.reader.model.nodes
    given = [name for name, _ in run.outputs.items()]
    for detector in (node for node in nodes if node.op == "DetectionPostProcess"):
        roles = {tensor: role for role, tensor in enumerate(detector.outputs)}
        for node in nodes:
            if node.op in _KEEPING_VALUES and node.inputs[0] in roles:
                roles[node.outputs[0]] = roles[node.inputs[0]]
        names = {role: tensor.name for tensor, role in roles.items() if given.count(tensor.name) == 1}
        if len(names) == 4:
            return [names[role] for role in range(4)], detector.attributes["num_classes"]
    return None
