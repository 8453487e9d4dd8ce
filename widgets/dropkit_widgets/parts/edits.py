"""The undo and redo stacks of the manual edits."""

from dataclasses import dataclass

from dropkit.workflow.manual_edits import ManualEdits


@dataclass(frozen=True)
class EditHistory:
    """The values of `manual` before and after the current one. Each method returns the new history and value."""

    past: tuple[ManualEdits, ...] = ()
    future: tuple[ManualEdits, ...] = ()

    def apply(self, current: ManualEdits, new: ManualEdits) -> tuple[EditHistory, ManualEdits]:
        return (self if new == current else EditHistory((*self.past, current))), new

    def undo(self, current: ManualEdits) -> tuple[EditHistory, ManualEdits]:
        if not self.past:
            return self, current
        return EditHistory(self.past[:-1], (*self.future, current)), self.past[-1]

    def redo(self, current: ManualEdits) -> tuple[EditHistory, ManualEdits]:
        if not self.future:
            return self, current
        return EditHistory((*self.past, current), self.future[:-1]), self.future[-1]
