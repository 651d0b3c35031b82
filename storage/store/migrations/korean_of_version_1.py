"""The Korean grammar that version 1 removed from texts. Its models need the same removed."""

_FUNCTION_WORDS = """
것 것은 것을 것이 것도 그 그가 그는 그것 그녀 그들 그래서 그러나 그런 그런데 그리고 나는
내가 너무 대한 대해 더 등 등을 등의 등이 따라 따른 때 때문 또 또는 또한 및 매우 모든 수
아니라 아주 않고 않는 않은 없는 우리 위한 위해 이 이것 이런 이번 있고 있는 있어 있을 잘
저는 정말 제가 중 통해 하지만 한 할 함께 가장 같은 관한
"""
_PARTICLES = """
이 가 은 는 을 를 의 에 와 과 도 만 로 으로 에서 에게 에는 에도 에서는 에서도 에서의
에게는 으로는 로는 으로도 으로서 으로써 부터 까지 보다 처럼 마다 과의 와의 과는 와는 이나
이라는 라는 이라고 라고 이며
"""
_ENDINGS = """
하다 한다 했다 하는 하고 하며 하여 하면 하기 하게 하지 해서 해야 했고 했던 했으며 하였다
한다고 했다고 합니다 했습니다 해요 했어요 되다 된다 됐다 되는 되고 되며 되어 되면 되었다
됩니다 됐습니다 되었습니다 이다 였다 이었다 입니다 이에요 예요 있다 있다고 없다 있습니다 습니다
었다 았다 는다 어요 아요 네요 지만 적인 적으로 한 할 된 될
"""


def ignored_pattern() -> str:
    """Matches a word that is only grammar, or the suffix after a stem of two syllables or more."""
    words, syllable = _FUNCTION_WORDS.split(), r"\p{Hangul}"
    suffix = f"들?(?:{'|'.join((_PARTICLES + _ENDINGS).split())})?"
    whole = [
        *words,
        *_PARTICLES.split(),
        *(f"{syllable}?{ending}" for ending in _ENDINGS.split() if len(ending) > 1),
        f"(?:{'|'.join(word for word in words if len(word) > 1)}){suffix}",
    ]
    return f"(?:(?<!{syllable})(?:{'|'.join(whole)})|(?<={syllable}{{2}}){suffix})(?!{syllable})"
