"""Places the stages' blocks in two arenas: one that is kept for the backward pass, and one for scratch."""

from collections.abc import Sequence

from ..codegen.stage import Block, Private
from ..kernels.view import View

SAVED, SCRATCH, FIRST_TENSOR = range(3)  # a call's bases: the arenas, then the caller's tensors
GAP = 320  # bytes between blocks, so that equal sizes do not put streams into the same cache sets


def slot_of(view: View) -> int:
    return view.address.block.base - FIRST_TENSOR


def place(forward: Sequence[Sequence[Block]], backward: Sequence[Sequence[Block]]) -> tuple[int, int]:
    """Takes the blocks that each stage uses, and gives the bytes of either arena.

    Scratch is reused as soon as its last stage is done, lowest address first, which keeps it in cache.
    """
    stages = [*forward, *backward]
    last_use = {block: i for i, blocks in enumerate(stages) for block in blocks}
    private = _place_private([block for block in last_use if isinstance(block, Private)])
    saved, scratch = 0, private
    live: list[Block] = []
    for i, blocks in enumerate(stages):
        live = [block for block in live if last_use[block] >= i]
        for block in blocks:
            if block.base >= 0:
                continue
            if i < len(forward) <= last_use[block]:
                block.base, block.offset = SAVED, saved
                saved = _end(block)
                continue
            block.base, block.offset = SCRATCH, private
            for other in sorted(live, key=lambda other: other.offset):
                if _end(block) <= other.offset:
                    break
                block.offset = _end(other)
            live.append(block)
            scratch = max(scratch, _end(block))
    return saved, scratch


def _place_private(blocks: Sequence[Private]) -> int:
    """A task gets the same memory in every stage, so that it never has to leave one core's cache."""
    pitch = max((_spaced(block.pitch) for block in blocks), default=0)
    for block in blocks:
        block.base, block.pitch = SCRATCH, pitch
    return pitch * max((block.tasks for block in blocks), default=0)


def _end(block: Block) -> int:
    return block.offset + _spaced(block.size)


def _spaced(size: int) -> int:
    return (size + GAP + 63) // 64 * 64
