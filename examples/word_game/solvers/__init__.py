"""Two scripted Harnesses. They have a folder of their own, which a sandbox shows them."""

from pathlib import Path

from plural import Harness, HarnessResult

WORDS = Path(__file__).with_name("words.txt").read_text(encoding="utf-8").split()


class InOrder(Harness):
    """Ignores the clues."""

    def run(self, task, agent, environment):
        candidates = list(WORDS)
        word = ""
        while candidates and not environment.done:
            word = candidates.pop(0)
            marks = environment.step("guess", {"word": word}).split()[-1]
            candidates = [other for other in candidates if self.fits(other, word, marks)]
        return HarnessResult(response=word)

    def fits(self, candidate, word, marks):
        return True


class Eliminator(InOrder):
    """Drops each word that a clue rules out."""

    def fits(self, candidate, word, marks):
        found = {letter for letter, mark in zip(word, marks, strict=True) if mark != "-"}
        return all(
            (own == letter) == (mark == "=") and (letter in candidate) == (letter in found)
            for own, letter, mark in zip(candidate, word, marks, strict=True)
        )
