"""Find a stored run's columns in new files."""

from dataclasses import replace

import pyarrow as pa

from swarmcluster.flows.columns.inference.classes import class_words
from swarmcluster.flows.columns.inference.guesses import (
    default_id,
    described_columns,
    described_kinds,
    guess_columns,
    is_filler,
)
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.matrices import COLUMN
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.wording import listed


def layout_like(
    like: Layout,
    roles: Layout,
    sample: dict[str, pa.Array],
    schema: FileSchema,
    options: InputOptions,
) -> Layout:
    """Add the features of the stored layout `like` to the `roles` that new files have."""
    here = _names_here(like, roles, sample, schema)
    layout = replace(
        roles,
        features=[one._replace(name=here.get(one.name, one.name)) for one in like.features],
        id=roles.id or here.get(like.id or ""),
        chosen=True,
        raw_widths={here.get(name, name): width for name, width in like.raw_widths.items()},
    ).with_texts([here[name] for name in like.texts if name in here])
    others = guess_columns(layout, sample, schema)
    layout = replace(layout, id=layout.id or default_id(others, set()))
    unused = [n for n, one in others.items() if n != layout.id and not is_filler(n, one, schema)]
    named = [*match_names(options.describe, unused).values()]
    described = described_columns(unused, named, others, sample)
    left_out = dict.fromkeys(unused, "not used by the run") | layout.left_out
    layout = replace(layout, left_out=left_out, described=described)
    layout = replace(layout, kinds=described_kinds(described, others))
    fitted = {here.get(name, name): like.words.get(name, []) for name in like.categories}
    return replace(layout, words=class_words(sample, layout.levelled) | fitted)


def _names_here(
    like: Layout, roles: Layout, sample: dict[str, pa.Array], schema: FileSchema
) -> dict[str, str]:
    """What a file calls each of a stored run's columns. Refuses a file that lacks one."""
    wanted = [*(feature.name for feature in like.features), *filter(None, [*like.texts, like.id])]
    here = match_names(wanted, sample)
    if roles.text:  # documents have one name for their text
        here |= dict.fromkeys(like.texts, roles.text)
    if like.sparse or (schema.sparse_width is not None and not schema.is_nested):
        if [(one.form, one.width) for one in like.features] != [("sparse", schema.sparse_width)]:
            form = "sparse" if like.sparse else "dense"
            raise schema.error(f"the run was fitted on {form} rows of {like.width:,} columns.")
    elif [feature.form for feature in like.features] == ["vector"]:
        vectors = [name for name, column in sample.items() if values.is_list(column.type)]
        if len(vectors) == 1 and COLUMN in (vectors[0], like.features[0].name):
            here[like.features[0].name] = vectors[0]  # an array has no name to match
    optional = {like.id} if like.by_words else {like.id, *like.texts}
    lacking = [name for name in wanted if name not in here and name not in optional]
    if lacking and schema.fixed_columns:
        raise schema.error(
            f"it lacks {listed(map(repr, lacking))}, which the run was fitted on. "
            f"It has {listed(map(repr, sample))}."
        )
    if not here.keys() - optional:
        raise schema.error(f"it has none of the run's columns: {listed(map(repr, wanted))}.")
    return here
