"""Puts the nodes for columns and for answers around a traced graph."""

from pathlib import Path

import onnx

from trainkit.workflows.export.output import Description
from trainkit.workflows.export.raw.answers import Heads, add_answers
from trainkit.workflows.export.raw.columns import encode_columns
from trainkit.workflows.export.raw.nodes import INNER, Nodes


def wrap(file: Path, traced: Description, heads: Heads, table: list[tuple[str, str]]) -> Description:
    """Rewrites the file, and gives its new inputs and outputs. `table` has each column's name and kind, if any."""
    model, before, after = onnx.load(file, load_external_data=False), Nodes("before"), Nodes("after")
    graph = model.graph
    onnx.compose.add_prefix_graph(graph, INNER, inplace=True)
    answers = add_answers(after, heads, traced["outputs"])
    if table:
        taken = {answer["name"] for answer in answers}
        names = {column: f"input_{column}" if column in taken else column for column, _ in table}
        encode_columns(before, traced["encoding"], names)
        about = {names[column]: {"column": column, "kind": kind} for column, kind in table}
        inputs = [_described(end) | about[end.name] for end in before.ends]
    else:
        inputs = traced["inputs"]
        for end, described in zip(graph.input, inputs, strict=True):
            before("Identity", described["name"], name=end.name)
            before.ends.append(onnx.helper.make_value_info(described["name"], end.type))
    nodes = [*before.nodes, *graph.node, *after.nodes]
    graph.CopyFrom(onnx.helper.make_graph(nodes, "model", before.ends, after.ends, graph.initializer))
    onnx.save(model, file)
    outputs = [_described(end) | answer for end, answer in zip(after.ends, answers, strict=True)]
    return {"inputs": inputs, "outputs": outputs}


def _described(end: onnx.ValueInfoProto) -> Description:
    tensor = end.type.tensor_type
    dtype = str(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)).replace("object", "string")
    return {"name": end.name, "type": dtype, "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim]}
