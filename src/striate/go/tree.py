"""The search tree: PUCT selection with virtual losses, so that leaves are judged a batch at a time.

A tree is an array of nodes with the root first. Values run from -1 to 1, for the side to move at a node.
"""

from typing import Annotated, Any

import numba
import numpy as np

from striate.go.board import MAX_SIDE, PASS, POINTS, Board, Boards, is_among, is_sensible, play
from striate.go.compiled import Floats, PointRows, Points, compiled

_MOVES = MAX_SIDE**2 + 1
_UNTRIED_PENALTY = 0.2  # an untried move is taken to be this much worse than its node

NODE = np.dtype(
    [
        *((name, np.int64) for name in ("parent", "slot", "hash", "moves")),
        ("judged", np.int64),  # how many times as a leaf, over which `prior` is summed
        ("values", np.int64),  # how many have come from here and below, over which `value` is summed
        ("value", np.float64),
        ("point", np.int16, _MOVES),
        ("prior", np.float32, _MOVES),  # negative for a move that superko forbids
        ("visits", np.int32, _MOVES),
        ("total", np.float32, _MOVES),
        ("child", np.int32, _MOVES),
    ],
    align=True,
)
Node = Annotated[Any, numba.from_dtype(NODE)]
Tree = Annotated[Any, numba.from_dtype(NODE)[::1]]


@compiled
def _choose(node: Node, exploration: float) -> int:
    """The move with the highest Q + c P sqrt(sum N) / (1 + N)."""
    visits = 1
    for slot in range(node.moves):
        visits += node.visits[slot]
    untried, scale = node.value / node.values - _UNTRIED_PENALTY, exploration * np.sqrt(visits) / node.judged
    best, highest = 0, -np.inf
    for slot in range(node.moves):
        count = node.visits[slot]
        score = (node.total[slot] / count if count else untried) + scale * node.prior[slot] / (1 + count)
        if score > highest and node.prior[slot] >= 0:
            best, highest = slot, score
    return best


@compiled
def _repeats(tree: Tree, node: int, position: int, history: Points) -> bool:
    while node and tree[node].hash != position:
        node = tree[node].parent
    return node != 0 or is_among(position, history)


@compiled
def _add_virtual_loss(tree: Tree, node: int) -> None:
    while node:
        node, slot = tree[node].parent, tree[node].slot
        tree[node].visits[slot] += 1
        tree[node].total[slot] -= 1


@compiled
def _back_up(tree: Tree, node: int, value: float) -> None:
    """Put a value in place of the virtual loss, from a leaf to the root."""
    while True:
        tree[node].values += 1
        tree[node].value += value
        if not node:
            return
        node, slot, value = tree[node].parent, tree[node].slot, -value
        tree[node].total[slot] += 1 + value


@compiled
def select(
    tree: Tree, used: int, root: Board, history: Points, exploration: float, leaves: Points, boards: Boards
) -> int:
    """Fill `leaves` and their `boards`, and return how many nodes are now in use.

    Each path counts as a loss until `update`. A leaf that is reached twice is judged twice.
    """
    row = 0
    while row < len(leaves):
        boards[row] = root
        board, node = boards[row], 0
        while node >= 0 and tree[node].judged and tree[node].moves:
            slot = _choose(tree[node], exploration)
            play(board, tree[node].point[slot])
            if tree[node].child[slot]:
                node = tree[node].child[slot]
            elif board.last != PASS and _repeats(tree, node, board.hash, history):
                tree[node].prior[slot], node = -1, -1
            else:
                tree[used].parent, tree[used].slot, tree[used].hash = node, slot, board.hash
                tree[node].child[slot], node, used = used, used, used + 1
        if node >= 0:
            _add_virtual_loss(tree, node)
            leaves[row], row = node, row + 1
    return used


@compiled
def update(
    tree: Tree,
    leaves: Points,
    boards: Boards,
    layouts: PointRows,
    priors: Annotated[Any, numba.float32[:, ::1]],
    values: Floats,
) -> None:
    """Give the leaves their moves, whose `priors` are in the order of `layouts`, and pass their values up."""
    by_point = np.empty(POINTS, np.float32)
    for row in range(len(leaves)):
        node, board = tree[leaves[row]], boards[row]
        is_new = not node.judged and board.passes < 2
        for place in range(layouts.shape[1]):
            point = layouts[row, place]
            by_point[point] = priors[row, place]
            if is_new and (point == PASS or is_sensible(board, point)):
                node.point[node.moves] = point
                node.moves += 1
        total = 1e-30
        for slot in range(node.moves):
            total += by_point[node.point[slot]]
        for slot in range(node.moves):
            node.prior[slot] += by_point[node.point[slot]] / total
        node.judged += 1
        _back_up(tree, leaves[row], values[row])
