"""Train a small convolutional network on handwritten digits, in plain NumPy.

The network is a 3x3 convolution with ReLU, 2x2 max pooling, and a dense layer. Weights are laid out as .ms files
have them.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FILTERS, CLASSES = 16, 10
EPOCHS, BATCH = 60, 32
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.05, 0.9, 1e-4


class Weights(NamedTuple):
    filters: np.ndarray  # [FILTERS, 3, 3, 1]
    filter_bias: np.ndarray
    dense: np.ndarray  # [CLASSES, 4 * 4 * FILTERS]
    dense_bias: np.ndarray


class Activations(NamedTuple):
    patches: np.ndarray
    blocks: np.ndarray  # The feature maps, split into pooling blocks.
    pooled: np.ndarray
    probabilities: np.ndarray


def forward(weights, images):
    """`images` is [count, 8, 8, 1]."""
    count = len(images)
    padded = np.pad(images[..., 0], ((0, 0), (1, 1), (1, 1)))
    patches = sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(-1, 9)
    maps = np.maximum(patches @ weights.filters.reshape(FILTERS, 9).T + weights.filter_bias, 0)
    blocks = maps.reshape(count, 4, 2, 4, 2, FILTERS)
    pooled = blocks.max(axis=(2, 4), keepdims=True)
    logits = pooled.reshape(count, -1) @ weights.dense.T + weights.dense_bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Activations(patches, blocks, pooled, odds / odds.sum(axis=1, keepdims=True))


def gradients(weights, images, labels):
    """Of the mean cross-entropy."""
    patches, blocks, pooled, probabilities = forward(weights, images)
    at_logits = (probabilities - np.eye(CLASSES)[labels]) / len(images)
    at_pooled = (at_logits @ weights.dense).reshape(pooled.shape)
    winners = (blocks == pooled) & (blocks > 0)
    at_maps = (at_pooled * winners / np.maximum(winners.sum(axis=(2, 4), keepdims=True), 1)).reshape(-1, FILTERS)
    return Weights(
        (at_maps.T @ patches).reshape(weights.filters.shape),
        at_maps.sum(axis=0),
        at_logits.T @ pooled.reshape(len(images), -1),
        at_logits.sum(axis=0),
    )


def train(images, labels):
    """Gradient descent with momentum, and a learning rate that falls to zero."""
    random = np.random.default_rng(0)
    weights = Weights(
        random.normal(0, 0.4, (FILTERS, 3, 3, 1)),
        np.zeros(FILTERS),
        random.normal(0, 0.05, (CLASSES, 4 * 4 * FILTERS)),
        np.zeros(CLASSES),
    )
    velocities = [np.zeros_like(weight) for weight in weights]
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            slopes = gradients(weights, images[batch], labels[batch])
            for weight, velocity, slope in zip(weights, velocities, slopes, strict=True):
                velocity[...] = MOMENTUM * velocity - rate * (slope + WEIGHT_DECAY * weight)
                weight += velocity
    return Weights(*(weight.astype(np.float32) for weight in weights))
