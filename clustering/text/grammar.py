"""English and Korean word lists that keep stop words and inflection out of the terms.

In languages without a list here, the inverse document frequency discounts stop words.
"""

import re

# Closed word classes only: a general list would also drop "interest", "bill" or "system".
_ENGLISH = """
about above across after again against all almost along already also although always am among an
and another any are aren't around as at be because been before being below between both but by can
can't cannot could couldn't did didn't do does doesn't doing don't down during each either else even
ever every few for from had hadn't has hasn't have haven't having he her here hers herself him
himself his how however if in into is isn't it its itself just least less ll many may me might more
most much must my myself neither no nor not now of off on once only onto or other others our ours
out over own per rather re same shall she should shouldn't since so some still such than that the
their theirs them themselves then there therefore these they this those though through thus to too
toward towards under unless until up upon us ve very via was wasn't we were weren't what when where
whether which while who whom whose why will with within without won't would wouldn't yet you your
yours yourself
"""
_KOREAN = """
것 것은 것을 것이 것도 그 그가 그는 그것 그녀 그들 그래서 그러나 그런 그런데 그리고 나는
내가 너무 대한 대해 더 등 등을 등의 등이 따라 따른 때 때문 또 또는 또한 및 매우 모든 수
아니라 아주 않고 않는 않은 없는 우리 위한 위해 이 이것 이런 이번 있고 있는 있어 있을 잘
저는 정말 제가 중 통해 하지만 한 할 함께 가장 같은 관한
"""
FUNCTION_WORDS = frozenset((_ENGLISH + _KOREAN).split())
NOT_PLURALS = frozenset({"goods", "news"})  # common words that do not mean several of their stem

_PARTICLES = """
이 가 은 는 을 를 의 에 와 과 도 만 로 으로 에서 에게 에는 에도 에서는 에서도 에서의
에게는 으로는 로는 으로도 으로서 으로써 부터 까지 보다 처럼 마다 과의 와의 과는 와는 이나
이라는 라는 이라고 라고 이며
"""
# Forms of "do", "become" and "be", which turn a noun into a verb, and the commonest verb endings.
_ENDINGS = """
하다 한다 했다 하는 하고 하며 하여 하면 하기 하게 하지 해서 해야 했고 했던 했으며 하였다
한다고 했다고 합니다 했습니다 해요 했어요 되다 된다 됐다 되는 되고 되며 되어 되면 되었다
됩니다 됐습니다 되었습니다 이다 였다 이었다 입니다 이에요 예요 있다 있다고 없다 있습니다 습니다
었다 았다 는다 어요 아요 네요 지만 적인 적으로 한 할 된 될
"""
_LONE_PARTICLES = frozenset(_PARTICLES.split())  # as after a number or a Latin name
_SUFFIXES = "|".join((_PARTICLES + _ENDINGS).split())
# The shortest stem of two syllables or more, so that 국가 keeps its 가; 들 marks a plural.
_INFLECTED = re.compile(f"(.{{2,}}?)들?(?:{_SUFFIXES})?")
_BARE_VERB = re.compile("|".join(f".?{ending}" for ending in _ENDINGS.split() if len(ending) > 1))


def korean_stem(word: str) -> str:
    """A word less its particle or ending: 축구를 → 축구. Empty if only grammar is left."""
    if _BARE_VERB.fullmatch(word) or word in _LONE_PARTICLES:
        return ""
    found = _INFLECTED.fullmatch(word)
    return found[1] if found else word
