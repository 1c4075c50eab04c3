"""Compare the native backend with NumPy on seeded random valid graphs: PYTHONPATH=tests python -m graphs --help

    graph       a graph as data, which can be written as a model, run node by node and cut down
    generator   grows a graph; what patterns are written with
    patterns/   the pieces that graphs are made of, by family
    themes      which patterns and sizes go together
    cases       a seed's graph, with its sequence of inputs
    compare     what counts as a fault
    minimise    cuts a failing case down
    campaign    runs many seeds in worker processes

Every pass and kernel has patterns here: what it matches, and what it nearly matches. To add one, write a function in
patterns/ that takes the generator and a float32 tensor and returns a float32 tensor:

    @pattern(GENERAL)
    def gate(g, x):
        return g.MulFusion(x, g.Activation(g.twin(x), activation_type=SIGMOID))

Then try it with `--pattern gate`. A pattern that does not fit, by `need` or because dotms refuses one of its nodes,
is dropped. Give a discontinuous operator exact data (`exact_like`, `feed_like`), so that rounding cannot flip it.
"""
