"""The world: find a hidden five-letter word."""

from collections import Counter

from plural import App, Observation, State, action


class Board(State):
    secret: str
    guesses: list[str] = []  # noqa: RUF012 (Pydantic copies a default)


class Clue(Observation):
    word: str
    marks: str

    def render(self) -> str:
        return f"{self.word} {self.marks}"


def mark(word: str, secret: str) -> str:
    spare = Counter(s for w, s in zip(word, secret, strict=True) if w != s)
    marks = ""
    for letter, wanted in zip(word, secret, strict=True):
        if letter == wanted:
            marks += "="
        else:
            marks += "+" if spare[letter] > 0 else "-"
            spare[letter] -= 1
    return marks


class WordGame(App[Board]):
    def reset(self, initial_state):
        return "Each letter gets a mark: = right place, + elsewhere in the word, - not in it."

    @action
    def guess(self, word: str) -> Clue:
        """Try a word, and see a mark for each of its letters.

        Args:
            word: Five letters.
        """
        word = word.strip().lower()
        if len(word) != 5 or not word.isalpha():
            raise ValueError("A guess has five letters.")
        self.state.guesses.append(word)
        return Clue(word=word, marks=mark(word, self.state.secret))

    def terminated(self):
        return self.state.secret in self.state.guesses
