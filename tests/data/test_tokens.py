import pytest

from trainkit.data.columns.text.sequences import padded
from trainkit.data.columns.text.vectors import WordVectors
from trainkit.data.columns.text.vocabulary import RESERVED, count_tokens
from trainkit.data.tokenizer import tokenize


def fitted(texts, lowercase, min_count, max_size):
    return WordVectors(None).fit(count_tokens(texts, lowercase), lowercase, min_count, max_size)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Isn't it 5pm?", "Isn ' t it 5pm ?"),
        ("cafe\u0301\u00a0ｂａｒ\u200bnow\0", "café bar now"),
        ("Привет, мир", "Привет , мир"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("iPhone很好用。", "iPhone 很 好 用 。"),
        ("コーヒーが2杯", "コ ー ヒ ー が 2 杯"),
        ("ที่นี่ดี", "ที่ นี่ ดี"),
        ("영화가 좋다", "영 화 가 좋 다"),
        ("ok👩\u200d🎨❤️👍🏽", "ok 👩\u200d🎨 ❤️ 👍🏽"),
        (" \n", ""),
    ],
)
def test_tokens_in_any_script(text, tokens):
    assert tokenize(text) == tokens.split()


def test_ascii_text_is_cut_like_any_other():
    text = "".join(f"a{chr(code)}{chr(code)}1 " for code in range(128)) + "\r\n"
    assert [*tokenize(text), "é"] == tokenize(text + "é")


def test_the_vocabulary_keeps_the_commonest_tokens():
    texts = [["b", "B", "a", "a", "c"], ["d", "d", "d"]]
    assert fitted(texts, True, 2, 9).tokens == [*RESERVED, "d", "a", "b"]
    assert fitted(texts, False, 2, 9).tokens == [*RESERVED, "d", "a"]
    assert fitted(texts, True, 1, 1).tokens == [*RESERVED, "d"]


def test_an_unknown_token_is_known_by_its_shape():
    vocabulary = fitted([["the"]], True, 1, 9)
    numbers = vocabulary.encode(["The", "zebra", "1984", "NASA", "Oslo"])
    assert [vocabulary.tokens[number] for number in numbers] == ["the", *RESERVED[1:]]


def test_sequences_are_padded_to_the_longest():
    sequences = [[], [3, 4], [], [5]]
    assert padded(sequences).tolist() == [[0, 0], [3, 4], [0, 0], [5, 0]]
    assert padded([[]]).tolist() == [[0]]
