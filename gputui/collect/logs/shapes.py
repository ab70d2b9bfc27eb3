"""What one line of a log says of steps, epochs and losses, whichever program wrote it.

Lines come here in lower case and cut short, and every repeat in a pattern is bounded.
"""

from __future__ import annotations

import math
import re
from functools import lru_cache

from msgspec import Struct


class Mention(Struct, gc=False):
    """A counter, as one line shows it."""

    name: str  # tells it from the log's other counters, together with its total
    step: int
    total: int | None = None
    epoch: float | None = None  # if it is on the same line
    epochs: int | None = None
    is_aside: bool = False  # an evaluation, or a chore such as loading
    is_training: bool = False
    is_nested: bool = False  # drawn below another bar
    wording: str = ""  # the word after it
    rate: float | None = None
    elapsed: int | None = None  # since a bar began
    clock: int | None = None  # the line's time of day, in seconds


class Loss(Struct, frozen=True, gc=False):
    name: str
    value: float


BAR, EPOCH, BATCH = "bar", "epoch", "batch"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.VERBOSE | re.ASCII)


_WHOLE = r"(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?![\w%]|[.,:]\d)"
_REAL = r"\d{1,12}(?:\.\d{0,20})?(?:e[-+]?\d{1,3})?"
_IS = r"""['"]?[\ \t]{0,12}[:=\#]?[\ \t]{0,12}['"]?"""  # between a name and its value
_OF = r"\ {0,9}(?:/|of|out\ of)\ {0,9}"

_TQDM = _pattern(r"""
    (?: [|%]\ {1,9}(?P<step>[\d.]{1,12}[kmgt]?)/(?P<total>[\d.]{1,12}[kmgt]?|\?)
      | (?<![\w./])(?P<count>[\d.]{1,12})\ ?[a-z]{1,12}
    )\ \[(?P<elapsed>\d{1,4}(?::\d\d){1,2})[<,](?P<rest>[^\]]{0,600})(?:\]|$)""")
_LINE_BAR = _pattern(
    r"[━╸╺─]{5}|\[[=>.]{10,60}\]|--\ (?=[\ \d]{1,12}/\d{1,12}\ \d{1,3}:)"
)  # as Rich and Keras draw them
_PAIR = _pattern(rf"(?<![\w./])(?P<step>{_WHOLE})/(?P<total>{_WHOLE}|unknown|--)")
_STEP_WORD = _pattern(
    r"step|iter|itr|it[:=\ ]|update|batch|timing"
)  # a quick look, to spare the next
_NAMED = _pattern(rf"""
    (?<![\w/-])
    (?:(?:train|training|trainer|current|cur|num|n)[_/]?)?(?P<all>global[_\ ]?)?
    (?P<name>step|iter|iteration|itr|it(?=[:=\ ])|update|batch|batch_idx|timing(?=:))(?P<plural>s)?
    (?:\([a-z]{{3,5}}\))?{_IS}[\[(]?\ {{0,9}}(?P<step>{_WHOLE})(?:{_OF}(?P<total>{_WHOLE}))?""")
_UNNAMED = _pattern(rf"""
    (?: [\[(]\ {{0,9}}(?=[\d,]{{1,15}}\ {{0,9}}/\ {{0,9}}[\d,]{{1,15}}\ ?(?:[\])]|\())
      | \b(?:process(?:ed|ing)|progress|completed|done|episode|sample|frame):?\ {{1,9}}
      | (?<![\w./:])(?=\d{{1,12}}\ ?/\ {{0,9}}\d{{1,12}}\ (?:batches|steps|iter|loss))
    )(?P<step>{_WHOLE}){_OF}(?P<total>{_WHOLE})(?!\]\ ?\[\ {{0,9}}\d{{1,12}}\ ?/)""")
_EPOCH = _pattern(rf"""
    (?<![\w/-])(?<!best\ )(?<!per\ )(?:train/|cur_|current_)?(?:epoch|ep)
    (?:\([a-z]{{3,5}}\))?{_IS}[\[(]?\ {{0,9}}
    (?P<epoch>\d{{1,7}}\.\d{{1,20}}(?!\w)|{_WHOLE})(?!/[a-z])(?:{_OF}(?P<epochs>{_WHOLE}))?""")
# With no word for it: `[3/90][50/1251]`, `Train: 3 [50/1251]`, or first in a bar's row of figures.
_BARE_EPOCH = _pattern(r"""
    (?: \[\ {0,3}(?=\d{1,5}(?:/\d{1,5})?\]\ ?$) | train:\ {1,9} | ^\ {0,12}(?=\d{1,5}/\d{1,5}\ \ )
    )(?P<epoch>\d{1,5})(?:/(?P<epochs>\d{1,5}))?(?![\w.])""")
_EPOCHS_BAR = _pattern(r"\bepochs?\W{0,3}$")

_LOGGER = _pattern(r".{0,200}\b(?:info|warning|debug)\b|[\w/.-]{1,80}\.py\b")
_CHORE = _pattern(r"""\b(?:
      (?:down|up|re|pre)?load(?:ing|ed)? | fetching | sav(?:e|ing|ed) | writing | checkpoints? | shards?
    | resum(?:e|ing|ed) | restor(?:ing|ed) | skipping | map | filter | tokeniz\w{1,5} | pre-?process\w{0,3}
    | extracting | unpacking | copying | converting | reading | parsing | scanning | resolving | caching
    | preparing | initiali[sz]ing | indexing | captur(?:e|ing) | warm(?:ing\ |-)?up | (?:auto)?tuning
    | build(?:ing)? | compiling | linking | nvcc | gcc | cxx | installing | collecting | retry(?:ing)? | attempt
    | finding | waiting
    )\b|\b[cg]\+\+""")
_PURPOSE = _pattern(r"""\b(?:
      (?P<training>train(?:ing)?|fine-?tuning)
    | eval(?:uat(?:e|ing|ion))? | val(?:id(?:at(?:e|ing|ion))?)? | test(?:ing)? | sanity | dev | map50
    )\b""")
_CHORE_UNIT = _pattern(
    r"(?:\d[kmgt]?i?b|examples|files?|ba|shards?|obj)/s|s/(?:\ examples|file|ba|shard)\b"
)
_WORD = _pattern(r"[a-z]{2,20}")

_LOSS = _pattern(rf"""
    loss(?P<suffix>[\w/]{{0,30}}|\ train)(?<!\d){_IS}(?:tensor\()?
    (?P<value>[-+]?(?:{_REAL}|nan|inf(?:inity)?))(?![\w/%]|\.\d)""")
_BEFORE_LOSS = _pattern(r"(?:(?<![\w.])(?P<word>[a-z]{1,12})\ )?(?P<start>[\w/]{0,30})$")
_NOT_TRAINING = _pattern(
    r"(?<![a-z])(?:e?val|vali|valid|validation|test|dev|best|scale|scaler|weight|coef)(?![a-z])"
)
_WHOLE_LOSS = _pattern(
    r"(?:\w{1,20}/|(?:train|training|total|reduced|step|lm)_){0,3}loss(?:[_/\ ](?:train|total|step)){0,2}"
)
_NAN_GRADIENT = _pattern(rf"grad_norm{_IS}nan")

_RATE = _pattern(rf"""
      (?<![\w.])(?P<rate>{_REAL})\ ?(?:it|iters?|steps?|batch(?:es)?)/s
    | (?<![\w.])(?P<time>{_REAL})\ ?(?P<unit>s|ms|us|sec)/(?:it|step|batch)
    | (?:per\ iteration\ \(ms\)|ms/batch|ms/step){_IS}(?P<ms>{_REAL})
    | (?:[,|]\ time|\bdt|\biter\ time|\bstep[_\ ]time){_IS}(?P<also_ms>{_REAL})\ ?ms""")
_BAR_RATE = _pattern(rf"(?<![\w.])(?P<figure>{_REAL})(?:(?P<inverse>s/)|\ ?[a-z]{{1,12}}/s)")
_UNIT_SECONDS = {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6}
_CLOCK = _pattern(r"(?<![\d:])(?<!eta:\ )(?<!eta\ )(\d\d:\d\d:\d\d)(?![\d:])")

_PLAN = _pattern(rf"""
    (?<![\w/])(?<!warmup\ )(?<!decay\ )(?<!eval\ )
    (?P<name>
        (?:max|total|number\ of|(?:num_)?train(?:ing)?)[_\ -](?:(?:train|training|optimization)[_\ -])?
        (?:steps|iters?|iterations|updates?)
      | nsteps | nstlim
      | (?:(?:max|total|num|n|number\ of)[_\ -]?)?(?:train_)?epochs | max_epoch
    )(?:\ \.{{3,80}}|\ {{1,40}})?{_IS}(?P<value>{_WHOLE})""")
_PLAN_IN_WORDS = _pattern(rf"""
    (?:\b(?:train|training|running)\ for\ |^(?=\d{{1,12}}\ steps,))
    (?P<value>{_WHOLE})\ (?P<name>steps|iterations|epochs)""")
_PLAN_WORD = _pattern("step|iter|epoch|update|nstlim")


def mentions_in(line: str) -> list[tuple[str, Mention | None]]:
    """The line with its counter, if it has one. Other output that is glued to a bar comes apart."""
    bar = _TQDM.search(line) if " [" in line else None
    if bar is None:
        return [(line, _other_than_tqdm(line))]
    text, glued = line[: bar.end()], line[bar.end() :].strip()
    if not text.endswith("]"):  # cut by srun or to a terminal's width, perhaps within a number
        text = text.rpartition(",")[0]
    parts: list[tuple[str, Mention | None]] = [(text, _tqdm(line, bar))]
    if glued:
        parts.append((glued, _other_than_tqdm(glued)))
    return parts


def _other_than_tqdm(line: str) -> Mention | None:
    if "/" in line and (drawn := _LINE_BAR.search(line)):
        return _line_bar(line, drawn)
    return _counter(line)


def _tqdm(line: str, bar: re.Match[str]) -> Mention:
    label = line[: bar.start()].partition("%|")[0].rstrip("0123456789").rstrip(" :|")
    step, total = bar["step"] or bar["count"], bar["total"] or ""
    is_rounded = not step.isdigit() or not (total.isdigit() or total in ("", "?"))
    if is_rounded or _CHORE_UNIT.search(bar["rest"], 0, 40):
        return Mention(BAR, _seconds(bar["elapsed"]), is_aside=True)  # all that it shows is life
    mention = _bar(label, int(step), int(total) if total.isdigit() else None)
    mention.elapsed = _seconds(bar["elapsed"])
    if rate := _BAR_RATE.search(bar["rest"], 0, 40):
        figure = float(rate["figure"])
        mention.rate = _per_second(figure) if rate["inverse"] else figure
    return mention


def _line_bar(line: str, drawn: re.Match[str]) -> Mention | None:
    """Its counter is next to it, on either side."""
    pair = _PAIR.search(line, drawn.end()) or _PAIR.search(line, max(drawn.start() - 26, 0))
    if pair is None or "b/s" in line:
        return None
    label = line[: min(pair.start(), drawn.start())]
    mention = _bar(label, _whole(pair["step"]), _whole_or_none(pair["total"]))
    mention.rate = _rate_in(line)
    return mention


def _bar(label: str, step: int, total: int | None) -> Mention:
    is_aside, is_training = _purpose(label)
    if _EPOCHS_BAR.search(label):  # it counts those that are done
        return Mention(EPOCH, step, total, is_aside=is_aside, is_training=True)
    mention = Mention(BAR, step, total, is_aside=is_aside, is_training=is_training)
    _add_epoch(mention, _EPOCH.search(label) or _BARE_EPOCH.search(label))
    return mention


def _counter(line: str) -> Mention | None:
    epoch = _EPOCH.search(line) if "ep" in line else None
    found = _best_counter(line, epoch)
    if found:
        mention = _step(line, found, epoch)
    elif epoch:
        found = epoch
        mention = Mention(EPOCH, int(_real(epoch["epoch"])), _whole_or_none(epoch["epochs"]))
        mention.is_aside = bool(_CHORE.search(_LOGGER.sub("", line[: epoch.start()])))
        _add_epoch(mention, epoch)
    else:
        return None
    if clock := _CLOCK.search(line, 0, min(found.start(), 60)):
        mention.clock = _seconds(clock[1])
    return mention


def _best_counter(line: str, epoch: re.Match[str] | None) -> re.Match[str] | None:
    """Of several, the first that has a total."""
    named = [
        found
        for found in (_NAMED.finditer(line) if _STEP_WORD.search(line) else ())
        if found["total"] or not found["plural"] or "loss" in line  # "steps: 8" is a setting
    ]
    with_totals = [found for found in named if found["total"]]
    if with_totals:
        return with_totals[0]
    if "/" in line:
        for found in _UNNAMED.finditer(line):
            if not epoch or found.start("step") != epoch.start("epoch"):
                return found
    return named[0] if named else None


def _step(line: str, found: re.Match[str], epoch: re.Match[str] | None) -> Mention:
    is_named = found.re is _NAMED
    name = (found["all"] or "") + found["name"] if is_named else BATCH
    label = line[: found.start("step")]
    mention = Mention(name, _whole(found["step"]), _whole_or_none(found["total"]))
    mention.is_aside, mention.is_training = _purpose(label)
    mention.rate = _rate_in(line)
    if not epoch and not is_named:
        epoch = _BARE_EPOCH.search(line[: found.start()])
    _add_epoch(mention, epoch)
    if "loss" in line and (losses := _losses(line)):
        mention.is_training = any(map(_is_of_training, losses))
        mention.is_aside |= not mention.is_training
    elif not mention.is_training:
        following = line[found.end() : found.end() + 40]
        mention.wording = "".join(_WORD.findall(following)[:1])
        mention.is_aside |= bool(_CHORE.search(following))
    return mention


def _add_epoch(mention: Mention, found: re.Match[str] | None) -> None:
    if found:
        mention.epoch = _real(found["epoch"])
        mention.epochs = _whole_or_none(found["epochs"])
        mention.is_training = True


@lru_cache(maxsize=256)
def _purpose(label: str) -> tuple[bool, bool]:
    """Whether the words before a counter make it an aside, and whether they speak of training."""
    words = _LOGGER.sub("", label[-200:])
    if _CHORE.search(words):
        return True, False
    purposes = list(_PURPOSE.finditer(words))
    if not purposes:
        return False, False
    is_training = bool(purposes[0]["training"])
    return not is_training, is_training


def loss_in(line: str) -> Loss | None:
    """The training loss. Of several parts with no sum, none is."""
    if "loss" not in line:
        return None
    losses = list(filter(_is_of_training, _losses(line)))
    if len(losses) > 1:
        losses = [loss for loss in losses if _WHOLE_LOSS.fullmatch(loss.name.split()[-1])]
    if not losses:
        return None
    loss = losses[0]
    if loss.value == 0 and _NAN_GRADIENT.search(
        line
    ):  # a mean that leaves out NaN, of nothing else
        return Loss(loss.name, math.nan)
    return loss


@lru_cache(maxsize=1)
def _losses(line: str) -> list[Loss]:
    losses = []
    for found in _LOSS.finditer(line):
        before = _BEFORE_LOSS.search(line, max(found.start() - 44, 0), found.start())
        assert before
        name = f"{before['start']}loss{found['suffix'].replace(' ', '_')}"
        if before["word"] and not before["start"]:
            name = f"{before['word']} {name}"
        losses.append(Loss(name, float(found["value"])))
    return losses


def _is_of_training(loss: Loss) -> bool:
    return not _NOT_TRAINING.search(loss.name)


def plans_in(line: str) -> list[tuple[str, int]]:
    """Settings such as `max_steps = 2000` and `epochs: 90`."""
    if not _PLAN_WORD.search(line):
        return []
    plans = [*_PLAN.finditer(line), *_PLAN_IN_WORDS.finditer(line)]
    return [(found["name"], _whole(found["value"])) for found in plans]


def _rate_in(line: str) -> float | None:
    found = _RATE.search(line) if "/" in line or "ms" in line else None
    if found is None:
        return None
    if found["rate"]:
        return float(found["rate"])
    if found["time"]:
        return _per_second(float(found["time"]) * _UNIT_SECONDS[found["unit"]])
    return _per_second(float(found["ms"] or found["also_ms"]) / 1000)


def _per_second(seconds: float) -> float | None:
    return 1 / seconds if seconds else None


def _seconds(clock: str) -> int:
    seconds = 0
    for part in clock.split(":"):
        seconds = 60 * seconds + int(part)
    return seconds


def _whole(text: str) -> int:
    return int(text.replace(",", ""))


def _whole_or_none(text: str | None) -> int | None:
    return _whole(text) if text and text[0].isdigit() else None


def _real(text: str) -> float:
    """An int unless it is written with a point."""
    return float(text) if "." in text else _whole(text)
