"""The rules: stones, chains, captures, ko and area.

A board is one NumPy record. A point is an index into a 21 x 21 grid, whose rim and unused part are
`EDGE`, so that a point's neighbours are the same on boards of every size.

A chain keeps the count, sum and sum of squares of the empty points that its stones touch, each as often
as it is touched. They are all one point, which is atari, exactly when count * squares == sum ** 2.
"""

from typing import Annotated, Any

import numba
import numpy as np

from striate.go.compiled import Owners, Points, compiled

MAX_SIDE = 19
STRIDE = MAX_SIDE + 2
POINTS = STRIDE**2
NOWHERE, PASS = 0, 1  # both lie on the rim
BLACK, WHITE, EMPTY, EDGE = 1, -1, 0, 2
BESIDE = (-STRIDE, -1, 1, STRIDE)
DIAGONAL = (-STRIDE - 1, -STRIDE + 1, STRIDE - 1, STRIDE + 1)
AROUND = tuple(sorted(BESIDE + DIAGONAL))
MOST_LIBERTIES = 8  # that are ever counted

_KEYS = np.random.default_rng(0).integers(2**63, size=(2, POINTS))  # Zobrist's

BOARD = np.dtype(
    [
        *((name, np.int64) for name in ("side", "mover", "turn", "passes", "ko", "hash")),
        *((name, np.int64) for name in ("last", "before_last", "captured")),  # of the latest moves
        ("stones", np.int8, POINTS),
        ("pattern", np.uint16, POINTS),  # the eight stones AROUND, in two bits each
        ("placed", np.int16, POINTS),  # on which turn
        ("chain", np.uint16, POINTS),  # the stone at which the chain's figures are kept
        ("next", np.uint16, POINTS),  # a chain's stones form a ring
        ("length", np.int16, POINTS),
        ("touches", np.int16, POINTS),
        ("total", np.int32, POINTS),
        ("squares", np.int32, POINTS),
    ],
    align=True,
)
Board = Annotated[Any, numba.from_dtype(BOARD)]
Boards = Annotated[Any, numba.from_dtype(BOARD)[::1]]


@compiled
def point_at(row: int, column: int) -> int:
    """Rows count from the bottom, as in GTP."""
    return (row + 1) * STRIDE + column + 1


@compiled
def end_of(board: Board) -> int:
    """One past the last point."""
    return (board.side + 1) * STRIDE


@compiled
def _set(board: Board, point: int, stone: int) -> None:
    change = (board.stones[point] ^ stone) & 3
    board.stones[point] = stone
    for place in range(8):
        board.pattern[point - AROUND[place]] ^= change << 2 * place


@compiled
def clear(board: Board, side: int) -> None:
    board.side, board.mover = side, BLACK
    board.turn = board.passes = board.ko = board.hash = board.last = board.before_last = board.captured = 0
    for point in range(POINTS):
        board.stones[point], board.pattern[point], board.chain[point] = EDGE, 0xAAAA, NOWHERE
    for row in range(side):
        for column in range(side):
            _set(board, point_at(row, column), EMPTY)


@compiled
def _touch(board: Board, chain: int, point: int, times: int) -> None:
    board.touches[chain] += times
    board.total[chain] += times * point
    board.squares[chain] += times * point * point


@compiled
def last_liberty(board: Board, stone: int) -> int:
    """Of this stone's chain, or NOWHERE if it is not in atari."""
    chain = board.chain[stone]
    touches, total = board.touches[chain], board.total[chain]
    return total // touches if touches * board.squares[chain] == total * total else NOWHERE


@compiled
def _join(board: Board, one: int, other: int) -> None:
    kept, lost = (one, other) if board.length[one] >= board.length[other] else (other, one)
    stone = lost
    for _ in range(board.length[lost]):
        board.chain[stone] = kept
        stone = board.next[stone]
    board.next[kept], board.next[lost] = board.next[lost], board.next[kept]
    board.length[kept] += board.length[lost]
    board.touches[kept] += board.touches[lost]
    board.total[kept] += board.total[lost]
    board.squares[kept] += board.squares[lost]


@compiled
def _capture(board: Board, chain: int) -> None:
    colour, stone = board.stones[chain], chain
    board.captured += board.length[chain]
    for _ in range(board.length[chain]):
        _set(board, stone, EMPTY)
        board.hash ^= _KEYS[int(colour == BLACK), stone]
        board.chain[stone] = NOWHERE
        for step in BESIDE:
            if board.stones[stone + step] == -colour:
                _touch(board, board.chain[stone + step], stone, 1)
        stone = board.next[stone]


@compiled
def give_turn(board: Board, colour: int) -> None:
    """Let a side move, even twice in a row, as records and GTP may."""
    if board.mover != colour:
        board.mover, board.ko = colour, NOWHERE


@compiled
def is_legal(board: Board, point: int) -> bool:
    """Whether the mover may put a stone there, superko apart."""
    if board.stones[point] != EMPTY or point == board.ko:
        return False
    for step in BESIDE:
        stone = board.stones[point + step]
        if stone == EMPTY:
            return True
        if stone != EDGE and (last_liberty(board, point + step) == NOWHERE) == (stone == board.mover):
            return True  # it joins a chain with another liberty, or captures
    return False


@compiled
def is_sensible(board: Board, point: int) -> bool:
    """Whether a move is legal, and fills no eye of the mover's."""
    for step in BESIDE:
        stone = board.stones[point + step]
        if stone != EDGE and (stone != board.mover or last_liberty(board, point + step) != NOWHERE):
            return is_legal(board, point)
    enemies = on_edge = 0
    for step in DIAGONAL:
        enemies += board.stones[point + step] == -board.mover
        on_edge |= board.stones[point + step] == EDGE
    return enemies + on_edge > 1 and is_legal(board, point)


@compiled
def play(board: Board, point: int) -> None:
    """Make a legal move, or pass."""
    colour = board.mover
    board.mover, board.ko, board.captured = -colour, NOWHERE, 0
    board.before_last, board.last = board.last, point
    board.passes = board.passes + 1 if point == PASS else 0
    board.turn += 1
    if point == PASS:
        return
    _set(board, point, colour)
    board.hash ^= _KEYS[int(colour == BLACK), point]
    board.placed[point], board.length[point] = board.turn, 1
    board.chain[point] = board.next[point] = point
    board.touches[point] = board.total[point] = board.squares[point] = 0
    for step in BESIDE:
        if board.stones[point + step] == EMPTY:
            _touch(board, point, point + step, 1)
        elif board.stones[point + step] != EDGE:
            _touch(board, board.chain[point + step], point, -1)
    for step in BESIDE:
        stone, chain = board.stones[point + step], board.chain[point + step]
        if stone == colour and chain != board.chain[point]:
            _join(board, chain, board.chain[point])
        elif stone == -colour and board.touches[chain] == 0:
            _capture(board, chain)
    if board.captured == 1 and board.length[board.chain[point]] == 1:
        board.ko = last_liberty(board, point)


@compiled
def is_among(position: int, history: Points) -> bool:
    seen = False
    for earlier in history:
        seen |= earlier == position
    return seen


@compiled
def replay(board: Board, side: int, moves: Points) -> int:
    """Play a game's moves, each a point times its colour, from the start. Return how many were legal."""
    clear(board, side)
    for number in range(len(moves)):
        point = abs(moves[number])
        give_turn(board, BLACK if moves[number] > 0 else WHITE)
        if point != PASS and not is_legal(board, point):
            return number
        play(board, point)
    return len(moves)


@compiled
def liberties(board: Board, stone: int, found: Points) -> int:
    """List the liberties of a stone's chain in `found`, up to MOST_LIBERTIES, and count them."""
    count = 0
    for _ in range(board.length[board.chain[stone]]):
        for step in BESIDE:
            if board.stones[stone + step] == EMPTY:
                found[count], first = stone + step, 0
                while found[first] != stone + step:
                    first += 1
                count += first == count
                if count == MOST_LIBERTIES:
                    return count
        stone = board.next[stone]
    return count


@compiled
def area(board: Board, alive: Owners, owners: Owners) -> None:
    """Say whose each point is: the side's whose stones alone reach it. A stone counts if it is in `alive`."""
    reached, waiting = np.zeros(POINTS, np.int8), np.empty(2 * POINTS, np.int64)
    count = 0
    for point in range(STRIDE, end_of(board)):
        if board.stones[point] == EDGE:
            reached[point] = 3
        elif board.stones[point] * alive[point] > 0:
            reached[point], waiting[count] = (5 if board.stones[point] == BLACK else 6), point
            count += 1
    while count:  # Black's reach is bit 1 and White's bit 2; 4 marks a living stone
        count -= 1
        point = waiting[count]
        for step in BESIDE:
            beside = point + step
            if board.stones[beside] != EDGE and reached[beside] < 4 and reached[point] & 3 & ~reached[beside]:
                reached[beside] |= reached[point] & 3
                waiting[count] = beside
                count += 1
    for point in range(POINTS):
        owners[point] = (reached[point] & 1) - (reached[point] >> 1 & 1)
