"""The published benchmarks: where each is found, and how its rows differ from the plain form."""

from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase as LETTERS

from common.data import choices
from common.data.choices import letter_in, parse_gold, parse_list, parse_options, position_in
from common.data.forms import Form
from common.data.images import ImageSource
from common.data.listed import cut_options
from common.data.rows import Draft, LeftOut, Row, shown

Choices = tuple[str, tuple[str, ...], object]


class Geometry3K(Form):
    def draft(self, row: Row) -> Draft:
        if row.key is None:
            return super().draft(row)
        if not (text := row.text("problem_text")):
            raise ValueError("it has no `problem_text`")
        images = self.attachments.read([f"{row.key}/img_diagram.png"])
        if not (options := parse_options(row.get("choices"))):
            raise ValueError("it has no `choices`")
        rationale = row.text("detailed_solution") or None
        return Draft(text, options, row.get("answer"), images, rationale)

    def key(self, row: Row) -> str | None:
        return row.key or super().key(row)


class M3CoT(Form):
    def images(self, row: Row) -> tuple[ImageSource, ...]:
        if row.has("image_path"):
            row.take("image")
            return self.attachments.read(row.take("image_path"))
        if row.has("image") or not row.get("image_id"):
            return super().images(row)
        return self.attachments.read([f"images/{row.text('id')}.png"])


class ScienceQA(Form):
    def images(self, row: Row) -> tuple[ImageSource, ...]:
        if row.key is None or not (name := row.text("image")):
            return super().images(row)
        return self.attachments.read([f"{row.text('split')}/{row.key}/{name}"])

    def choices(self, row: Row, text: str, gold: object) -> Choices:
        options = parse_options(row.get("choices"))
        if (position := position_in(gold, options)) is None or position == len(options):
            raise ValueError(f"the gold answer {shown(gold)} is not a choice's position from 0")
        return text, options, LETTERS[position]

    def rationale(self, row: Row, gold_column: str) -> str:
        return row.text("solution") or row.text("lecture")


class MMMU(Form):
    def choices(self, row: Row, text: str, gold: object) -> Choices:
        if options := parse_options(row.get("options")):
            return text, options, gold
        # An open question may list several spellings of its answer.
        spellings = parse_list(gold) if isinstance(gold, str) and "'" in gold else gold
        return text, (), spellings[0] if isinstance(spellings, list) and spellings else gold


class WeMath(Form):
    def key(self, row: Row) -> str | None:
        return row.text("question number") or None

    def draft(self, row: Row) -> Draft:
        # The steps of one problem share an `ID`.
        return replace(super().draft(row), family=row.text("ID") or None)


class MathVision(Form):
    def images(self, row: Row) -> tuple[ImageSource, ...]:
        return self.attachments.read(row.take("decoded_image") or row.get("image"))

    def choices(self, row: Row, text: str, gold: object) -> Choices:
        return text, parse_options(row.get("options")), gold


class MathVerse(Form):
    @cached_property
    def _options_of_problem(self) -> dict[str, tuple[str, ...]]:
        return {}

    def key(self, row: Row) -> str | None:
        return row.text("sample_index") or row.key

    def draft(self, row: Row) -> Draft:
        draft = super().draft(row)
        text = draft.text or "Answer the question in the image." * bool(draft.images)
        return replace(draft, text=text, family=row.text("problem_index") or None)

    def choices(self, row: Row, text: str, gold: object) -> Choices:
        # The project's site marks every Vision Only row as free-form.
        hidden_choice = not text and isinstance(gold, str) and gold.isupper() and letter_in(gold)
        if not (row.text("question_type").startswith("multi") or hidden_choice):
            return text, (), gold
        problem = row.text("problem_index")
        text, options = cut_options(text, within_lines=True)
        # A few rows list their options twice.
        if options and (again := cut_options(text))[1] == options:
            text = again[0]
        if options := parse_options(row.get("choices")) or options:
            self._options_of_problem[problem] = options
            return text, options, _only_gold(gold, options)
        options = cut_options(row.text("question_for_eval"), within_lines=True)[1]
        if not (options := options or (problem and self._options_of_problem.get(problem)) or ()):
            raise LeftOut("its options are only in its picture, and no other row lists them")
        # This version tests reading the picture, so the prompt offers the letters alone.
        return text, tuple(LETTERS[: len(options)]), _only_gold(gold, options)


def _only_gold(gold: object, options: tuple[str, ...]) -> str:
    try:
        return parse_gold(gold, options)
    except choices.SeveralAnswers:
        raise LeftOut("it has several right options") from None


MMMU_SUBJECTS = """
    Accounting Agriculture Architecture_and_Engineering Art Art_Theory Basic_Medical_Science Biology
    Chemistry Clinical_Medicine Computer_Science Design Diagnostics_and_Laboratory_Medicine
    Economics Electronics Energy_and_Power Finance Geography History Literature Manage Marketing
    Materials Math Mechanical_Engineering Music Pharmacy Physics Psychology Public_Health Sociology
"""


@dataclass(frozen=True)
class Benchmark:
    form: type[Form]
    hub_id: str = ""
    test_split: str = "test"
    """The split that published results are on."""
    hub_configs: tuple[str | None, ...] = (None,)
    """`{split}` stands for the split's name."""


BENCHMARKS = {
    "geometry3k": Benchmark(Geometry3K, "hiyouga/geometry3k"),
    "m3cot": Benchmark(M3CoT, "LightChen2333/M3CoT"),
    "scienceqa": Benchmark(ScienceQA, "derek-thomas/ScienceQA"),
    "mmmu": Benchmark(MMMU, "MMMU/MMMU", "validation", tuple(MMMU_SUBJECTS.split())),
    "wemath": Benchmark(WeMath, "We-Math/We-Math", "testmini"),
    "mathverse": Benchmark(MathVerse, "AI4Math/MathVerse", "testmini", ("{split}",)),
    "mathvision": Benchmark(MathVision, "MathLLMs/MathVision"),
    "file": Benchmark(Form),
}
