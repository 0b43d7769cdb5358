"""A game against a person who types moves."""

from collections.abc import Callable

from striate.errors import StriateError
from striate.go.game import COLOURS, Game, result, vertex
from striate.output import printable
from striate.tasks.go.search import Search

_HELP = "Type a point such as C3, or pass, undo, hint, resign or quit."


def play_person(search: Search, game: Game, colour: int, ask: Callable[[str], str] = input) -> str | None:
    """Play until the game ends, and return its result as in SGF, or None if the person leaves."""
    search.check_side(game.side)
    print(f"You are {COLOURS[colour]} ({'XO'[colour < 0]}), and komi is {game.komi:g}. {_HELP}")
    while not game.is_over:
        resigned = f"{COLOURS[-game.mover][0]}+R"
        if game.mover != colour:
            if (point := search.choose(game)) is None:
                print("Striate resigns.")
                return resigned
            game.play(point)
            print(f"Striate plays {vertex(point)}.")
            continue
        print(f"\n{game}\n")
        if word := _take_turn(search, game, ask):
            return resigned if word == "resign" else None
    dead = search.rollouts.dead_stones(game)
    print(f"\n{game}\n\nDead stones: {' '.join(map(vertex, dead)) or 'none'}.")
    return result(game.margin(dead))


def _take_turn(search: Search, game: Game, ask: Callable[[str], str]) -> str | None:
    """Ask until the board changes, or return the word with which the person ends the game."""
    while True:
        try:
            word = ask("Your move: ").strip().lower()
        except EOFError, KeyboardInterrupt:
            return "quit"
        try:
            if word in ("resign", "quit"):
                return word
            if word == "hint":
                best = (move for move in search.analyse(game)[:3] if move.visits)
                print(", ".join(f"{vertex(move.point)} wins {move.win_rate:.0%}" for move in best))
            elif word != "undo":
                game.play(game.point(word))
                return None
            elif len(game.moves) < 2:
                raise StriateError("there is nothing to undo")
            else:
                game.undo()
                game.undo()
                return None
        except StriateError as error:
            print(f"Sorry: {printable(str(error))}. {_HELP}")
