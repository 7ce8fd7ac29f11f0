"""Features for what is in a scene, from a caption's tags and words, with its captioner's style taken out.

All of them are linear in the words and the tags, so they fold into one matrix. The style is needed only to
fit that matrix, and never to use it.
"""

import numpy as np

from ..text.tfidf import Floats, normalise
from .conditions import MAJOR
from .pca import count_components, find_principal_axes, fit_pca

_COMPONENTS = 24
_WORD_WEIGHT = 1.2
_RAW_SHARE, _MAJOR_RAW_SHARE, _LEAST_KEPT = 0.15, 0.3, 0.5
_STYLE_EIGENVALUE, _STYLE_SHARE = 1.2, 0.4
_TOPIC_CANDIDATES, _MAX_TOPICS, _TOPIC_ITERATIONS = 10, 2, 6
# The share of a direction's variance that lies between its two groups: 0.64 if it is normally distributed.
_TOPIC_BIMODALITY, _MIN_TOPIC_SHARE = 0.85, 0.03
_TOPIC_VARIANCE, _MAX_SHARE_OF_ONE_WORD = 0.5, 0.6


def fit_scene_axes(
    words: Floats, basis: Floats, tags: Floats, weights: Floats, narration: Floats, k: int
) -> Floats:
    """The axes (words + tags, components) in whose space `k` domains are sought.

    Args:
        words: (captions, n) The leading principal components of TF-IDF.
        basis: (vocabulary, n) Their axes.
        tags: (captions, tags) 0 or 1.
        weights: (tags,) How much each tag matters.
        narration: (captions, words of narration) 0 or 1.
    """
    words, tags = words - words.mean(axis=0), tags - tags.mean(axis=0)
    style = _find_style(narration, _orthonormalise(tags))
    both, width = np.hstack([words, tags]), words.shape[1]
    covariance = both.T @ both / np.float64(len(both))
    rotation, variances = find_principal_axes(covariance[:width, :width], width)
    count = max(min(_COMPONENTS, int((variances > 1e-6).sum())), 1)
    leading = rotation[:, :count] / np.sqrt(variances[:count] + 1e-9)
    unstyled = _project_out_style(leading.T @ (words.T @ style), len(words))

    # Wiener shrinkage: a component under the noise's Marchenko-Pastur edge predicts no tag.
    nonzero = variances[: max(int((variances > 1e-6).sum()), 1)]
    noise = np.median(nonzero) * (1 + np.sqrt(len(nonzero) / len(words))) ** 2
    signal = np.maximum(1 - noise / (variances[:count] + 1e-9), 0)
    loadings = unstyled @ leading.T @ covariance[:width, width:]
    tag_axes = _smooth_tags(covariance, leading @ unstyled @ (np.sqrt(signal)[:, None] * loadings), weights)

    word_axes = leading @ unstyled * np.sqrt(variances[:count])
    remaining = _measure_variances(covariance[:width, :width], word_axes).sum()
    word_axes *= _WORD_WEIGHT / np.sqrt(max(remaining, variances[0] / 4, 1e-9))
    # A tag of middling weight must not hide a topic that happens to mention it.
    is_regressed_out = (weights >= 1) | (weights < 0.5)
    known = _orthonormalise(np.hstack([tags[:, is_regressed_out], style * len(style) ** 0.5]))
    word_axes = np.hstack([word_axes, _discover_topics(words, basis, known)])

    axes = np.hstack([tag_axes, np.pad(word_axes, ((0, tags.shape[1]), (0, 0)))])
    return axes @ find_principal_axes(axes.T @ covariance @ axes, count_components(k))[0]


def _measure_variances(covariance: Floats, axes: Floats) -> Floats:
    return np.maximum(((covariance @ axes) * axes).sum(axis=0), 0)


def _orthonormalise(columns: Floats, least_variance: float = 1e-5) -> Floats:
    """Orthonormal columns that span the principal components with over `least_variance`."""
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    kept = variances > least_variance
    return columns @ (axes[:, kept] / np.sqrt(variances[kept] * len(columns)))


def _find_style(narration: Floats, tag_basis: Floats) -> Floats:
    """(captions, styles) Orthonormal patterns of narration that the tags do not explain.

    A pattern needs several words that come together: one word may belong to a sentence about the scene.
    """
    spread = narration.std(axis=0)
    standard = (narration - narration.mean(axis=0))[:, spread > 0.1] / spread[spread > 0.1]
    return _orthonormalise(standard - tag_basis @ (tag_basis.T @ standard), _STYLE_EIGENVALUE)


def _project_out_style(products: Floats, captions: int) -> Floats:
    """Nuisance attribute projection (n, n): shrinks each direction by how well the style predicts it.

    `products` (n, styles) are the inner products of the whitened words with the style.
    """
    width, styles = products.shape
    directions, correlations, _ = np.linalg.svd(products / np.sqrt(captions), full_matrices=False)
    by_chance = min((np.sqrt(width) + np.sqrt(styles)) ** 2 / captions, 0.9)
    explained = (correlations**2 - by_chance) / (1 - by_chance)
    return np.eye(width) - directions * np.clip(explained / _STYLE_SHARE, 0, 1) ** 2 @ directions.T


def _smooth_tags(covariance: Floats, predicted: Floats, weights: Floats) -> Floats:
    """(words + tags, tags) Each tag is mixed with its regression on the words, whose axes are `predicted`.

    That fills in a tag that a caption left out, and fades one that captions mention at random. The fading has
    a limit, since one word may be all that a caption says of a condition, and a major one does not fade.
    """
    is_major = weights >= MAJOR
    raw = np.where(is_major, _MAJOR_RAW_SHARE, _RAW_SHARE)
    axes = np.vstack([predicted * (1 - raw), np.diag(raw)])
    before = covariance.diagonal()[len(predicted) :]
    kept = np.sqrt((_measure_variances(covariance, axes) + 1e-9) / (before + 1e-9))
    return axes * weights * np.maximum(np.where(is_major, 1, _LEAST_KEPT) / kept, 1)


def _discover_topics(words: Floats, basis: Floats, known: Floats) -> Floats:
    """(n, topics) Axes for conditions that the taxonomy lacks, found by projection pursuit.

    A topic is a direction of several words that the `known` basis does not explain, that has more variance
    than the next ones, and along which captions fall into two clear groups.
    """
    residuals = words - known @ (known.T @ words)
    _, directions, variances = fit_pca(residuals, 16)
    lesser = variances[4:][variances[4:] > 1e-5]
    usual = lesser.mean() if len(lesser) else 1e-5
    along = directions.T[:_TOPIC_CANDIDATES].astype(words.dtype) @ residuals.T
    members, between, total = _split_in_two(residuals, along)
    is_topic = between > _TOPIC_BIMODALITY * total
    is_topic &= total > usual * (1 + np.sqrt(words.shape[1] / len(words)))
    is_topic &= (normalise(members @ residuals @ basis.T) ** 2).max(axis=1) < _MAX_SHARE_OF_ONE_WORD

    # Several starts may lead to one topic.
    chosen: list[int] = []
    similarity = np.abs(normalise(members) @ normalise(members).T)
    for topic in np.argsort(-between, kind="stable").tolist():
        if is_topic[topic] and len(chosen) < _MAX_TOPICS and (similarity[topic, chosen] < 0.5).all():
            chosen.append(topic)
    ridge = 1e-4 * len(words) * np.eye(words.shape[1])
    axes = np.linalg.solve(words.T @ words + ridge, words.T @ members[chosen].T)
    return axes * np.sqrt(_TOPIC_VARIANCE) / np.maximum((words @ axes).std(axis=0), 1e-9)


def _split_in_two(points: Floats, along: Floats) -> tuple[Floats, Floats, Floats]:
    """2-means of centred points, from the long tail of each row of `along` (starts, points).

    Returns the centred memberships (starts, points), and along each split, the variance between the two
    groups and in all. The former is 0 where a group is too small.
    """
    is_member = along * np.sign((along * along * along).sum(1, keepdims=True)) > along.std(1, keepdims=True)
    members, between = along, np.zeros(len(along))
    for _ in range(_TOPIC_ITERATIONS):
        share = is_member.mean(axis=1, keepdims=True, dtype=points.dtype)
        spread, members = np.maximum(share * (1 - share), 1e-6), is_member - share
        gaps = members @ points / (len(points) * spread)
        lengths = np.linalg.norm(gaps, axis=1, keepdims=True)
        along, between = normalise(gaps) @ points.T, (lengths**2 * spread * (spread > _MIN_TOPIC_SHARE))[:, 0]
        is_member = along > (0.5 - share) * lengths
    return members, between, along.var(axis=1)
