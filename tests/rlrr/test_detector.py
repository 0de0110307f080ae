from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import f1_score

from common.errors import UserError
from rlrr.cache import cached_embeddings
from rlrr.detector import Detector
from rlrr.encoder import Encoder
from rlrr.exemplars import read_exemplars
from tests.rlrr.labelled import by_detector, by_keywords, read_labelled

ANALOGIES = [
    "This is like a seesaw with a child on each end.",
    "Think of the circuit as water flowing through pipes.",
    "The cell wall is like the fence around a garden.",
    "It works just like a queue at a bakery.",
    "Picture the atom as a tiny solar system.",
    "By analogy, the heart is like a bicycle pump.",
]


@pytest.fixture(scope="module")
def encoder(minilm):
    return Encoder()


@pytest.fixture
def labelled(shared_data):
    return read_labelled(shared_data / "patterns" / "sentences.jsonl")


def test_macro_f1_on_real_sentences(encoder, labelled):
    sentences, labels = labelled
    ours = f1_score(labels, by_detector(sentences, encoder), average="macro")
    assert ours >= 0.75
    assert ours > f1_score(labels, list(map(by_keywords, sentences)), average="macro")


def test_no_exemplar_is_a_real_sentence_or_close_to_one(encoder, labelled):
    exemplars = [sentence for group in read_exemplars().values() for sentence in group]
    cosines = encoder.embed(labelled[0]) @ encoder.embed(exemplars).T
    close = [(labelled[0][real], exemplars[ours]) for real, ours in np.argwhere(cosines > 0.9)]
    assert close == []


def test_every_label_has_a_hundred_exemplars_of_its_own():
    exemplars = read_exemplars()
    assert len(exemplars) == 8 and min(map(len, exemplars.values())) >= 100
    assert max(Counter(s for group in exemplars.values() for s in group).values()) == 1


def test_a_file_adds_a_pattern_however_it_was_saved(encoder, tmp_path):
    (tmp_path / "Analogy.TXT").write_text("\r\n\r\n".join(ANALOGIES), encoding="utf-8-sig")
    exemplars = read_exemplars(tmp_path)
    assert exemplars["analogy"] == ANALOGIES
    few = {label: sentences[:20] for label, sentences in exemplars.items()}
    detector, new = Detector.fit(few, encoder), ["A battery is like a water tower on a hill."]
    assert detector.predict(new, encoder.embed(detector.views(new))) == ["analogy"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("few.txt", b"One.\nOne.\nTwo.", "has 2 different sentences"),
        ("my pattern.txt", b"", "cannot name a pattern"),
        ("wide.txt", "\n".join(ANALOGIES).encode("utf-16"), "Save it as UTF-8"),
        ("notes.md", b"", "holds no exemplars"),
    ],
)
def test_a_bad_exemplar_file_is_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=words):
        read_exemplars(tmp_path)


def test_a_fit_is_the_same_fresh_cached_and_after_damage(encoder, empty_cache):
    few = {label: sentences[:10] for label, sentences in read_exemplars().items()}
    fresh, cached = (Detector.fit(few, encoder).weights for _ in range(2))
    (file,) = empty_cache.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:500])
    assert np.array_equal(fresh, cached)
    assert np.array_equal(fresh, Detector.fit(few, encoder).weights)


def test_the_cache_is_used_and_never_unpickled(encoder, empty_cache):
    embeddings = cached_embeddings(ANALOGIES, encoder)
    (file,) = empty_cache.rglob("*.npz")
    marked = np.concatenate([embeddings[:-1], 0 * embeddings[-1:]])
    np.savez(file, format_version=1, embeddings=marked)
    assert np.array_equal(cached_embeddings(ANALOGIES, encoder), marked)
    np.savez(file, format_version=1, embeddings=marked.astype(object))
    assert np.array_equal(cached_embeddings(ANALOGIES, encoder), embeddings)


def test_an_encoder_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(UserError, match="cannot be loaded"):
        Encoder(str(tmp_path)).embed(["A sentence."])
