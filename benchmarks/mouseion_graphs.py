"""Mouseion's graph walks beside NetworkX's, from the adjacency lists that the validator has."""

import time
import timeit
from functools import partial

import networkx
from _tables import publish

from magnon_verl.mouseion.graphs import components, reachable

WALKS = {
    "strongly connected components": (
        components,
        lambda graph: list(networkx.strongly_connected_components(networkx.DiGraph(graph))),
    ),
    "reachable nodes": (
        lambda graph: reachable(graph, ["e0"]),
        lambda graph: networkx.descendants(networkx.DiGraph(graph), "e0"),
    ),
}


def milliseconds(walk, graph):
    calls = 1 + 10_000 // len(graph)
    times = timeit.repeat(partial(walk, graph), timer=time.process_time, number=calls, repeat=3)
    return 1000 * sorted(times)[1] / calls


def main():
    rows = []
    for name, walks in WALKS.items():
        for size in (30, 50_000):
            graph = {f"e{n}": [f"e{n + 1}", f"e{n + 2}"] for n in range(size)}
            ours, theirs = (milliseconds(walk, graph) for walk in walks)
            rows.append((name, f"{size:,}", f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}"))
    publish("mouseion-graphs", ("walk", "nodes", "ours, ms", "NetworkX, ms", "ratio"), rows)


if __name__ == "__main__":
    main()
