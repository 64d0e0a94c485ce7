"""Trains a small convolutional network in JAX to tell which quadrant of a noisy image is the brightest."""

import jax
import jax.numpy as jnp
import numpy as np

random = np.random.default_rng(0)
labels = random.integers(0, 4, 64)
quadrants = np.kron(np.eye(4)[labels].reshape(-1, 1, 2, 2), np.ones((4, 4)))
images = (quadrants + random.normal(size=quadrants.shape)).astype("float32")
weights = [0.1 * random.normal(size=shape).astype("float32") for shape in [(4, 1, 3, 3), (256, 32), (32, 4)]]


def loss(weights: list[jax.Array], images: jax.Array, labels: jax.Array) -> jax.Array:
    filters, hidden, output = weights
    features = jax.nn.relu(jax.lax.conv(images, filters, (1, 1), "SAME")).reshape(len(images), -1)
    scores = jax.nn.log_softmax(jax.nn.relu(features @ hidden) @ output)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


@jax.jit
def step(weights: list[jax.Array], images: jax.Array, labels: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, images, labels)
    return [weight - 0.2 * gradient for weight, gradient in zip(weights, gradients, strict=True)], value


print(jax.devices()[0])
for number in range(21):
    weights, value = step(weights, images, labels)
    if number % 5 == 0:
        print(f"step {number}: loss {value:.4f}")
